//! The file server as an Engine of a remote Service.

use std::fs;

use lurkt::attest::RootName;
use lurkt::link::{Credential, Identity, PrivateHalf, Session};
use lurkt_proto::admin::{Admin, KeySource};
use lurkt_proto::link::{Grant, Role};
use lurkt_proto::{Mode, Request};
use lurkt_server::{Options, Protect};
use tempfile::TempDir;

use crate::support::{Client, Protocol, Server, eventually, file_server};

#[tokio::test]
async fn starts_without_keys_and_serves_until_it_is_revoked() {
    serve_until_revoked(false).await;
}

#[tokio::test]
async fn exchanges_evidence_with_its_service() {
    serve_until_revoked(true).await;
}

async fn serve_until_revoked(attested: bool) {
    let [service_root, engine_root] = ["aa", "ee"].map(|byte| format!("test:{}", byte.repeat(32)));
    let state = TempDir::new().unwrap();
    let [operator, engine] = [(); 2].map(|()| Identity::generate().unwrap());
    let service = lurkt_server::init(&state, &Protect::Nothing, operator.public()).unwrap();
    let options = Options {
        listen: vec!["127.0.0.1:0".parse().unwrap()],
        attest: attested.then(|| service_root.parse::<RootName>().unwrap().root()),
        ..Options::default()
    };
    let host = lurkt_server::Server::start(&state, options).await.unwrap();
    let credential = Credential {
        addresses: host.addresses().to_vec(),
        service,
        identity: operator,
    };
    let mut session = Session::open(&credential).await.unwrap();
    let mut administer = async |request| session.call(&Request::Admin(request)).await.unwrap();

    let (name, role) = (
        "edge",
        Role::Engine(Grant {
            keys: None,
            rate: None,
        }),
    );
    administer(Admin::AddMember {
        name,
        key: engine.public(),
        role,
    })
    .await;
    let file = state.path().join("edge.toml");
    let text = Credential::text(host.addresses(), service, PrivateHalf::Inline(&engine));
    fs::write(&file, text.unwrap()).unwrap();
    let mut command = file_server();
    command.arg("--service").arg(&file);
    if attested {
        let policy = Some(engine_root.parse().unwrap());
        administer(Admin::SetPolicy { name, policy }).await;
        command.args(["--attest", &engine_root, "--expect", &service_root]);

        let mut wrong = file_server();
        wrong.arg("--service").arg(&file);
        wrong.args(["--attest", &engine_root, "--expect", &engine_root]);
        let output = eventually(wrong.kill_on_drop(true).output()).await.unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(message.contains("the measurement differs"), "{message}");
    }
    let server = Server::start(&mut command).await;
    assert!(server.printed("Key protection").contains("remote"));

    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    administer(Admin::AddKey {
        name: "site",
        mode: Mode::Active,
        tls12: false,
        source: KeySource::Pkcs8(made.signing_key.serialized_der()),
        chain: vec![made.cert.der().to_vec()],
    })
    .await;
    let client = Client::new(&server, Protocol::Http2);
    eventually(async {
        while client.try_connect().await.is_err() {
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        }
    })
    .await;
    assert_eq!(client.get("/").await.status(), 200);

    administer(Admin::Revoke { tenant: None, name }).await;
    assert!(client.try_connect().await.is_err());
    host.shutdown().await;
}
