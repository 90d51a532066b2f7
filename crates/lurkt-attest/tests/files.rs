//! Policy files and the names of roots, as users write them.

use std::{fs, path::Path};

use lurkt_attest::{RootName, load_policy, policy_text};
use lurkt_evidence::{Expectation, Kind, Policy, Tcb};

fn load(content: impl AsRef<[u8]>) -> Result<Policy, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, content).unwrap();
    load_policy(&file).map_err(|error| error.to_string())
}

/// A file with every key, and what it means.
fn sample() -> (String, Policy) {
    let [a, b, long] = ["ab".repeat(32), "CD".repeat(32), "ef".repeat(48)];
    let text = format!(
        "# Café\n[[accept]]\nkind = 'sgx'\nsigner = ['{a}', '{b}']\nproduct = 7\nmin_version = 3\n\
         allow_debug = true\nallow_tcb = ['SWHardeningNeeded']\nmax_age = 900\n\
         [[accept]]\nkind = 'tpm'\nsigner = '{a}'\n[accept.pcrs]\n11 = '0x{b}'\n\
         [[accept]]\nkind = 'tdx'\nmeasurement = '{long}'\nrtmrs.3 = '{long}'\n\
         [[accept]]\nkind = 'snp'\nmeasurement = '{long}'\nmin_platform = [1, 2, 3, 4]\n"
    );
    let [a, b, long] = [vec![0xab; 32], vec![0xcd; 32], vec![0xef; 48]];
    let policy = Policy::new(vec![
        Expectation {
            signers: vec![a.clone(), b.clone()],
            product: Some(7),
            min_version: Some(3),
            allow_debug: true,
            allow_tcb: vec![Tcb::SwHardeningNeeded],
            max_age: 900,
            ..Expectation::new(Kind::Sgx)
        },
        Expectation {
            signers: vec![a],
            registers: [(11, b)].into(),
            ..Expectation::new(Kind::Tpm)
        },
        Expectation {
            measurements: vec![long.clone()],
            registers: [(3, long.clone())].into(),
            ..Expectation::new(Kind::Tdx)
        },
        Expectation {
            measurements: vec![long],
            min_platform: vec![1, 2, 3, 4],
            ..Expectation::new(Kind::Snp)
        },
    ]);
    (text, policy.unwrap())
}

#[test]
fn a_policy_is_the_same_however_it_was_saved() {
    let (text, policy) = sample();
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16 = |unit: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(unit).collect();
    for bytes in [
        text.clone().into_bytes(),
        text.chars().map(|c| c as u8).collect(),
        windows.clone().into_bytes(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        policy_text(&policy).into_bytes(),
    ] {
        assert_eq!(load(bytes).as_ref(), Ok(&policy));
    }
}

#[test]
fn a_mistake_is_refused_with_its_line() {
    let a = "ab".repeat(32);
    for (rest, expected) in [
        ("measurment = 'A'", "line 4: unknown field `measurment`"),
        ("measurement = 'xyz'", "line 4: write an even number"),
        ("measurement = 12", "line 4: write hexadecimal digits"),
        (
            "signer = 'A'\nmeasurement = []",
            "line 5: the list is empty",
        ),
        ("measurement = 'abcd'", "line 2: tpm: a measurement"),
        ("signer = 'A'", "line 2: tpm: a signer needs PCRs"),
        ("signer = 'A'\npcrs.x = 'A'", "line 2: \"x\" is not"),
        ("pcrs = { 7 = 'A', 07 = 'A' }", "register 7 has two values"),
        ("measurement = 'A'\nrtmrs.0 = 'A'", "only tdx has"),
        ("allow_tcb = ['Revoked']", "line 4: unknown variant"),
        ("measurement = 'A'\n[[accept]]\nkind = 'sgx'", "line 5: sgx"),
        ("", "line 2: tpm: name a measurement or a signer"),
    ] {
        let text = format!("\n[[accept]]\nkind = 'tpm'\n{}\n", rest.replace('A', &a));
        let error = load(text).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
    assert!(load("").unwrap_err().contains("[[accept]]"));
    assert!(load("version = 2").unwrap_err().contains("upgrade"));
    assert!(load(vec![b'#'; 2 << 20]).unwrap_err().contains("1 MiB"));
}

#[test]
fn a_damaged_file_is_refused_or_is_a_policy_that_can_be_written_back() {
    let (mut rng, text) = (fastrand::Rng::with_seed(7), sample().0.into_bytes());
    for _ in 0..300 {
        let mut bytes = text.clone();
        let at = rng.usize(..bytes.len());
        match rng.bool() {
            true => bytes[at] = rng.u8(..),
            false => bytes.truncate(at),
        }
        if let Ok(policy) = load(bytes) {
            assert_eq!(load(policy_text(&policy)), Ok(policy));
        }
    }
}

#[test]
fn a_root_parses_or_names_the_feature_that_it_needs() {
    let (tpm, dcap) = (cfg!(feature = "tpm"), cfg!(feature = "dcap"));
    for (name, built, feature, shows) in [
        ("TPM", tpm, "tpm", "/dev/tpmrm0"),
        ("tpm:swtpm:port=9+pcrs=0,11", tpm, "tpm", "Pcrs(0,11)"),
        ("sgx+collateral=c.json", dcap, "dcap", "etc/c.json"),
        ("tdx+entry=/e", dcap, "dcap", "\"/e\""),
        ("snp+ask=a+vcek=v", cfg!(feature = "snp"), "snp", "etc/v"),
        ("sgx-sim", true, "", "Simulated"),
    ] {
        match name.parse::<RootName>() {
            Ok(parsed) => {
                let root = format!("{:?}", parsed.within(Path::new("etc")).unwrap().root());
                assert!(built && root.contains(shows), "{root}");
            }
            Err(error) => assert!(!built && error.0.contains(&format!("--features {feature}"))),
        }
    }
    for bad in
        "|tmp|sgx:ab|test|test:ab|tpm:|tpm+|tpm+pcrs=24|tpm+pcrs=0+pcrs=7|sgx+pcrs=0|snp+ask=a"
            .split('|')
    {
        assert!(bad.parse::<RootName>().is_err(), "{bad}");
    }
}
