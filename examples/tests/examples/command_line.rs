//! The file server's flags, banner and errors.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use tokio::process::Command;

use crate::support::{
    Client, KeyFiles, KeyType, Protocol, Server, eventually, example, file_server,
};

#[tokio::test]
async fn serves_the_demo_on_every_host_in_every_mode() {
    for (host, protection) in [("isolated", "process"), ("in-process", "nothing")] {
        for mode in ["active", "passive", "keyless"] {
            let server = Server::start(file_server().args(["--host", host, "--mode", mode])).await;
            assert_serves_demo(&server).await;
            let printed = server.printed("Key protection");
            assert!(printed.contains(protection), "{printed}");
            assert_eq!(printed.contains("nothing"), host == "in-process");
            assert!(printed.contains(mode), "{printed}");
        }
    }
}

#[tokio::test]
async fn attests_its_own_service_to_clients_that_ask() {
    let root = format!("test:{}", "aa".repeat(32));
    let server = Server::start(file_server().args(["--attest", &root])).await;
    assert_serves_demo(&server).await;
    for protocol in Protocol::ALL {
        let verified = Client::new(&server, protocol).verify(&root).await;
        assert_eq!(verified.claims().measured().measurement, [0xaa; 32]);
    }
}

#[tokio::test]
async fn says_that_nothing_protects_a_local_key() {
    let server = Server::start(file_server().arg("--local-key")).await;
    assert_serves_demo(&server).await;
    assert!(server.printed("Key protection").starts_with("nothing"));
}

#[tokio::test]
async fn saves_only_the_certificate_and_only_for_this_user() {
    let server = Server::start(&mut file_server()).await;
    let files: Vec<_> = fs::read_dir(server.scratch()).unwrap().flatten().collect();
    let [file] = files.as_slice() else {
        panic!("expected one file: {files:?}");
    };
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let saved = pem::parse_many(fs::read(file.path()).unwrap()).unwrap();
    let stream = Client::new(&server, Protocol::Http1).connect().await;
    let served = &stream.get_ref().1.peer_certificates().unwrap()[0];
    assert_eq!(saved, [pem::Pem::new("CERTIFICATE", served.to_vec())]);
}

#[tokio::test]
async fn refuses_bad_flags() {
    let cases: [(&[_], _); _] = [
        (&["--cert", "cert.pem"], "--key"),
        (&["--key", "key.pem"], "--cert"),
        (&["--mode", "lazy"], "lazy"),
        (&["--host", "moon"], "in-process"),
        (&["--local-key", "--mode", "active"], "--mode"),
        (&["--local-key", "--host", "isolated"], "--host"),
        (&["--local-key", "--tls12"], "--tls12"),
        (&["--service", "edge.toml", "--tls12"], "--tls12"),
        (&["--service", "edge.toml", "--mode", "keyless"], "--mode"),
    ];
    for (flags, mention) in cases {
        assert_fails(file_server().args(flags), 2, mention).await;
    }
    let no_address = ["--listen", "8443"];
    assert_fails(example("file_server").args(no_address), 2, "--listen").await;
}

#[tokio::test]
async fn names_a_credential_that_it_cannot_use() {
    for file in ["absent.toml", "Cargo.toml"] {
        assert_fails(file_server().args(["--service", file]), 1, file).await;
    }
}

#[tokio::test]
async fn explains_a_port_in_use() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    let message = format!("cannot listen on {address}: Address already in use");
    let mut command = example("file_server");
    assert_fails(command.args(["--listen", &address]), 1, &message).await;
}

#[tokio::test]
async fn explains_a_root_that_is_no_folder() {
    for (root, reason) in [
        ("absent", "No such file"),
        ("Cargo.toml", "Not a directory"),
    ] {
        let message = format!("cannot serve {root}: {reason}");
        assert_fails(file_server().args(["--root", root]), 1, &message).await;
    }
}

#[tokio::test]
async fn names_a_key_file_that_it_cannot_use() {
    let ours = KeyFiles::new(KeyType::P256);
    let theirs = KeyFiles::new(KeyType::P256);
    for key in [theirs.key(), "absent.pem".into()] {
        for holder in ["--host=isolated", "--local-key"] {
            let mut command = file_server();
            command.arg(holder).arg("--cert").arg(ours.cert());
            assert_fails(command.arg("--key").arg(&key), 1, key.to_str().unwrap()).await;
        }
    }
}

async fn assert_serves_demo(server: &Server) {
    let reply = Client::new(server, Protocol::Http2).get("/").await;
    assert_eq!(
        reply.body(),
        include_str!("../../file_server/demo/index.html")
    );
}

async fn assert_fails(command: &mut Command, code: i32, mention: &str) {
    let output = command.kill_on_drop(true).output();
    let output = eventually(output).await.unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(code), "{message}");
    assert!(message.starts_with("error: "), "{message}");
    assert!(message.contains(mention), "{message}");
    assert!(output.stdout.is_empty());
}
