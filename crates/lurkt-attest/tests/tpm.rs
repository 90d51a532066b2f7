//! Quotes and sealing, against swtpm.

#![cfg(feature = "tpm")]

use std::{fs, thread};

use lurkt_attest::{Pcrs, Root, Tpm};
use lurkt_evidence::{AttestationKey, Claim, Claims, Evidence, Expectation, Kind, Policy, Subject};
use lurkt_testkit::Swtpm;
use ring::digest::{SHA256, digest};

#[test]
#[ignore = "needs swtpm"]
fn a_policy_pins_the_tpm_and_its_pcrs() {
    let mut swtpm = Swtpm::start();
    let first = claims(&swtpm).measured().clone();
    assert!(first.registers.keys().eq(&[0, 2, 4, 7]));
    let by_measurement = Expectation {
        measurements: vec![first.measurement],
        ..Expectation::new(Kind::Tpm)
    };
    let by_signer = Expectation {
        signers: vec![first.signer.unwrap()],
        registers: first.registers,
        ..Expectation::new(Kind::Tpm)
    };
    let policies = [by_measurement, by_signer].map(|one| Policy::new(vec![one]).unwrap());
    let refusals = |swtpm: &Swtpm| {
        let check = |policy: &Policy| policy.check(&claims(swtpm), NOW).err();
        policies
            .each_ref()
            .map(|policy| Some(check(policy)?.claim()))
    };

    swtpm.extend(8);
    assert_eq!(refusals(&swtpm), [None, None]);
    swtpm.extend(7);
    let changed = [Claim::Measurement, Claim::Register];
    assert_eq!(refusals(&swtpm), changed.map(Some));
    swtpm.restart();
    assert_eq!(refusals(&swtpm), [None, None]);
    let other = [Claim::Measurement, Claim::Signer];
    assert_eq!(refusals(&Swtpm::start()), other.map(Some));
}

#[test]
#[ignore = "needs swtpm"]
fn all_pcrs_are_quoted_with_their_values() {
    let swtpm = Swtpm::start();
    swtpm.extend(23);
    let all: Vec<_> = (0..24).map(|index| index.to_string()).collect();
    let tpm = Tpm::new(&swtpm.tcti(), all.join(",").parse().unwrap()).unwrap();
    let (measured, data) = tpm.quote(&[3; 64], None).unwrap().verify(NOW).unwrap();
    assert_eq!((measured.registers.len(), data), (24, [3; 64]));
    let extended = digest(&SHA256, [[0; 32], [0x5a; 32]].as_flattened());
    assert_eq!(measured.registers[&23], extended.as_ref());
}

#[test]
#[ignore = "needs swtpm"]
fn a_flipped_bit_or_another_subject_is_refused() {
    let good = evidence(&Swtpm::start());
    good.verify(NOW).unwrap();
    for at in 0..good.quote.body.len() + good.quote.support.len() {
        let mut bad = good.clone();
        let mut bytes = bad.quote.body.iter_mut().chain(&mut bad.quote.support);
        *bytes.nth(at).unwrap() ^= 1 << (at % 8);
        assert!(bad.verify(NOW).is_err(), "{at}");
    }
    let mut later = good;
    later.subject.issued += 1;
    assert_eq!(later.verify(NOW).unwrap_err().claim(), Claim::Quote);
}

#[test]
#[ignore = "needs swtpm"]
fn a_secret_opens_only_on_its_tpm_with_its_pcrs() {
    let mut swtpm = Swtpm::start();
    let tpm = open(&swtpm);
    let blob = tpm.seal(SECRET, Pcrs::default()).unwrap();
    let unbound = tpm.seal(&[1; Tpm::MAX_SECRET], Pcrs::NONE).unwrap();
    assert_eq!(Tpm::sealed_to(&blob), Ok(Pcrs::default()));
    assert_eq!(*tpm.unseal(&blob).unwrap(), SECRET);

    for pcr in [4, 7, 8] {
        swtpm.extend(pcr);
    }
    let error = tpm.unseal(&blob).unwrap_err().0;
    assert!(error.starts_with("PCR 4 and PCR 7 changed"), "{error}");
    assert_eq!(*tpm.unseal(&unbound).unwrap(), [1; Tpm::MAX_SECRET]);

    // More power cuts than swtpm takes before a lockout.
    for _ in 0..5 {
        swtpm.restart();
        assert_eq!(*tpm.unseal(&blob).unwrap(), SECRET);
    }
    let other = Swtpm::start();
    for blob in [blob, unbound] {
        let error = open(&other).unseal(&blob).unwrap_err().0;
        assert!(error.starts_with("another TPM"), "{error}");
    }
}

