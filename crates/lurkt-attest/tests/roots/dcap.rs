use std::{fs, process::Command};

use lurkt_attest::{CollateralSource, Dcap, Root, SimulatedEnclave};
use lurkt_evidence::{Collateral, Kind, Quote};
use tempfile::TempDir;

use crate::{
    assert_fails,
    samples::{NOW, intel, read},
};

/// The double, and a root that uses it for everything.
fn double() -> (TempDir, Dcap) {
    let directory = tempfile::tempdir().unwrap();
    let library = directory.path().join("double.so");
    let status = Command::new("cc")
        .args(["-shared", "-fPIC", "tests/roots/double.c", "-o"])
        .arg(&library)
        .arg(format!("-DDIRECTORY={:?}", directory.path()))
        .status();
    assert!(status.unwrap().success());
    fs::copy(intel("sgx_quote"), directory.path().join("quote")).unwrap();
    let root = Dcap::new().library(&library).checked_at(NOW);
    (
        directory,
        root.collateral(CollateralSource::Library(library)),
    )
}

/// The report in the real quote, and its data.
fn report() -> (Vec<u8>, [u8; 64]) {
    let report = [&read(intel("sgx_quote"))[48..432], &[0; 48]].concat();
    let data = report[320..384].try_into().unwrap();
    (report, data)
}

fn collateral() -> Collateral {
    serde_json::from_slice(&read(intel("sgx_quote_collateral.json"))).unwrap()
}

#[test]
fn collateral_comes_from_the_library_in_each_of_its_forms() {
    let ((directory, root), (report, data), from) = (double(), report(), collateral());
    assert_eq!(root.target(), Ok(Some(vec![7; 512])));
    assert_fails(root.quote(&data, Some(&report)), "does not parse");
    let signed = |name, body, signature| {
        format!(
            r#"{{"{name}":{body},"signature":"{}"}}"#,
            hex::encode(signature)
        )
    };
    let expected = Quote::dcap(Kind::Sgx, read(intel("sgx_quote")), from.clone());
    for form in [
        <[u8]>::to_vec,
        |der: &[u8]| hex::encode(der).into(),
        |der: &[u8]| pem::encode(&pem::Pem::new("X509 CRL", der)).into(),
    ] {
        let parts: [Vec<u8>; 7] = [
            from.pck_crl_issuer_chain.clone().into(),
            form(&from.root_ca_crl),
            form(&from.pck_crl),
            from.tcb_info_issuer_chain.clone().into(),
            signed("tcbInfo", &from.tcb_info, &from.tcb_info_signature).into(),
            from.qe_identity_issuer_chain.clone().into(),
            signed(
                "enclaveIdentity",
                &from.qe_identity,
                &from.qe_identity_signature,
            )
            .into(),
        ];
        for (index, part) in parts.iter().enumerate() {
            fs::write(directory.path().join(index.to_string()), part).unwrap();
        }
        let quote = root.quote(&data, Some(&report)).unwrap();
        assert_eq!(quote.verify(NOW).unwrap(), expected.verify(NOW).unwrap());
    }
}

#[test]
fn a_file_of_collateral_is_read_for_each_quote() {
    let ((directory, root), (report, data)) = (double(), report());
    let file = directory.path().join("collateral.json");
    let root = root.collateral(CollateralSource::File(file.clone()));
    assert_fails(
        root.quote(&data, Some(&report)),
        "collateral.json: No such file",
    );
    let with = |content: &[u8]| {
        fs::write(&file, content).unwrap();
        root.quote(&data, Some(&report))
    };
    let json = String::from_utf8(read(intel("sgx_quote_collateral.json"))).unwrap();
    assert_fails(
        with(&read(intel("tdx_quote_collateral.json"))),
        "another platform",
    );
    let wide: Vec<_> = json.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_fails(with(&wide), "JSON in UTF-8");
    let mut padded = json.clone().into_bytes();
    padded.resize(1 << 20, b' ');
    let quote = with(&padded).unwrap();
    padded.push(b' ');
    assert_fails(with(&padded), "over 1 MiB");
    assert_eq!(with(format!("\u{feff}{json}\r\n").as_bytes()), Ok(quote));
    let later = root.checked_at(NOW + 60 * 86_400);
    assert_fails(later.quote(&data, Some(&report)), "expired");
}

#[test]
fn a_bad_set_up_is_named() {
    let ((directory, root), (mut report, data)) = (double(), report());
    let root = root.collateral(CollateralSource::File(intel("sgx_quote_collateral.json")));
    let missing = Dcap::new().library(directory.path().join("missing.so"));
    assert_fails(missing.target(), "install Intel's libsgx-dcap-ql");
    assert_fails(root.quote(&data, None), "only an enclave");
    assert_fails(root.quote(&data, Some(&report[1..])), "not of the data");
    report[320..384].fill(1);
    assert_fails(root.quote(&[1; 64], Some(&report)), "of other data");
    for (len, cause) in [
        (0, "failed with 0xe011"),
        (Quote::MAX_LEN + 1, "size limit"),
    ] {
        fs::write(directory.path().join("quote"), vec![0; len]).unwrap();
        assert_fails(root.quote(&[1; 64], Some(&report)), cause);
    }
}

#[test]
fn a_simulated_enclave_gives_test_evidence() {
    let (report, data) = report();
    let expected = Quote::test(report[64..96].try_into().unwrap(), &data);
    assert_eq!(SimulatedEnclave.target(), Ok(Some(vec![0; 512])));
    assert_eq!(SimulatedEnclave.quote(&data, Some(&report)), Ok(expected));
    assert_fails(
        SimulatedEnclave.quote(&[0; 64], Some(&report)),
        "not of the data",
    );
}
