//! Intel's and AMD's real quotes. These are unit tests, since no real quote is of a [`Subject`],
//! and so none gives [`Claims`] from outside.

mod samples;

use alloc::{format, string::ToString, vec, vec::Vec};

use dcap_qvl::TcbStatus;
use x509_cert::{Certificate, der::Decode};

use self::samples::{NOW, amd, authority, intel, read, snp_report};
use crate::{snp::Report, *};

const MILAN: [usize; 4] = [0, 1, 6, 7];

fn dcap(kind: Kind, name: &str) -> Quote {
    let collateral = read(intel(&format!("{name}_collateral.json")));
    Quote::dcap(
        kind,
        read(intel(name)),
        serde_json::from_slice(&collateral).unwrap(),
    )
}

fn sgx() -> Quote {
    dcap(Kind::Sgx, "sgx_quote")
}

fn tdx() -> Quote {
    dcap(Kind::Tdx, "tdx_quote")
}

fn snp() -> Quote {
    Quote::snp(
        snp_report(),
        &authority("milan", "ask"),
        &read(amd("vcek_milan.der")),
    )
}

#[track_caller]
fn refused<T: core::fmt::Debug>(result: Result<T, Refused>, claim: Claim, words: &str) {
    let refused = result.unwrap_err();
    assert!(
        refused.claim() == claim && refused.to_string().contains(words),
        "{refused}"
    );
}

#[test]
fn an_sgx_quote_gives_its_report() {
    let quote = sgx();
    let (measured, data) = quote.verify(NOW).unwrap();
    let report = &quote.body[48..];
    assert_eq!(measured.measurement, report[64..96]);
    assert_eq!(measured.signer.unwrap(), report[128..160]);
    assert_eq!(
        (measured.product, measured.version, measured.debug),
        (Some(0), Some(0), false)
    );
    assert_eq!(measured.tcb, Some(Tcb::ConfigurationAndSwHardeningNeeded));
    assert!(data.starts_with(b"Hello, world!"));
}

#[test]
fn a_tdx_quote_gives_its_report() {
    let quote = tdx();
    let (measured, data) = quote.verify(NOW).unwrap();
    let report = &quote.body[48..];
    let boot = [&report[136..184], &report[328..472]].concat();
    assert_eq!(
        measured.measurement,
        ring::digest::digest(&ring::digest::SHA384, &boot).as_ref()
    );
    let registers = (0..).zip(report[328..520].chunks(48).map(Vec::from));
    assert_eq!(measured.registers, registers.collect());
    assert_eq!(
        (measured.signer, measured.debug, measured.tcb),
        (None, false, Some(Tcb::UpToDate))
    );
    assert_eq!(data, report[520..584]);
}

#[test]
fn an_snp_report_gives_its_fields() {
    let (measured, data) = snp().verify(NOW).unwrap();
    assert!(hex::encode(measured.measurement).starts_with("7a1e5c266c0108db"));
    assert!(hex::encode(data).starts_with("d447b55d197491bf"));
    assert_eq!(
        (measured.signer, measured.version, measured.debug),
        (None, None, false)
    );
    assert_eq!(
        (measured.tcb, measured.platform),
        (Some(Tcb::OutOfDate), vec![3, 0, 8, 115])
    );
}

#[test]
fn a_policy_judges_each_claim() {
    type Change = fn(&mut Expectation);
    let cases: [(Quote, Claim, Change); 10] = [
        (sgx(), Claim::Measurement, |it| it.measurements[0][0] ^= 1),
        (sgx(), Claim::Signer, |it| it.signers[0][0] ^= 1),
        (sgx(), Claim::Product, |it| it.product = Some(1)),
        (sgx(), Claim::Version, |it| it.min_version = Some(1)),
        (sgx(), Claim::Tcb, |it| it.allow_tcb.clear()),
        (tdx(), Claim::Register, |it| {
            it.registers.get_mut(&3).unwrap()[0] ^= 1
        }),
        (tdx(), Claim::Kind, |it| {
            *it = Expectation {
                measurements: it.measurements.clone(),
                ..Expectation::new(Kind::Snp)
            }
        }),
        (snp(), Claim::Signer, |it| it.signers = vec![vec![0; 48]]),
        (snp(), Claim::Tcb, |it| it.allow_tcb.clear()),
        (snp(), Claim::Tcb, |it| it.min_platform[2] += 1),
    ];
    for (quote, claim, change) in cases {
        let found = quote.verify(NOW).unwrap().0;
        let subject = Subject {
            key: AttestationKey([0; 32]),
            issued: NOW,
        };
        let claims = Claims::new(quote.kind, subject, found.clone());
        let check = |expected| Policy::new(vec![expected]).unwrap().check(&claims, NOW);
        let mut expected = Expectation {
            measurements: vec![found.measurement],
            signers: found.signer.into_iter().collect(),
            product: found.product,
            min_version: found.version,
            registers: found.registers,
            allow_tcb: found.tcb.into_iter().collect(),
            min_platform: found.platform,
            ..Expectation::new(quote.kind)
        };
        check(expected.clone()).unwrap();
        change(&mut expected);
        refused(check(expected), claim, "");
    }
}

#[test]
fn a_quote_verifies_only_while_its_support_is_valid() {
    for quote in [sgx(), tdx(), snp()] {
        let expires = quote.verify(NOW).unwrap().0.expires.unwrap();
        quote.verify(expires - 1).unwrap();
        for now in [0, expires + 1, u64::MAX] {
            refused(quote.verify(now), Claim::Age, "");
        }
    }
}

