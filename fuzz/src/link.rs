//! Bytes for the links of an operated Service: a stranger's, and its members' inside real TLS.

use lurkt_proto::{
    Answer, Refusal, frame, limits,
    operate::{Operate, Stored},
};

use crate::{
    input::{self, Input, long},
    operated::{Host, MEMBERS, OPERATOR, Peer, STATE},
    requests::{self, Requests},
};

pub fn run(bytes: &[u8]) {
    let input = &mut Input(bytes);
    let mut host = Host::start(&STATE.root, STATE.records().values()).unwrap();
    if input.byte() % 8 == STRANGER {
        let (mut link, size) = (host.link(), piece(input));
        host.carry(&mut link, input.rest(), size);
        assert!(!link.seated && host.stored.is_empty());
        return;
    }

    let mut requests = Requests::new(STATE.keys.clone());
    let mut members: [Option<Member>; 6] = Default::default();
    for _ in 0..8 {
        let index = usize::from(input.byte()) % members.len();
        let member = members[index].get_or_insert_with(|| Member {
            peer: Peer::connect(&mut host, &MEMBERS[index]),
            sent: Vec::new(),
            answered: Vec::new(),
            intact: true,
        });
        let (step, size) = (input.byte() % 16, piece(input));
        let plaintext = match step {
            UNFRAMED => {
                requests.lose_track();
                input.long().to_vec()
            }
            2 => {
                requests.lose_track();
                let status = [0, 0, 0, 6, frame::VERSION, 0, 0, 0, 0, 3];
                status.repeat(input.byte().into())
            }
            _ => requests.batch(input),
        };
        member.sent.extend(&plaintext);
        if requests::is_slow(&member.sent) {
            return;
        }
        match step {
            3 => drop(member.peer.tls.refresh_traffic_keys()),
            4 => host.disk = *input.pick(&[Stored::No, Stored::Unsynced, Stored::Durably]),
            _ => {}
        }
        let mut records = member.peer.encrypt(&plaintext);
        match step {
            5 => member.intact &= !input.damage(&mut records),
            6 => {
                member.peer.tls.send_close_notify();
                records.extend(member.peer.encrypt(&[]));
            }
            _ => {}
        }

        let answers = member.peer.send(&mut host, &records, size);
        for frame in frame::split(&answers, limits::ANSWER).map(Result::unwrap) {
            let answer: Answer = frame.decode().unwrap();
            assert_ne!(answer.as_ref().err(), Some(&Refusal::Internal));
            requests.answered(frame.id, answer);
        }
        member.answered.extend(answers);
        if member.intact && !member.peer.link.closed {
            assert_eq!(requests::ids(&member.answered), requests::ids(&member.sent));
        }
        if member.peer.link.closed {
            members[index] = None;
        }
        if input.is_empty() {
            break;
        }
    }

    // Whatever was stored is a state that opens.
    if !host.stored.is_empty() {
        let mut records = STATE.records().clone();
        records.append(&mut host.stored);
        let again = Host::start(&STATE.root, records.values()).unwrap();
        let view = |host: &Host| {
            let keys = Operate::Keys {
                tenant: "default",
                after: "",
            };
            format!(
                "{:?}",
                [keys, Operate::Tenants].map(|request| host.operate(request))
            )
        };
        assert_eq!(view(&again), view(&host));
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let mut host = Host::start(&STATE.root, STATE.records().values()).unwrap();
    let hello = Peer::connect(&mut host, &MEMBERS[OPERATOR]).hello;
    let mut seeds = input::scripts(100);
    seeds.push([&[STRANGER, 0], &hello[..]].concat());
    for (choices, frames) in requests::samples(&STATE.keys) {
        for member in [0, OPERATOR as u8] {
            seeds.push([&[0, member, 0, 0], &choices[..]].concat());
        }
        seeds.push([vec![0, 0, UNFRAMED, 0], long(&frames)].concat());
    }
    seeds
}

struct Member {
    peer: Peer,
    sent: Vec<u8>,
    answered: Vec<u8>,
    /// Whether every record has arrived as it was written.
    intact: bool,
}

/// How many bytes a link gets in each turn.
fn piece(input: &mut Input<'_>) -> usize {
    *input.pick(&[usize::MAX, usize::MAX, 700, 101])
}

const STRANGER: u8 = 1;
/// The choice of plaintext whose frame headers the fuzzer writes too.
const UNFRAMED: u8 = 1;
