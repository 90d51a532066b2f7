//! One Service's life, from `init` to a revocation.

#![cfg(target_os = "linux")]

use std::{fs, path::Path, sync::Arc, time::Duration};

use lurkt::{
    Acceptor, KeyKind, Mode, Protection, Service,
    link::{Connector, Credential, Identity, PrivateHalf, Session},
};
use lurkt_proto::{
    Request,
    admin::{Admin, KeySource},
    link::{Grant, Role},
};
use lurkt_server::{Error, Meta, Options, Protect, Server};
use lurkt_testkit::{Authority, client_provider};
use rustix::process::{Pid, Signal, kill_process};
use rustls::HandshakeKind;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use tokio_rustls::TlsConnector;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn an_engine_is_served_across_a_restart_and_a_crash_until_it_is_revoked() {
    let temporary = tempfile::tempdir().unwrap();
    // Too long for a socket address.
    let dir = temporary.path().join("state-".repeat(20));
    let (operator, engine) = (Identity::generate().unwrap(), Identity::generate().unwrap());
    let key = lurkt_server::init(&dir, &Protect::Nothing, operator.public()).unwrap();
    let options = Options {
        listen: vec![
            "127.0.0.1:0".parse().unwrap(),
            lurkt::link::Address::Unix(temporary.path().join("link")),
        ],
        metrics: Some("127.0.0.1:0".parse().unwrap()),
        ..Options::default()
    };
    let server = Server::start(&dir, options.clone()).await.unwrap();
    assert!(matches!(
        Server::start(&dir, options.clone()).await,
        Err(Error::Locked(_))
    ));

    let site = Authority::shared().issue(KeyKind::P256, &["example.com"]);
    let add_key = Admin::AddKey {
        name: "www",
        mode: Mode::Active,
        tls12: false,
        source: KeySource::Pkcs8(&site.pkcs8),
        chain: site.chain.iter().map(|der| der.to_vec()).collect(),
    };
    let add_engine = Admin::AddMember {
        name: "edge",
        key: engine.public(),
        role: Role::Engine(Grant {
            keys: None,
            rate: None,
        }),
    };
    administer(&dir, &operator, add_key).await;
    administer(&dir, &operator, add_engine).await;

    let credential = temporary.path().join("edge.toml");
    let text = Credential::text(server.addresses(), key, PrivateHalf::Inline(&engine));
    fs::write(&credential, text.unwrap()).unwrap();
    let service = tokio::task::spawn_blocking(|| Service::remote(credential));
    let service = service.await.unwrap().unwrap();
    let config = service.config_builder().with_no_client_auth();
    let acceptor = service
        .acceptor(config.with_cert_resolver(service.resolver()))
        .unwrap();
    let client = Authority::shared().client(client_provider());
    let client = TlsConnector::from(Arc::new(client.with_no_client_auth()));
    assert_eq!(
        handshake(&acceptor, &client).await,
        Some(HandshakeKind::Full)
    );
    assert_eq!(
        handshake(&acceptor, &client).await,
        Some(HandshakeKind::Resumed)
    );

    let metrics = get(&server, "/metrics").await;
    for series in [
        r#"lurkt_handshakes_total{tenant="default",key="www",engine="edge",outcome="full"} 1"#,
        r#"lurkt_handshakes_total{tenant="default",key="www",engine="edge",outcome="resumed"} 1"#,
        r#"lurkt_certificate_expiry_timestamp_seconds{tenant="default",key="www"} "#,
        "lurkt_handshake_duration_seconds_count 2",
    ] {
        assert!(metrics.contains(series), "{series} is not in {metrics}");
    }

    let listen = server.addresses().to_vec();
    server.shutdown().await;
    let server = Server::start(&dir, Options { listen, ..options })
        .await
        .unwrap();
    assert_eq!(
        handshake(&acceptor, &client).await,
        Some(HandshakeKind::Full)
    );

    // While the records are away, the state cannot be loaded again.
    fs::rename(dir.join("records"), dir.join("away")).unwrap();
    let Protection::Process(child) = server.protection() else {
        panic!("the default host is a child process");
    };
    kill_process(Pid::from_raw(child as i32).unwrap(), Signal::KILL).unwrap();
    await_health(&server, "503").await;
    fs::rename(dir.join("away"), dir.join("records")).unwrap();
    await_health(&server, "200").await;
    assert!(handshake(&acceptor, &client).await.is_some());

    let revoke = Admin::Revoke {
        tenant: None,
        name: "edge",
    };
    administer(&dir, &operator, revoke).await;
    let audit = fs::read_to_string(dir.join("audit.log")).unwrap();
    for action in ["key.import", "engine.add", "revoke"] {
        assert!(
            audit.contains(&format!(r#""action":"{action}""#)),
            "{audit}"
        );
    }
    assert_eq!(handshake(&acceptor, &client).await, None);
    server.shutdown().await;
    let audit = fs::read_to_string(dir.join("audit.log")).unwrap();
    assert!(audit.contains(r#""outcome":"unauthorised""#), "{audit}");
}

async fn administer(dir: &Path, operator: &Identity, request: Admin<'_>) {
    let connector = Connector::new(Meta::read(dir).unwrap().service, operator);
    let socket = lurkt_server::connect_admin(dir).await.unwrap();
    let mut session = Session::over(connector.over(socket).await.unwrap());
    session.call(&Request::Admin(request)).await.unwrap();
}

async fn handshake(acceptor: &Acceptor, client: &TlsConnector) -> Option<HandshakeKind> {
    let (near, far) = tokio::io::duplex(64 * 1024);
    let serve = async { acceptor.accept(far).await.ok()?.shutdown().await.ok() };
    let connect = async {
        let mut stream = client
            .connect("example.com".try_into().ok()?, near)
            .await
            .ok()?;
        stream.read_to_end(&mut Vec::new()).await.ok()?;
        stream.get_ref().1.handshake_kind()
    };
    tokio::join!(serve, connect).1
}

async fn get(server: &Server, path: &str) -> String {
    let mut stream = TcpStream::connect(server.metrics_address().unwrap())
        .await
        .unwrap();
    let request = format!("GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n");
    stream.write_all(request.as_bytes()).await.unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).await.unwrap();
    response
}

async fn await_health(server: &Server, status: &str) {
    for _ in 0..1000 {
        if get(server, "/health")
            .await
            .starts_with(&format!("HTTP/1.1 {status}"))
        {
            return;
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    panic!("/health never answered {status}");
}
