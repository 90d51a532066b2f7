//! `lurkt check`, against servers that hold their own keys.

use std::{io, net::TcpListener};

use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair, date_time_ymd};
use rustls::{
    ServerConfig, SupportedProtocolVersion,
    crypto::aws_lc_rs,
    pki_types::PrivatePkcs8KeyDer,
    server::NoServerSessionStorage,
    version::{TLS12, TLS13},
};
use serde_json::Value;

use crate::support::{Authority, Engine, Site};

#[test]
fn a_self_signed_server_passes_under_its_own_name() {
    let site = Site::empty();
    site.write("other.pem", Authority::new().pem());
    for (version, name) in [(&TLS13, "1.3"), (&TLS12, "1.2")] {
        let server = Engine::plain(self_signed(&site, version, 2100));
        let check = |rest| format!("check {} {rest}", server.address);
        assert_eq!(
            site.json(&check("--ca own.pem --name a.test"))["version"],
            name
        );
        site.fails(&check("--ca own.pem"), 1, "--name");
        site.fails(&check("--ca other.pem --name a.test"), 1, "--ca");
        site.fails(&check("--ca absent.pem"), 3, "absent.pem");
    }
}

#[test]
fn an_expired_certificate_fails() {
    let site = Site::empty();
    let server = Engine::plain(self_signed(&site, &TLS13, 2001));
    let line = format!("check {} --ca own.pem --name a.test", server.address);
    site.fails(&line, 1, "expired at 2001");
    let report: Value = serde_json::from_slice(&site.run(&(line + " --json")).stdout).unwrap();
    assert_eq!(report["ok"], false);
}

#[test]
fn a_server_that_does_not_resume_fails() {
    let site = Site::empty();
    let mut config = self_signed(&site, &TLS12, 2100);
    config.session_storage = std::sync::Arc::new(NoServerSessionStorage {});
    let server = Engine::plain(config);
    site.fails(
        &format!("check {} --ca own.pem --name a.test", server.address),
        1,
        "did not resume",
    );
}

#[test]
fn a_server_that_hangs_up_or_is_silent_fails() {
    let site = Site::empty();
    site.write("ca.pem", Authority::new().pem());
    let rude = Engine::serve(|_| async { Err(io::ErrorKind::Other.into()) });
    site.fails(
        &format!("check {} --ca ca.pem", rude.address),
        1,
        "full handshake failed",
    );
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    site.fails(
        &format!("check {} --ca ca.pem", silent.local_addr().unwrap()),
        1,
        "no answer",
    );
    site.fails("check localhost", 2, "HOST:PORT");
}

/// Writes `own.pem`, which is marked as a CA as `openssl req -x509` marks it.
fn self_signed(site: &Site, version: &'static SupportedProtocolVersion, year: i32) -> ServerConfig {
    let key = KeyPair::generate().unwrap();
    let mut params = CertificateParams::new(["a.test".to_owned()]).unwrap();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.not_after = date_time_ymd(year, 1, 1);
    let certificate = params.self_signed(&key).unwrap();
    site.write("own.pem", certificate.pem());
    let key = PrivatePkcs8KeyDer::from(key.serialize_der());
    ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_protocol_versions(&[version])
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certificate.into()], key.into())
        .unwrap()
}
