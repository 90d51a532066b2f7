//! Batches for [`lurkt_service::Service::call`], from its host and from other Engines.

use lurkt_crypto::Backend;
use lurkt_proto::{Answer, Buffer, Reply, frame, limits};
use lurkt_service::Caller;

use crate::{
    fixture::{self, ED25519, MODES, NOW, Site},
    input::{self, Input, long},
    requests::{self, Requests},
};

pub fn run(bytes: &[u8]) {
    let input = &mut Input(bytes);
    let crypto = input.pick(&[Backend::aws_lc_rs, Backend::ring])();
    let (service, site) = (fixture::service(crypto, input.flag()), Site::choose(input));
    let mut requests = Requests::new(MODES.map(|mode| site.install(&service, mode)).into());
    let mut now = NOW;
    for _ in 0..8 {
        let caller = *input.pick(&[
            Caller::Local,
            Caller::Engine(1),
            Caller::Local,
            Caller::Engine(2),
        ]);
        let batch = match input.byte() % 16 {
            UNFRAMED => {
                requests.lose_track();
                input.long().to_vec()
            }
            2 => {
                now = *input.pick(&[now.saturating_add(11_000), NOW + 30_000_000, 0, u64::MAX]);
                continue;
            }
            _ => requests.batch(input),
        };
        if requests::is_slow(&batch) {
            return;
        }
        let mut output = Buffer::default();
        match service.call(caller, now, &batch, &mut output) {
            Ok(()) => assert_eq!(requests::ids(&output), requests::ids(&batch)),
            Err(_) => assert!(output.is_empty()),
        }
        assert!(
            !output
                .windows(site.pkcs8.len())
                .any(|bytes| bytes == site.pkcs8)
        );
        for frame in frame::split(&output, limits::ANSWER).map(Result::unwrap) {
            let answer: Answer = frame.decode().unwrap();
            let for_any_engine = matches!(
                answer,
                Err(_) | Ok(Reply::Handshake(..) | Reply::Signed(_) | Reply::Keys(_) | Reply::Done)
            );
            assert!(for_any_engine || caller == Caller::Local, "{answer:?}");
            requests.answered(frame.id, answer);
        }
        if input.is_empty() {
            return;
        }
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let service = fixture::service(Backend::aws_lc_rs(), false);
    let mut seeds = input::scripts(200);
    for (choices, frames) in requests::samples(&MODES.map(|mode| ED25519.install(&service, mode))) {
        seeds.push([vec![0; 5], choices].concat());
        seeds.push([vec![0, 0, 0, 0, UNFRAMED], long(&frames)].concat());
    }
    // A handshake, and then each way to resume from it.
    let step = |choices: &[u8]| [&[0, 0, 0], choices, &[0]].concat();
    let (full, asking) = (step(&[0, 0, 0]), step(&[0, 0, 1, 1]));
    let resume = |kind| step(&[kind, 0, 0, 0, 0]);
    for start in [[0, 0, 0], [1, 1, 1]] {
        seeds.push([start.to_vec(), full.clone(), resume(2), resume(2)].concat());
        seeds.push([start.to_vec(), asking.clone(), step(&[8, 0]), resume(2)].concat());
        let halves = [resume(6), step(&[7, 0, 0]), step(&[4]), step(&[5, 0])].concat();
        seeds.push([start.to_vec(), full.clone(), halves].concat());
    }
    seeds
}

/// The choice of a batch whose headers the fuzzer writes too.
const UNFRAMED: u8 = 1;
