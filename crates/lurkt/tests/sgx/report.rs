//! The enclave's report of its attestation key.

use std::sync::Arc;

use lurkt_attest::{Root, SimulatedEnclave};
use lurkt_evidence::{Claim, Evidence, Policy};
use lurkt_proto::{Answer, Refusal, Reply, Request, attest::Attest};
use lurkt_testkit::enclave::usual;

use crate::{
    raw::Raw,
    support::{assert_serves, generated, on},
};

fn prepare(enclave: &Raw, target: &[u8]) -> Answer {
    let target = Some(target);
    enclave.call(&Request::Attest(Attest::Prepare { target }))
}

#[test]
#[ignore = "needs the rig that enclave/check builds"]
fn simulated_evidence_is_of_the_services_key_and_is_not_sgx() {
    let (enclave, target) = (Raw::new().started(), SimulatedEnclave.target().unwrap());
    let Ok(Reply::Prepared(subject, Some(report))) = prepare(&enclave, &target.unwrap()) else {
        panic!("the enclave gave no report");
    };
    let quote = SimulatedEnclave
        .quote(&subject.report_data(), Some(&report))
        .unwrap();
    let key = subject.key;
    assert!(
        enclave
            .call(&Request::Attest(Attest::Install { key, quote }))
            .is_ok()
    );
    let Ok(Reply::Evidence(Some(evidence))) = enclave.call(&Request::Attest(Attest::Evidence(key)))
    else {
        panic!("the Service gave no evidence");
    };

    let claims = Evidence::verify(&evidence, subject.issued).unwrap();
    assert_eq!(claims.subject(), subject);
    let mrenclave: String = report[64..96]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    let check = |kind| {
        let policy: Policy = format!("{kind}:{mrenclave}").parse().unwrap();
        policy
            .check(&claims, subject.issued)
            .map_err(|refused| refused.claim())
    };
    assert_eq!((check("test"), check("sgx")), (Ok(()), Err(Claim::Kind)));
}

#[test]
#[ignore = "needs the rig that enclave/check builds"]
fn a_target_of_another_size_gets_no_report() {
    let enclave = Raw::new().started();
    for len in [0, 511, 513, 4096] {
        assert!(
            matches!(prepare(&enclave, &vec![0; len]), Err(Refusal::NoReport)),
            "{len}"
        );
    }
    assert!(prepare(&enclave, &[0; 512]).is_ok());
}

#[test]
#[ignore = "needs the rig that enclave/check builds"]
fn the_sgx_host_carries_a_report_to_its_root() {
    let service = on(usual()).key(generated()).start().unwrap();
    service.attest(Arc::new(SimulatedEnclave)).unwrap();
    assert_serves(&service);
}
