//! Other people's clients against the file server. Each verifies the certificate.

use std::env;
use std::process::Stdio;

use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::support::{KeyFiles, KeyType, Server, eventually, file_server};

#[tokio::test]
#[ignore = "needs curl, openssl and gnutls-cli"]
async fn outside_clients_fetch_and_resume_with_every_key_type() {
    for key_type in KeyType::ALL {
        println!("{key_type:?}");
        let keys = KeyFiles::new(key_type);
        let server = Server::start(file_server().args(keys.flags())).await;
        curl_fetches(&server, &keys).await;
        openssl_fetches_and_resumes(&server, &keys).await;
        gnutls_fetches_and_resumes(&server, &keys).await;
    }
}

#[tokio::test]
#[ignore = "needs curl, openssl and gnutls-cli"]
async fn the_printed_curl_line_works_with_a_generated_key() {
    run_printed_line(&mut file_server()).await;
    run_printed_line(file_server().arg("--local-key")).await;
}

#[tokio::test]
#[ignore = "needs curl, openssl and gnutls-cli"]
async fn the_printed_curl_line_works_whatever_the_certificate_names() {
    let cases: [&[_]; _] = [
        &["127.0.0.1"],
        &["site.test"],
        &["*.site.test"],
        &["::1"],
        &[],
    ];
    for names in cases {
        let keys = KeyFiles::for_names(KeyType::P256, names);
        run_printed_line(file_server().args(keys.flags())).await;
    }
}

async fn curl_fetches(server: &Server, keys: &KeyFiles) {
    for (flag, version) in [("--http1.1", "1.1"), ("--http2", "2")] {
        let mut curl = Command::new("curl");
        curl.args([flag, "--write-out", "%{http_version}", "--cacert"])
            .arg(keys.authority())
            .arg(format!("{}hello.txt", server.printed("URL")));
        assert_prints(&mut curl, "", &[&format!("{HELLO}{version}")]).await;
    }
}

async fn openssl_fetches_and_resumes(server: &Server, keys: &KeyFiles) {
    let session = server.scratch().join("session");
    for (flag, outcome) in [
        ("-sess_out", "New, TLSv1.3"),
        ("-sess_in", "Reused, TLSv1.3"),
    ] {
        let mut openssl = Command::new("openssl");
        openssl
            .args(["s_client", "-ign_eof", "-verify_return_error"])
            .args(["-verify_ip", "127.0.0.1", "-CAfile"])
            .arg(keys.authority())
            .args(["-connect", &server.address().to_string(), flag])
            .arg(&session);
        assert_prints(&mut openssl, REQUEST, &[outcome, HELLO]).await;
    }
}

async fn gnutls_fetches_and_resumes(server: &Server, keys: &KeyFiles) {
    let full: (&[_], _) = (&[], "The certificate is trusted");
    let resumed: (&[_], _) = (
        &["--resume", "--waitresumption"],
        "This is a resumed session",
    );
    for (flags, outcome) in [full, resumed] {
        let mut gnutls = Command::new("gnutls-cli");
        gnutls
            .args(flags)
            .arg("--x509cafile")
            .arg(keys.authority())
            .args(["--port", &server.address().port().to_string(), "127.0.0.1"]);
        assert_prints(&mut gnutls, REQUEST, &[outcome, HELLO]).await;
    }
}

async fn run_printed_line(file_server: &mut Command) {
    let server = Server::start(file_server).await;
    let line = server.printed("Try");
    assert!(line.starts_with("curl --cacert "), "{line}");
    assert_prints(Command::new("sh").args(["-c", line]), "", &["It works"]).await;
}

/// Runs a client, without the user's proxy settings, and checks that it succeeds.
async fn assert_prints(command: &mut Command, input: &str, expected: &[&str]) {
    let mut child = command
        .env_clear()
        .envs(env::var_os("PATH").map(|path| ("PATH", path)))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    // Kept open, so that it is the server that ends the connection.
    let mut stdin = child.stdin.take().unwrap();
    stdin.write_all(input.as_bytes()).await.unwrap();

    let output = eventually(child.wait_with_output()).await.unwrap();
    let printed = [output.stdout, output.stderr].concat();
    let printed = String::from_utf8_lossy(&printed);
    assert!(output.status.success(), "{command:?} failed:\n{printed}");
    for text in expected {
        assert!(
            printed.contains(text),
            "no {text:?} from {command:?}:\n{printed}"
        );
    }
}

const REQUEST: &str = "GET /hello.txt HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\n\r\n";
const HELLO: &str = include_str!("../../file_server/demo/hello.txt");
