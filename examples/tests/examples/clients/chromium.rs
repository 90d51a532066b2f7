//! Headless Chromium loads a page that makes it connect a second time.

use std::fs;
use std::net::SocketAddr;

use hyper::server::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::service::TowerToHyperService;
use lurkt::{Key, Service};
use rustls::NamedGroup::{self, X25519MLKEM768, secp384r1};
use rustls::crypto::aws_lc_rs;
use tempfile::TempDir;
use tokio::net::TcpListener;
use tower_http::services::ServeDir;

use super::program::{nss_database, program, run};
use super::tap::Tap;
use super::{HELLO, MODES, source};
use crate::support::{KeyFiles, KeyType, Server, file_server};

#[tokio::test]
#[ignore = "needs chromium and certutil"]
async fn loads_a_page_over_http2_and_resumes() {
    let (keys, site) = (KeyFiles::new(KeyType::P256), site());
    for mode in MODES {
        println!("{mode}");
        let mut command = file_server();
        command.args(keys.flags()).args(["--mode", mode]);
        let server = Server::start(command.arg("--root").arg(site.path())).await;
        browse(server.address(), &keys, false, X25519MLKEM768).await;
    }
}

/// Chromium always sends the share that the file server likes best, so this server has only P-384.
#[tokio::test]
#[ignore = "needs chromium and certutil"]
async fn retries_its_hello_for_a_server_with_one_group() {
    let (keys, site) = (KeyFiles::new(KeyType::P256), site());
    let mut base = aws_lc_rs::default_provider();
    base.kx_groups = vec![aws_lc_rs::kx_group::SECP384R1];
    let service = Service::builder().key(Key::files(keys.cert(), keys.key()));
    let service = service.start().unwrap().with_base_provider(&base).unwrap();
    let mut config = service
        .config_builder()
        .with_no_client_auth()
        .with_cert_resolver(service.resolver());
    config.alpn_protocols = vec![b"h2".to_vec()];
    let acceptor = service.acceptor(config).unwrap();

    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let files = TowerToHyperService::new(ServeDir::new(site.path()));
    tokio::spawn(async move {
        while let Ok((tcp, _)) = listener.accept().await {
            let (acceptor, files) = (acceptor.clone(), files.clone());
            tokio::spawn(async move {
                let stream = TokioIo::new(acceptor.accept(tcp).await?);
                let http2 = http2::Builder::new(TokioExecutor::new());
                anyhow::Ok(http2.serve_connection(stream, files).await?)
            });
        }
    });
    browse(address, &keys, true, secp384r1).await;
}

async fn browse(server: SocketAddr, keys: &KeyFiles, retried: bool, group: NamedGroup) {
    let tap = Tap::start(server).await;
    let home = TempDir::new().unwrap();
    nss_database(&home.path().join(".pki/nssdb"), keys).await;

    let mut chromium = program("chromium");
    chromium
        .env("HOME", home.path())
        .args(FLAGS)
        // Chromium does not start its sandbox for root.
        .args(
            rustix::process::geteuid()
                .is_root()
                .then_some("--no-sandbox"),
        )
        .arg(format!("--user-data-dir={}/profile", home.path().display()))
        .args(["--dump-dom", &format!("https://{}/", tap.address())]);
    let page = run(&mut chromium, "").await;
    assert!(page.contains(&format!("<body>h2: {HELLO}")), "{page}");

    // A browser may open more connections than it uses.
    let seen = tap.handshakes();
    assert!(!seen[0].resumed && seen[seen.len() - 1].resumed, "{seen:?}");
    for handshake in seen {
        assert_eq!((handshake.retried, handshake.group), (retried, group));
    }
}

fn site() -> TempDir {
    let site = TempDir::new().unwrap();
    fs::copy(source("page.html"), site.path().join("index.html")).unwrap();
    fs::write(site.path().join("hello.txt"), HELLO).unwrap();
    site
}

/// Among other things, these keep it from reaching any host but ours.
const FLAGS: [&str; 9] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];
