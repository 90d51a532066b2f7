//! The Engine answers a ClientHello as stock rustls does, but for the differences in docs/rustls.md.

mod answer;
mod difference;
mod generate;
mod site;
mod ticket;

use std::collections::BTreeMap;

use fastrand::Rng;
use lurkt::{KeyKind, Mode};
use lurkt_proto::hello::extension::{SERVER_NAME, SUPPORTED_GROUPS, SUPPORTED_VERSIONS};
use lurkt_testkit::forge::{ClientHello, codes, vector};

use crate::{
    answer::End,
    difference::Difference,
    generate::Case,
    site::{Site, Way},
};

#[test]
fn an_active_ecdsa_key() {
    compare(1, Site::new(KeyKind::P256, Mode::Active, false, false));
}

#[test]
fn an_active_rsa_key_with_tls12() {
    compare(2, Site::new(KeyKind::Rsa2048, Mode::Active, true, false));
}

#[test]
fn a_passive_key_with_client_certificates() {
    compare(3, Site::new(KeyKind::Ed25519, Mode::Passive, false, true));
}

#[test]
fn a_keyless_key_with_tls12() {
    compare(4, Site::new(KeyKind::P256, Mode::Keyless, true, false));
}

#[test]
fn unusual_but_lawful_hellos_are_served() {
    let site = Site::new(KeyKind::P256, Mode::Active, true, false);
    let names = [vec![0], vector(2, b"localhost"), vec![7], vector(2, b"x")].concat();
    let plain = ClientHello::default().with(SUPPORTED_GROUPS, codes(2, [29]));
    let two_names = plain.clone().with(SERVER_NAME, vector(2, &names));
    let mut deflating = plain.without(SUPPORTED_VERSIONS);
    (deflating.compression, deflating.suites) = (vec![1, 0], vec![0xc0, 0x2b]);
    for hello in [two_names, deflating] {
        let record = [vec![22, 3, 1], vector(2, &hello.encode())].concat();
        for way in [Way::Stock, Way::Acceptor, Way::Plain] {
            let answer = site.answer(way, vec![record.clone()]);
            assert!(matches!(answer.end, End::Flight(_)), "{way:?}: {answer:?}");
        }
    }
}

/// Were they to differ, a plain config would fail on a ticket that rustls had accepted.
#[test]
fn the_service_reads_a_name_as_rustls_does() {
    let site = Site::new(KeyKind::P256, Mode::Active, false, false);
    for name in ["a.test", "a.test.", "127.0.0.1", "::1"] {
        let hello = ClientHello::default().named(name).encode();
        let answer = site.answer(
            Way::Stock,
            vec![[vec![22, 3, 1], vector(2, &hello)].concat()],
        );
        assert!(answer.retry.is_some(), "{answer:?}");
        let ours = lurkt_proto::hello::ClientHello::parse(&hello)
            .unwrap()
            .server_name;
        assert_eq!(ours, answer.seen.name.unwrap_or_default().as_bytes());
    }
}

fn compare(seed: u64, site: Site) {
    let mut rng = Rng::with_seed(seed);
    let mut counts = BTreeMap::<String, usize>::new();
    let mut count = |what: &str| *counts.entry(what.to_owned()).or_default() += 1;
    let mut unexplained = Vec::new();
    for number in 0..CASES {
        let case = Case::generate(&mut rng);
        let ours = [Way::Acceptor, Way::Plain].map(|way| (way, case.play(&site, way)));
        let mut stock = case.play(&site, Way::Stock);
        if difference::passes_over_p384(&stock) {
            count("group preference");
            stock = case.play(&site, Way::StockWithoutP384);
        }
        for (way, ours) in ours {
            if ours.agrees_with(&stock) {
                match &ours.end {
                    End::Flight(flight) if flight.psk.is_some() => count("resumed"),
                    End::Flight(flight) if !flight.tls13 => count("TLS 1.2"),
                    End::Flight(_) if ours.retry.is_some() => count("full after a retry"),
                    End::Flight(_) if case.damaged => count("full though damaged"),
                    End::Flight(_) => count("full"),
                    End::Alert(_) if ours.retry.is_some() => count("alert after a retry"),
                    End::Alert(_) => count("alert"),
                    End::Silence => count("silence"),
                }
            } else if let Some(known) = Difference::explain(&site, way, &case, &stock, &ours) {
                count(&format!("differs: {known:?}"));
            } else {
                unexplained.push(format!("case {number}, {way:?}:\n{stock:?}\n{ours:?}"));
            }
        }
    }
    println!("{counts:#?}");
    assert!(unexplained.is_empty(), "{}", unexplained.join("\n\n"));
    for (outcome, least) in [
        ("full", 100),
        ("full though damaged", 25),
        ("full after a retry", 25),
        ("resumed", 25),
        ("alert", 200),
        ("alert after a retry", 20),
        ("TLS 1.2", if site.tls12 { 15 } else { 0 }),
    ] {
        let seen = counts.get(outcome).copied().unwrap_or(0);
        assert!(seen >= least, "only {seen} of {outcome:?}");
    }
    let differing = counts
        .iter()
        .filter(|(what, _)| what.starts_with("differs"));
    assert!(differing.map(|(_, count)| count).sum::<usize>() < CASES / 5);
}

const CASES: usize = 500;
