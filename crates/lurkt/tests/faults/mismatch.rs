//! A Service's answer that is for another transcript than rustls's.

use lurkt::{AcceptError, Mode, Service};
use lurkt_proto::{Block, Opening, Reply, Signature};
use lurkt_testkit::TestHost;
use rustls::AlertDescription::InternalError;

use crate::{fake, support::*};

#[test]
fn each_hash_of_an_answer_is_checked() {
    let service = start(TestHost::InProcess.builder());
    for part in [Part::Handshake, Part::Signature, Part::Application] {
        let spoilt = spoiling(&service, part);
        for (way, mode) in cases() {
            if mode == Mode::Keyless && part != Part::Signature {
                continue;
            }
            let (server, client) = (way.server(&spoilt), Client::new(mode));
            if way == Way::Acceptor {
                let (error, answer) = server.answer(&client.hello());
                assert!(matches!(error, AcceptError::Mismatch), "{part:?}: {error}");
                // No part of the flight leaves, and so no signature.
                assert_eq!(answer, alert(InternalError));
            } else {
                let refused = server.refuse(&client);
                // After the signature no hook can fail, so the keys just do not work.
                let reported = matches!(refused.cause(), AcceptError::Mismatch);
                assert_eq!(reported, part != Part::Application, "{refused:?}");
            }
            way.server(&service).connect(&client);
        }
    }
}

#[test]
fn a_resumption_is_checked_too() {
    let service = start(TestHost::InProcess.builder());
    for part in [Part::Handshake, Part::Application] {
        let client = Client::new(Mode::Active);
        Way::Acceptor.server(&service).connect(&client);
        let server = Way::Acceptor.server(&spoiling(&service, part));
        let (error, answer) = server.answer(&client.hello());
        assert!(matches!(error, AcceptError::Mismatch), "{part:?}: {error}");
        assert_eq!(answer, alert(InternalError));
    }
}

#[test]
fn a_share_signature_or_hash_of_the_wrong_length_is_refused() {
    let service = start(TestHost::InProcess.builder());
    let faults: [fn(&mut Opening, &mut Signature); 4] = [
        |opening, _| opening.share.clear(),
        |opening, _| opening.share.resize(1 << 16, 0),
        |_, signature| signature.bytes.resize(1 << 16, 0),
        |_, signature| signature.hash = Block::new(&[]).unwrap(),
    ];
    for fault in faults {
        let host = service.host().clone();
        let spoilt = fake::service(service.keys(), move |request| {
            let mut reply = host.call(request)?;
            if let Reply::Handshake(opening, closing) = &mut reply {
                fault(opening, closing.signature.as_mut().unwrap());
            }
            Ok(reply)
        });
        let hello = Client::new(Mode::Active).hello();
        let (error, _) = Way::Acceptor.server(&spoilt).answer(&hello);
        assert!(matches!(error, AcceptError::Mismatch), "{error}");
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Part {
    Handshake,
    Signature,
    Application,
}

/// The Service, but with another transcript hash on this part of its answers.
fn spoiling(service: &Service, part: Part) -> Service {
    let host = service.host().clone();
    fake::service(service.keys(), move |request| {
        let mut reply = host.call(request)?;
        let hash = match (&mut reply, part) {
            (Reply::Handshake(opening, _) | Reply::Opened(opening, _), Part::Handshake) => {
                &mut opening.handshake.hash
            }
            (Reply::Handshake(_, closing) | Reply::Closed(closing), Part::Signature) => {
                &mut closing.signature.as_mut().unwrap().hash
            }
            (Reply::Handshake(_, closing) | Reply::Closed(closing), Part::Application) => {
                &mut closing.application.hash
            }
            (Reply::Signed(signature), Part::Signature) => &mut signature.hash,
            _ => return Ok(reply),
        };
        *hash = Block::new(&vec![0x5a; hash.len()]).unwrap();
        Ok(reply)
    })
}
