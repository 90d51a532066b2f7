//! A Service on a machine with a TPM.

use std::{sync::Arc, time::Duration};

use lurkt::{
    Acceptor,
    attest::{Attester, Claim, Expectation, Kind, Measured, Pcrs, Tpm},
};
use lurkt_testkit::{Swtpm, TestHost};
use rustls::HandshakeKind::*;

use crate::{rig::*, support::*};

#[test]
#[ignore = "needs swtpm"]
fn a_changed_pcr_is_refused_from_the_next_quote_on() {
    for host in [TestHost::InProcess, TestHost::Ring, TestHost::Isolated] {
        let swtpm = Swtpm::start();
        let (measured, server) = (measure(&swtpm), serve(host, &swtpm));
        let by_measurement = connector(only(expectation(Kind::Tpm, &measured.measurement)));
        let by_pcrs = connector(only(Expectation {
            signers: vec![measured.signer.unwrap()],
            registers: measured.registers,
            ..Expectation::new(Kind::Tpm)
        }));
        for client in [&by_measurement, &by_pcrs] {
            let kinds = [(); 2].map(|()| visit(client, &server).unwrap().kind);
            assert_eq!(kinds, [Full, Resumed]);
        }
        swtpm.extend(7);
        let error = eventually(|| visit(&by_pcrs, &server).err());
        assert!(error.to_string().contains("PCR 7: expected"), "{error}");
        assert_eq!(refused(visit(&by_pcrs, &server)), Claim::Register);
        assert_eq!(refused(visit(&by_measurement, &server)), Claim::Measurement);
    }
}

#[test]
#[ignore = "needs swtpm"]
fn another_tpm_with_the_same_pcrs_is_refused() {
    let tpms = [Swtpm::start(), Swtpm::start()];
    let [ours, theirs] = tpms.each_ref().map(measure);
    assert_eq!(ours.registers, theirs.registers);
    let client = connector(only(expectation(Kind::Tpm, &ours.measurement)));
    let [ours, theirs] =
        (tpms.each_ref()).map(|it| visit(&client, &serve(TestHost::InProcess, it)));
    ours.unwrap();
    assert_eq!(refused(theirs), Claim::Measurement);
}

fn root(swtpm: &Swtpm) -> Arc<Tpm> {
    Tpm::new(&swtpm.tcti(), Pcrs::default()).unwrap().into()
}

/// What an owner reads on the machine itself.
fn measure(swtpm: &Swtpm) -> Measured {
    let evidence = Attester::start(root(swtpm)).unwrap().evidence();
    evidence.verify(0).unwrap().measured().clone()
}

fn serve(host: TestHost, swtpm: &Swtpm) -> Acceptor {
    let (service, interval) = (start(host.builder()), Duration::from_secs(1));
    service.attest_every(root(swtpm), interval).unwrap();
    acceptor(&service)
}