#[test]
#[ignore = "needs swtpm"]
fn the_tpm_itself_enforces_the_pcrs() {
    let swtpm = Swtpm::start();
    let (tpm, seven) = (open(&swtpm), "7".parse().unwrap());
    let mut blob = tpm.seal(SECRET, seven).unwrap();
    swtpm.extend(7);
    // The version, a count and a number come before the value.
    blob[3..35].copy_from_slice(&tpm.seal(SECRET, seven).unwrap()[3..35]);
    blob.truncate(blob.len() - 32);
    blob.extend(digest(&SHA256, &blob).as_ref());
    let error = tpm.unseal(&blob).unwrap_err().0;
    assert!(error.contains("policy check failed"), "{error}");
}

#[test]
#[ignore = "needs swtpm"]
fn a_damaged_blob_is_called_damaged() {
    let swtpm = Swtpm::start();
    let tpm = open(&swtpm);
    let blob = tpm.seal(SECRET, Pcrs::default()).unwrap();
    for at in 0..blob.len() {
        let mut flipped = blob.clone();
        flipped[at] ^= 1 << (at % 8);
        for bad in [&flipped, &blob[..at]] {
            assert!(tpm.unseal(bad).unwrap_err().0.contains("damaged"), "{at}");
        }
    }
    let newer = [&[2], digest(&SHA256, &[2]).as_ref()].concat();
    assert!(tpm.unseal(&newer).unwrap_err().0.contains("upgrade"));
    for len in [0, Tpm::MAX_SECRET + 1] {
        let error = tpm.seal(&vec![1; len], Pcrs::NONE).unwrap_err().0;
        assert!(error.contains("1 to 128"), "{error}");
    }
}

#[test]
#[ignore = "needs swtpm"]
fn threads_share_a_tpm_and_leave_nothing_in_it() {
    let swtpm = Swtpm::start();
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let blob = open(&swtpm).seal(SECRET, Pcrs::default()).unwrap();
                assert_eq!(*open(&swtpm).unseal(&blob).unwrap(), SECRET);
                claims(&swtpm);
            });
        }
    });
    assert_ne!(swtpm.tool("tpm2_getcap", &["handles-permanent"]), "");
    for kind in ["transient", "persistent", "loaded-session"] {
        assert_eq!(swtpm.tool("tpm2_getcap", &[&format!("handles-{kind}")]), "");
    }
}

#[test]
#[ignore = "needs swtpm"]
fn a_tpm_that_cannot_be_used_says_why() {
    let mut swtpm = Swtpm::start();
    let tpm = open(&swtpm);
    let quote = |tpm: &Tpm| tpm.quote(&[0; 64], None).unwrap_err().0;
    assert!(quote(&Tpm::new(&swtpm.tcti(), Pcrs::NONE).unwrap()).contains("at least one"));
    swtpm.tool("tpm2_pcrallocate", &["sha1:all+sha256:none"]);
    swtpm.restart();
    assert!(quote(&tpm).contains("no SHA-256 PCR 0"));
    swtpm.tool("tpm2_changeauth", &["-c", "endorsement", "word"]);
    assert!(quote(&tpm).contains("endorsement hierarchy has a password"));
    swtpm.tool("tpm2_changeauth", &["-c", "owner", "word"]);
    let error = tpm.seal(SECRET, Pcrs::NONE).unwrap_err().0;
    assert!(error.contains("owner hierarchy has a password"), "{error}");
    swtpm.stop();
    assert!(quote(&tpm).contains("start swtpm"));
}

#[test]
fn a_wrong_address_is_refused_and_a_file_is_left_alone() {
    for bad in [
        "",
        "device",
        "device:",
        "swtpm:",
        "swtpm:path=/s",
        "swtpm:prot=1",
        "cmd:true",
    ] {
        let error = Tpm::new(bad, Pcrs::default()).unwrap_err().0;
        assert!(error.contains("names no TPM"), "{bad}");
    }
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("file");
    let tpm = Tpm::new(&format!("device:{}", file.display()), Pcrs::default()).unwrap();
    let quote = || tpm.quote(&[0; 64], None).unwrap_err().0;
    assert!(quote().contains("No such file"));
    fs::write(&file, "mine").unwrap();
    assert!(quote().contains("not a device"));
    assert_eq!(fs::read(&file).unwrap(), b"mine");
}

fn open(swtpm: &Swtpm) -> Tpm {
    Tpm::new(&swtpm.tcti(), Pcrs::default()).unwrap()
}

fn evidence(swtpm: &Swtpm) -> Evidence {
    let subject = Subject {
        key: AttestationKey([1; 32]),
        issued: NOW,
    };
    let quote = open(swtpm).quote(&subject.report_data(), None).unwrap();
    Evidence { subject, quote }
}

fn claims(swtpm: &Swtpm) -> Claims {
    evidence(swtpm).verify(NOW).unwrap()
}

const NOW: u64 = 1_800_000_000;
const SECRET: &[u8] = b"some bytes that stay sealed";
