//! Full, retried and resumed handshakes from other people's TLS libraries, in every mode.
//!
//! Each client verifies the certificate and fetches a file. What kind of handshake it made is read
//! from the wire. `.ci/install` installs the programs.

mod chromium;
mod program;
mod tap;
mod testssl;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{env, fs};

use rustls::NamedGroup::{self, X25519, X25519MLKEM768, secp256r1};
use tempfile::TempDir;

use self::program::{nss_database, program, run};
use self::tap::{Handshake, Tap};
use crate::support::{KeyFiles, KeyType, Server, file_server};

#[tokio::test]
#[ignore = "needs openssl 3.0"]
async fn openssl_3_0() {
    // P-521 is not among the server's groups, and a client sends a share for its first only.
    openssl(
        "openssl".as_ref(),
        "3.0",
        "P-521:P-256",
        [X25519, secp256r1],
    )
    .await;
}

#[tokio::test]
#[ignore = "needs openssl 3.6, with its path in LURKT_OPENSSL_3_6"]
async fn openssl_3_6() {
    let path = env::var_os("LURKT_OPENSSL_3_6").expect("LURKT_OPENSSL_3_6 is not set");
    // The server asks for the hybrid even though it could use the share that it was sent.
    openssl(&path, "3.6", "X25519:X25519MLKEM768", [X25519MLKEM768; 2]).await;
}

#[tokio::test]
#[ignore = "needs gnutls-cli"]
async fn gnutls() {
    check([secp256r1; 2], async |visit| {
        let mut gnutls = program("gnutls-cli");
        if visit.retry {
            gnutls.arg("--priority=NORMAL:-GROUP-ALL:+GROUP-SECP521R1:+GROUP-SECP256R1");
        }
        gnutls
            .args(["--resume", "--waitresumption", "--x509cafile"])
            .arg(visit.keys.authority())
            .args(["--port", &visit.port, "127.0.0.1"]);
        // Its first connection only waits for a ticket.
        assert_fetched(&run(&mut gnutls, REQUEST).await, 1);
    })
    .await;
}

#[tokio::test]
#[ignore = "needs NSS's tstclnt and certutil"]
async fn nss() {
    check([X25519, secp256r1], async |visit| {
        let database = nss_database(visit.scratch.path(), visit.keys).await;
        let request = visit.write("request", REQUEST);
        let mut tstclnt = program("tstclnt");
        if visit.retry {
            tstclnt.args(["-I", "P521,P256"]);
        }
        tstclnt
            .args(["-h", "127.0.0.1", "-p", &visit.port, "-d", &database])
            .args(["-V", "tls1.2:tls1.3", "-L", "2", "-A"])
            .arg(request);
        assert_fetched(&run(&mut tstclnt, "").await, 2);
    })
    .await;
}

#[tokio::test]
#[ignore = "needs curl"]
async fn curl() {
    check([X25519, secp256r1], async |visit| {
        let url = format!("https://127.0.0.1:{}/hello.txt", visit.port);
        let mut curl = program("curl");
        curl.args(["--disable", "--http1.1", "--header", "Connection: close"]);
        if visit.retry {
            curl.args(["--curves", "P-521:P-256"]);
        }
        curl.arg("--cacert")
            .arg(visit.keys.authority())
            .args([&url, &url]);
        assert_fetched(&run(&mut curl, "").await, 2);
    })
    .await;
}

#[tokio::test]
#[ignore = "needs go 1.26 or later"]
async fn go() {
    let built = TempDir::new().unwrap();
    let client = built.path().join("client");
    let mut go = program("go");
    go.envs([("GOTOOLCHAIN", "local"), ("CGO_ENABLED", "0")])
        .args(["build", "-o"])
        .args([&client, &source("client.go")]);
    run(&mut go, "").await;

    check([X25519MLKEM768, X25519], async |visit| {
        let mut go = program(&client);
        go.args(visit.retry.then_some("-retry"))
            .arg(&visit.port)
            .arg(visit.keys.authority());
        assert_fetched(&run(&mut go, "").await, 2);
    })
    .await;
}

