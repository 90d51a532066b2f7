//! `lurkt serve`.

use std::{
    io::{Read, Write},
    net::{TcpListener, TcpStream},
};

use rustix::process::Signal;

use crate::support::{Engine, Serving, Site, eventually, text};

#[test]
fn a_signal_ends_it_gracefully() {
    let site = Site::new();
    for signal in [Signal::INT, Signal::TERM] {
        assert!(site.serve("").stop(signal).success());
        assert_eq!(site.json("status")["running"], false);
    }
}

#[test]
fn a_second_server_is_refused() {
    let site = Site::new();
    let _first = site.serve("");
    site.fails("serve --listen 127.0.0.1:0", 6, "another server");
    site.ok("key generate site");
    assert_eq!(site.json("status")["running"], true);
}

#[test]
fn addresses_that_cannot_be_used_are_named() {
    let (site, taken) = (Site::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let taken = taken.local_addr().unwrap().to_string();
    site.fails("serve", 2, "--listen");
    site.fails("serve --listen 7443", 2, "HOST:PORT");
    site.fails(&format!("serve --metrics off --listen {taken}"), 1, &taken);
    site.fails(
        &format!("serve --listen 127.0.0.1:0 --metrics {taken}"),
        1,
        &taken,
    );
}

#[test]
fn two_services_on_one_machine_both_have_metrics() {
    let sites = [Site::new(), Site::new()];
    let start = |site: &Site| Serving::start(&mut site.command("serve --listen 127.0.0.1:0"));
    for server in &sites.each_ref().map(start) {
        let address = server
            .printed("Metrics")
            .unwrap()
            .split('/')
            .nth(2)
            .unwrap();
        assert!(address.starts_with("127.0.0.1:"));
        let (mut socket, mut answer) = (TcpStream::connect(address).unwrap(), String::new());
        socket.write_all(b"GET /health HTTP/1.0\r\n\r\n").unwrap();
        socket.read_to_string(&mut answer).unwrap();
        assert!(answer.contains(" 200 "), "{answer}");
    }
}

#[test]
#[ignore = "needs openssl"]
fn tls12_works_once_the_key_allows_it() {
    let site = Site::certified();
    let server = site.serve("");
    let engine = Engine::start(&site.add_engine("edge", &server));
    let connect = || {
        let mut openssl = site.program("openssl");
        openssl.args([
            "s_client",
            "-tls1_2",
            "-verify_return_error",
            "-CAfile",
            "ca.pem",
        ]);
        openssl
            .args(["-connect", &engine.address.to_string()])
            .output()
            .unwrap()
    };
    assert!(!connect().status.success());
    site.ok("key set site --tls12 true");
    eventually(|| connect().status.success());
    assert!(text(&connect().stdout).contains("New, TLSv1.2, Cipher is ECDHE-ECDSA"));
    site.ok("key set site --tls12 false");
    assert!(!connect().status.success());
}
