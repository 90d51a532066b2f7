//! testssl.sh's default scan of the file server, and the headers that it asks for.

use std::fs;
use std::time::Duration;

use serde_json::Value;
use tokio::time::timeout;

use super::program::program;
use crate::support::{Client, KeyFiles, KeyType, Protocol, Server, file_server};

#[tokio::test]
#[ignore = "needs testssl"]
async fn finds_nothing_beyond_the_test_certificate() {
    let keys = KeyFiles::new(KeyType::P256);
    let mut server = Server::start(file_server().args(keys.flags()).arg("--hsts")).await;
    let report = server.scratch().join("report.json");

    // Without DNS and without `--phone-out` it talks to nothing but the server.
    let mut testssl = program("testssl");
    testssl
        .args(["--nodns", "none", "--warnings", "off", "--color", "0"])
        .arg("--add-ca")
        .arg(keys.authority())
        .arg("--jsonfile")
        .arg(&report)
        .arg(server.printed("URL"));
    let output = tokio::select! {
        output = timeout(Duration::from_secs(900), testssl.output()) => output.expect("it hung"),
        // Reading the log also keeps its pipe from filling up.
        () = server.wait_for_log("panicked") => panic!("the server panicked"),
    };
    let output = output.expect("cannot run testssl");
    let report = fs::read(report).unwrap_or_else(|_| panic!("no report: {output:?}"));
    let findings: Vec<Value> = serde_json::from_slice(&report).unwrap();

    // One from each part of the scan, so that a scan that stopped early does not pass.
    for id in PASSED {
        let passed = |finding: &Value| finding["id"] == id && finding["severity"] == "OK";
        assert!(findings.iter().any(passed), "{id}: {findings:#?}");
    }
    assert_eq!(findings.last().unwrap()["id"], "scanTime");

    let unexpected = findings.iter().filter(|finding| {
        let [id, severity] = ["id", "severity"].map(|key| finding[key].as_str().unwrap());
        !(matches!(severity, "OK" | "INFO") || EXPECTED.contains(&(id, severity)))
    });
    assert_eq!(unexpected.collect::<Vec<_>>(), [] as [&Value; 0]);
}

/// A browser would apply HSTS for `localhost` to every other server on the machine.
#[tokio::test]
async fn hsts_is_sent_only_on_request() {
    for (flag, expected) in [(None, None), (Some("--hsts"), Some("max-age=31536000"))] {
        let server = Server::start(file_server().args(flag)).await;
        for path in ["/", "/missing"] {
            let reply = Client::new(&server, Protocol::Http2).get(path).await;
            let header = |name| reply.headers().get(name).map(|v| v.to_str().unwrap());
            assert_eq!(header("strict-transport-security"), expected);
            assert_eq!(header("x-content-type-options"), Some("nosniff"));
        }
    }
}

const PASSED: [&str; 6] = [
    "TLS1_3",
    "cipherlist_STRONG",
    "PFS",
    "cert_chain_of_trust",
    "HSTS_time",
    "RC4",
];

const EXPECTED: [(&str, &str); 4] = [
    // The test certificate names no CRL or OCSP responder, and is valid for centuries.
    ("cert_revocation", "HIGH"),
    ("cert_validityPeriod", "HIGH"),
    // WARN is for the scanner's own troubles. Debian's OpenSSL has no GOST engine.
    ("engine_problem", "WARN"),
    // This probe can hang up before a TLS 1.3 ticket arrives. The other tests show resumption.
    ("sessionresumption_ticket", "WARN"),
];
