//! How the file server deals with stalled clients, exhaustion and signals.

use std::fs;
use std::io::ErrorKind;

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::{Method, Response};
use rustix::process::Signal;
use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::process::Command;

use crate::support::{Client, Protocol, Server, eventually, file_server, pattern};

#[tokio::test]
async fn a_signal_lets_a_download_finish() {
    for signal in [Signal::INT, Signal::TERM] {
        let (mut server, download, _root) = start_download().await;
        server.signal(signal);
        server.wait_for_log("Shutting down").await;

        let body = eventually(download.collect()).await.unwrap();
        assert!(body.to_bytes() == pattern(DOWNLOAD_LEN));
        assert!(server.wait().await.success());
        let left_behind = fs::read_dir(server.scratch()).unwrap();
        assert_eq!(left_behind.count(), 0);
    }
}

#[tokio::test]
async fn a_stalled_download_does_not_prevent_shutdown() {
    let (mut server, download, _root) = start_download().await;
    server.signal(Signal::TERM);
    server.wait_for_log("still open").await;
    assert!(server.wait().await.success());
    assert!(eventually(download.collect()).await.is_err());
}

#[tokio::test]
async fn stalled_clients_are_dropped() {
    let server = Server::start(&mut file_server()).await;
    let baseline = Server::start(file_server().arg("--local-key")).await;

    let no_hello = TcpStream::connect(server.address()).await.unwrap();
    let no_hello_to_baseline = TcpStream::connect(baseline.address()).await.unwrap();
    let no_preface = Client::new(&server, Protocol::Http2).connect().await;
    let mut half_a_request = Client::new(&server, Protocol::Http1).connect().await;
    let request_line = b"GET / HTTP/1.1\r\n";
    half_a_request.write_all(request_line).await.unwrap();

    assert_closed(no_hello).await;
    assert_closed(no_hello_to_baseline).await;
    assert_closed(no_preface).await;
    assert_closed(half_a_request).await;
}

#[tokio::test]
async fn recovers_from_running_out_of_descriptors() {
    let unlimited = file_server().into_std();
    let mut limited = Command::new("sh");
    limited
        .args(["-c", r#"ulimit -n 64 && exec "$@""#, "sh"])
        .arg(unlimited.get_program())
        .args(unlimited.get_args());
    let mut server = Server::start(&mut limited).await;

    let mut crowd = Vec::new();
    for _ in 0..64 {
        crowd.push(TcpStream::connect(server.address()).await.unwrap());
    }
    server.wait_for_log("cannot accept a connection").await;
    for mut tcp in crowd {
        tcp.shutdown().await.unwrap();
        assert_closed(tcp).await;
    }

    let reply = Client::new(&server, Protocol::Http1).get("/").await;
    assert_eq!(reply.status(), 200);
}

/// Starts a download that cannot finish until its body is read.
async fn start_download() -> (Server, Response<Incoming>, TempDir) {
    let root = TempDir::new().unwrap();
    fs::write(root.path().join("large"), pattern(DOWNLOAD_LEN)).unwrap();
    let server = Server::start(file_server().arg("--root").arg(root.path())).await;
    let client = Client::new(&server, Protocol::Http2);
    let download = client.send(Method::GET, "/large", &[]).await;
    (server, download, root)
}

async fn assert_closed(mut stream: impl AsyncRead + Unpin) {
    if let Err(error) = eventually(stream.read_to_end(&mut Vec::new())).await {
        let closed = [ErrorKind::UnexpectedEof, ErrorKind::ConnectionReset];
        assert!(closed.contains(&error.kind()), "{error}");
    }
}

const DOWNLOAD_LEN: usize = 1_000_000;
