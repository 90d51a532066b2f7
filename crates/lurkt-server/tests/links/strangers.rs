//! Peers that are not members, or do not speak the link's TLS.

use lurkt_proto::{Refusal, Request, limits, link::PublicKey};
use lurkt_testkit::{Authority, TestHost, client_provider, on_every_host};
use rustls::{
    ClientConfig, NamedGroup,
    version::{TLS12, TLS13},
};

use crate::{peer::*, rig::*};

on_every_host!(
    an_unknown_key_is_told_so_and_nothing_else,
    a_link_needs_proof_of_one_raw_key,
    a_link_needs_tls13_with_the_hybrid_group,
    garbage_closes_the_link,
    nothing_is_read_after_a_bad_record,
    a_handshake_may_not_drag_on,
);

fn an_unknown_key_is_told_so_and_nothing_else(host: TestHost) {
    let rig = Rig::new(host);
    let mut admin = rig.admin();
    let key = &admin.tls.peer_certificates().unwrap()[0];
    assert_eq!(PublicKey::from_spki(key), Some(rig.service));
    admin.add_key("site");
    let request = framed(&Request::Keys { after: "" });
    for (member, known) in [(Member::new(), false), (admin.add_engine("edge"), true)] {
        // The request travels with the end of the handshake.
        let mut link = Link::new(&rig, member.config());
        let [(id, answer)] = link.send(&request).try_into().unwrap();
        let expected = if known {
            (1, None)
        } else {
            (0, Some(Refusal::Unauthorised))
        };
        assert_eq!((id, answer.err()), expected);
        assert_eq!((link.peer.is_some(), link.closed), (known, !known));
    }
}

fn a_link_needs_proof_of_one_raw_key(host: TestHost) {
    let rig = Rig::new(host);
    let (mut impostor, mut padded) = (Member::new(), rig.operator.clone());
    impostor.key.cert = rig.operator.key.cert.clone();
    padded.key.cert.push(vec![0; 100].into());
    let mut anonymous = rig.operator.config();
    let web = Authority::shared()
        .client(client_provider())
        .with_no_client_auth();
    anonymous.client_auth_cert_resolver = web.client_auth_cert_resolver.clone();
    for config in [impostor.config(), padded.config(), anonymous, web] {
        assert_gets_nothing(&rig, config);
    }
}

fn a_link_needs_tls13_with_the_hybrid_group(host: TestHost) {
    let rig = Rig::new(host);
    let mut other_protocol = rig.operator.config();
    other_protocol.alpn_protocols = vec![b"h2".to_vec()];
    assert_gets_nothing(&rig, other_protocol);
    for version in [&TLS13, &TLS12] {
        for group in [NamedGroup::X25519, NamedGroup::secp256r1] {
            assert_gets_nothing(&rig, rig.operator.config_with(version, group));
        }
    }
}

fn garbage_closes_the_link(host: TestHost) {
    let rig = Rig::new(host);
    for garbage in [
        &b"GET / HTTP/1.1\r\n\r\n"[..],
        &framed(&Request::Status),
        &[22, 3, 3, 255, 255],
        &[22, 3, 3, 0, 4, 1, 255, 255, 255],
        &[22, 3, 3, 0, 8, 0, 0, 0, 0, 0, 0, 0, 0],
        &[22, 3, 3, 0, 1, 1, 23, 3, 3, 0, 1, 0],
        &[23, 3, 3, 0, 1, 0],
    ] {
        for mut link in [Link::new(&rig, rig.operator.config()), rig.admin()] {
            rig.events.take();
            link.relay(garbage);
            assert!(link.closed, "{garbage:?}");
            assert_eq!(rig.events.take()[0].refusal, Some(Refusal::BadLink));
            assert!(link.send(&[]).is_empty());
        }
    }
    assert!(rig.admin().status().is_ok());
}

fn nothing_is_read_after_a_bad_record(host: TestHost) {
    let rig = Rig::new(host);
    for bad in [0, 1, 3] {
        let mut link = rig.admin();
        std::io::Write::write_all(&mut link.tls.writer(), &framed(&Request::Status)).unwrap();
        let good = link.output();
        let mut spoilt = good.clone();
        spoilt[10] ^= 1;
        link.relay(&[spoilt.repeat(bad), good].concat());
        assert_eq!(
            (link.closed, link.send(&[]).len()),
            (bad > 0, usize::from(bad == 0))
        );
    }
}

fn a_handshake_may_not_drag_on(host: TestHost) {
    let rig = Rig::new(host);
    let mut link = Link::new(&rig, rig.operator.config());
    let mut record = vec![22, 3, 3, 0x40, 0];
    record.resize(limits::LINK_HANDSHAKE, 1);
    link.relay(&record);
    assert!(!link.closed);
    link.relay(&[1]);
    assert!(link.closed);
}

#[track_caller]
fn assert_gets_nothing(rig: &Rig, config: ClientConfig) {
    let request = framed(&Request::Status);
    let mut link = Link::new(rig, config);
    assert!(link.send(&request).is_empty());
    assert!(link.closed && link.peer.is_none());
    let mut control = Link::new(rig, rig.operator.config());
    assert!(control.send(&request)[0].1.is_ok());
}