#[tokio::test]
#[ignore = "needs java and javac"]
async fn java() {
    let built = TempDir::new().unwrap();
    let mut javac = program("javac");
    javac.arg("-d").arg(built.path()).arg(source("Client.java"));
    run(&mut javac, "").await;

    check([X25519, secp256r1], async |visit| {
        let mut java = program("java");
        if visit.retry {
            java.arg("-Djdk.tls.namedGroups=secp521r1,secp256r1");
        }
        java.arg("-cp")
            .arg(built.path())
            .args(["Client", &visit.port])
            .arg(visit.keys.authority());
        assert_fetched(&run(&mut java, "").await, 2);
    })
    .await;
}

#[tokio::test]
#[ignore = "needs python3"]
async fn python() {
    check([X25519, secp256r1], async |visit| {
        let mut python = program("python3");
        if visit.retry {
            // The `ssl` module can name only one group.
            python.env("OPENSSL_CONF", source("retry.cnf"));
        }
        python
            .arg(source("client.py"))
            .arg(&visit.port)
            .arg(visit.keys.authority());
        assert_fetched(&run(&mut python, "").await, 2);
    })
    .await;
}

async fn openssl(path: &OsStr, version: &str, retry_groups: &str, groups: [NamedGroup; 2]) {
    let found = run(program(path).arg("version"), "").await;
    assert!(found.starts_with(&format!("OpenSSL {version}.")), "{found}");

    check(groups, async |visit| {
        for session in ["-sess_out", "-sess_in"] {
            let mut openssl = program(path);
            openssl
                .args(["s_client", "-quiet", "-verify_return_error"])
                .args(["-verify_ip", "127.0.0.1", "-CAfile"])
                .arg(visit.keys.authority())
                .args(["-connect", &format!("127.0.0.1:{}", visit.port), session])
                .arg(visit.scratch.path().join("session"));
            if visit.retry {
                openssl.args(["-groups", retry_groups]);
            }
            assert_fetched(&run(&mut openssl, REQUEST).await, 1);
        }
    })
    .await;
}

/// What a client needs in order to connect twice, the second time with a ticket.
struct Visit<'a> {
    port: String,
    keys: &'a KeyFiles,
    /// Send key shares that the server will not take, instead of the client's usual ones.
    retry: bool,
    scratch: TempDir,
}

impl Visit<'_> {
    fn write(&self, name: &str, contents: &str) -> PathBuf {
        let path = self.scratch.path().join(name);
        fs::write(&path, contents).unwrap();
        path
    }
}

/// `groups` are those that the handshakes must end on, without a retry and with one.
async fn check(groups: [NamedGroup; 2], client: impl AsyncFn(&Visit<'_>)) {
    let keys = KeyFiles::new(KeyType::P256);
    for mode in MODES {
        let server = Server::start(file_server().args(keys.flags()).args(["--mode", mode])).await;
        for (retry, group) in [false, true].into_iter().zip(groups) {
            println!("{mode}, retry: {retry}");
            let tap = Tap::start(server.address()).await;
            let visit = Visit {
                port: tap.address().port().to_string(),
                keys: &keys,
                retry,
                scratch: TempDir::new().unwrap(),
            };
            client(&visit).await;

            let expected = [false, true].map(|resumed| Handshake {
                retried: retry,
                resumed,
                group,
            });
            assert_eq!(tap.handshakes(), expected);
        }
    }
}

fn assert_fetched(printed: &str, times: usize) {
    assert_eq!(printed.matches(HELLO).count(), times, "{printed}");
}

fn source(name: &str) -> PathBuf {
    let programs = "tests/examples/clients/programs";
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join(programs)
        .join(name)
}

const MODES: [&str; 3] = ["active", "passive", "keyless"];
const REQUEST: &str = "GET /hello.txt HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\n\r\n";
const HELLO: &str = include_str!("../../../file_server/demo/hello.txt");
