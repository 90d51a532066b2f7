//! Seeded mutations of all that reaches the Service. A panic there fails the call, and so the test.

use std::io::Write;

use fastrand::Rng;
use lurkt_proto::{
    Mode, Request,
    admin::{Admin, Settings},
    link::Role,
    operate::Operate,
};
use lurkt_testkit::{TestHost, on_every_host};

use crate::{peer::*, rig::*, tickets::STATELESS, tls12};

on_every_host!(link_bytes, frames_of_members, records_and_roots);

fn link_bytes(host: TestHost) {
    let (rig, mut rng) = (Rig::new(host), Rng::with_seed(1));
    let mut closed = [0; 3];
    for round in 0..90 {
        let mut config = rig.operator.config();
        config.max_fragment_size = rng.bool().then(|| rng.usize(64..600));
        let mut link = Link::new(&rig, config);
        for flight in 0..3 {
            if flight == 2 && link.tls.refresh_traffic_keys().is_ok() {
                link.tls
                    .writer()
                    .write_all(&framed(&Request::Status))
                    .unwrap();
            }
            let mut bytes = link.output();
            if flight == round % 3 {
                bytes = mutated(&mut rng, &bytes);
            }
            bytes
                .chunks(rng.usize(50..2000))
                .for_each(|part| link.relay(part));
        }
        closed[round % 3] += usize::from(link.closed);
    }
    assert!(closed.iter().all(|count| *count >= 10), "{closed:?}");
    assert!(rig.admin().status().is_ok());
}

fn frames_of_members(host: TestHost) {
    let (rig, mut rng) = (Rig::with(host, STATELESS), Rng::with_seed(2));
    let (mut operator, identity) = (rig.admin(), identity());
    let call = operator.import("site", &identity).unwrap();
    operator
        .admin(Admin::AllowTls12 {
            name: "site",
            tls12: true,
        })
        .unwrap();
    let mut engine = rig.connect(&operator.add_engine("the-engine"));
    operator.add_engine("spare");
    let resuming = call.resuming(&engine.session(&call));
    let (name, key, tenant) = ("other", Member::new().public, Some("default"));
    let changes = [
        import(name, Mode::Active, &identity),
        pad_chain(&call.key, 600),
        Admin::SignX509 {
            name: "site",
            body: &[0x30, 0x81, 3, 2, 1, 0],
        },
        Admin::RemoveKey { name },
        Admin::AddMember {
            name,
            key,
            role: Role::Engine(only(&["a", "b"])),
        },
        Admin::SetGrant {
            name: "spare",
            grant: rated(u32::MAX),
        },
        Admin::Revoke { tenant, name },
        Admin::Members {
            tenant,
            after: name,
        },
        Admin::AddTenant {
            tenant: name,
            admin: name,
            key,
        },
    ];
    let calls = [
        call.request(),
        resuming.request(),
        tls12::request(&call),
        Request::Keys { after: "a" },
    ];
    let changes = changes.map(Request::Admin);
    for (link, requests) in [(&mut engine, &calls[..]), (&mut operator, &changes)] {
        let mut accepted = 0;
        for request in requests.iter().cycle().take(400) {
            let frame = framed(request);
            let body = mutated(&mut rng, &frame[9..]);
            let len = (body.len() as u32 + 5).to_be_bytes();
            let [(_, answer)] = link
                .send(&[&len, &frame[4..9], &body].concat())
                .try_into()
                .unwrap();
            accepted += usize::from(answer.is_ok());
        }
        assert!((3..300).contains(&accepted), "{accepted}");
    }
    let before = operator.member_pages(None);
    rig.restart();
    assert_eq!(rig.admin().member_pages(None), before);
}

fn records_and_roots(host: TestHost) {
    let settings = Settings {
        ticket_capacity: 0,
        ..Settings::default()
    };
    let (rig, mut rng) = (Rig::with(host, settings), Rng::with_seed(3));
    rig.admin().add_key("site");
    rig.relaunch();
    for _ in 0..300 {
        assert!(
            rig.operate(Operate::Unseal(&mutated(&mut rng, &rig.root)))
                .is_err()
        );
    }
    rig.operate(Operate::Unseal(&rig.root)).unwrap();
    let load = |record: Vec<u8>| rig.operate(Operate::Load(vec![record.into()]));
    for record in rig.records() {
        for _ in 0..300 {
            assert!(load(mutated(&mut rng, &record)).is_err());
        }
        load(record).unwrap();
    }
    rig.operate(Operate::Serve { protection: "" }).unwrap();
    assert_eq!(rig.admin().keys(), ["site"]);
}

/// A copy that differs. Half of the changes are near the start, where the lengths are.
fn mutated(rng: &mut Rng, original: &[u8]) -> Vec<u8> {
    let mut bytes = original.to_vec();
    while bytes == original {
        let end = if rng.bool() {
            bytes.len().min(16)
        } else {
            bytes.len()
        };
        let (at, len) = (rng.usize(..end), bytes.len());
        match rng.u8(..8) {
            0 => bytes.truncate(at),
            1 => bytes.insert(at, rng.u8(..)),
            2 => drop(bytes.drain(at..len.min(at + rng.usize(1..9)))),
            3 => bytes.extend_from_within(at..),
            4 => bytes[at] = [0, 1, 0x7f, 0x80, 0xff][rng.usize(..5)],
            _ => bytes[at] ^= 1 << rng.u8(..8),
        }
    }
    bytes
}