#[test]
fn a_quote_is_of_one_kind_and_platform() {
    for quote in [sgx(), tdx(), snp()] {
        for kind in [Kind::Sgx, Kind::Tdx, Kind::Snp]
            .into_iter()
            .filter(|kind| *kind != quote.kind)
        {
            refused(
                Quote {
                    kind,
                    ..quote.clone()
                }
                .verify(NOW),
                Claim::Malformed,
                "",
            );
        }
    }
    let mixed = Quote {
        support: tdx().support,
        ..sgx()
    };
    refused(mixed.verify(NOW), Claim::Quote, "another platform");
    let outdated = dcap(Kind::Tdx, "tdx_quote_outdated");
    refused(
        outdated.verify(1_772_323_200),
        Claim::Quote,
        "older than any",
    );
}

#[test]
fn damage_is_refused_or_changes_nothing() {
    let mut random = fastrand::Rng::with_seed(7);
    for quote in [sgx(), tdx(), snp()] {
        let genuine = quote.verify(NOW).unwrap();
        let mut refusals = 0;
        for round in 0..400 {
            let mut damaged = quote.clone();
            let part = [&mut damaged.body, &mut damaged.support]
                .into_iter()
                .nth(round % 2)
                .unwrap();
            let place = random.usize(..part.len());
            match round % 10 {
                0 | 1 => part.truncate(place),
                2 | 3 => part
                    .iter_mut()
                    .skip(place)
                    .take(4)
                    .for_each(|byte| *byte = 0xff),
                _ => part[place] ^= 1 << random.u8(..8),
            }
            match damaged.verify(NOW) {
                Ok(found) => assert_eq!(found, genuine, "{} at {place}", quote.kind),
                Err(_) => refusals += 1,
            }
        }
        assert!(refusals > 200, "{}: {refusals}", quote.kind);
    }
}

#[test]
fn intels_debug_flags_and_statuses_become_claims() {
    let parse = |quote: Quote| dcap_qvl::quote::Quote::parse(&quote.body).unwrap().report;
    let mut enclave = *parse(sgx()).as_sgx().unwrap();
    enclave.attributes[0] |= 2;
    assert!(dcap::enclave(&enclave).debug);
    let mut domain = *parse(tdx()).as_td10().unwrap();
    for flag in [0x01, 0x10, 0x20, 0x40] {
        domain.td_attributes[0] = flag;
        assert!(dcap::domain(&domain).debug);
    }
    use TcbStatus::*;
    for (statuses, worst) in [
        ([UpToDate, ConfigurationNeeded], Tcb::ConfigurationNeeded),
        ([SWHardeningNeeded, OutOfDate], Tcb::OutOfDate),
        (
            [TDRelaunchAdvised, ConfigurationNeeded],
            Tcb::OutOfDateConfigurationNeeded,
        ),
    ] {
        assert_eq!(dcap::worst(statuses), Ok(worst));
    }
    refused(dcap::worst([UpToDate, Revoked]), Claim::Quote, "revoked");
}

#[test]
fn an_snp_chain_must_be_amds_and_the_chips() {
    let verify = |line, name, vcek| {
        Quote::snp(snp_report(), &authority(line, name), &read(amd(vcek))).verify(NOW)
    };
    for (line, name, vcek, words) in [
        ("milan", "ark", "vcek_milan.der", "not AMD's"),
        ("genoa", "ask", "vcek_milan.der", "not signed by its ASK"),
        ("milan", "ask", "vcek_turin.der", "not signed by its ASK"),
        ("turin", "ask", "vcek_turin.der", "another chip"),
    ] {
        refused(verify(line, name, vcek), Claim::Quote, words);
    }
    for place in MILAN {
        let mut quote = snp();
        quote.body[0x180 + place] += 1;
        refused(quote.verify(NOW), Claim::Quote, "another version");
    }
}

#[test]
fn a_turin_vcek_matches_turins_layout() {
    let vcek = Certificate::from_der(&read(amd("vcek_turin.der"))).unwrap();
    let mut report = snp_report();
    report[0x180..0x1e0].fill(0);
    report[0x187] = 9;
    report[0x1a0..0x1a8].copy_from_slice(&0x1e55_0a8e_e5cf_9f4d_u64.to_be_bytes());
    let check = |report: &[u8]| Report::new(report)?.check_vcek(&vcek, [1, 2, 3, 7]);
    check(&report).unwrap();
    report[0x180] = 1;
    refused(check(&report), Claim::Quote, "another version");
}

/// No real report has these fields set, so the signature is left out.
#[test]
fn snp_fields_are_judged() {
    let with = |changes: &[(usize, u8)]| {
        let mut report = snp_report();
        changes
            .iter()
            .for_each(|(place, byte)| report[*place] = *byte);
        Report::new(&report)?.measured(MILAN)
    };
    refused(with(&[(0x0a, 0x07)]), Claim::Quote, "migration agent");
    refused(with(&[(0x30, 1)]), Claim::Quote, "VMPL");
    refused(with(&[(0x33, 0xff)]), Claim::Quote, "VMPL");
    refused(with(&[(0x48, 4)]), Claim::Quote, "VLEK");
    assert!(with(&[(0x0a, 0x0b)]).unwrap().debug);
    assert_eq!(with(&[(0x1f6, 5)]).unwrap().platform, [3, 0, 5, 115]);
    let signed = with(&[(0xe0, 1), (0x04, 9)]).unwrap();
    assert_eq!((signed.signer.unwrap()[0], signed.version), (1, Some(9)));
}
