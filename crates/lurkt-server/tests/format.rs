//! States of format 1 must keep opening. Never write the folders in `format-1/` again.
//!
//! Their keys are public and protect nothing.

#![cfg(target_os = "linux")]

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use lurkt::{
    KeyKind, Mode, Refusal,
    link::{Connector, Identity, Session},
};
use lurkt_proto::{
    Request,
    admin::Admin,
    link::{Grant, Role},
};
use lurkt_server::{Error, Meta, Options, Protect, Server};
use tempfile::TempDir;

#[tokio::test]
async fn every_kind_of_record_reads_as_it_was_written() {
    let dir = copy("plain");
    let server = Server::start(&dir, Options::default()).await.unwrap();
    let mut operator = session(&dir, OPERATOR).await;

    let [key] = operator.keys().await.unwrap().try_into().unwrap();
    assert_eq!(
        (&*key.name, key.kind, key.mode),
        ("www", KeyKind::P256, Mode::Active)
    );
    assert_eq!((key.tls12, key.chain.len()), (true, 1));
    let body = b"\x30\x03\x02\x01\x00";
    let sign = Request::Admin(Admin::SignX509 { name: "www", body });
    operator.call(&sign).await.unwrap();

    let members = operator.members(None).await.unwrap();
    let names: Vec<_> = members
        .iter()
        .map(|member| (&*member.name, member.revoked))
        .collect();
    assert_eq!(names, [("edge", false), ("old", true), ("operator", false)]);
    let grant = Grant {
        keys: Some(vec!["www".into()]),
        rate: 100.try_into().ok(),
    };
    assert_eq!(members[0].role, Role::Engine(grant));
    assert_eq!(
        operator.members(Some("other")).await.unwrap()[0].role,
        Role::Admin
    );

    assert_eq!(session(&dir, ENGINE).await.keys().await.unwrap(), [key]);
    assert_eq!(
        session(&dir, REVOKED).await.keys().await,
        Err(Refusal::Unauthorised.into())
    );
    operator
        .call(&Request::Admin(Admin::RemoveKey { name: "www" }))
        .await
        .unwrap();
    server.shutdown().await;
    Server::start(&dir, Options::default())
        .await
        .unwrap()
        .shutdown()
        .await;
}

#[tokio::test]
async fn a_sealed_state_opens_with_its_passphrase_and_no_other() {
    let dir = copy("passphrase");
    let options = |passphrase: &str| Options {
        protect: Protect::Passphrase(passphrase.as_bytes().to_vec().into()),
        ..Options::default()
    };
    assert!(matches!(
        Server::start(&dir, options("wrong")).await,
        Err(Error::WrongPassphrase)
    ));
    assert!(matches!(
        Server::start(&dir, Options::default()).await,
        Err(Error::WrongSealing { .. })
    ));
    let server = Server::start(&dir, options("format one")).await.unwrap();
    assert_eq!(
        session(&dir, OPERATOR)
            .await
            .members(None)
            .await
            .unwrap()
            .len(),
        1
    );
    server.shutdown().await;
}

fn copy(name: &str) -> TempDir {
    let from = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/format-1")
        .join(name);
    let to = tempfile::tempdir().unwrap();
    fs::set_permissions(&to, Permissions::from_mode(0o700)).unwrap();
    fs::create_dir(to.path().join("records")).unwrap();
    let records = fs::read_dir(from.join("records")).unwrap();
    let records = records.map(|file| Path::new("records").join(file.unwrap().file_name()));
    for file in records.chain(["state.toml".into(), "root".into()]) {
        fs::copy(from.join(&file), to.path().join(&file)).unwrap();
    }
    assert_eq!(Meta::read(&to).unwrap().version, 1);
    to
}

async fn session(dir: &TempDir, seed: &str) -> Session {
    let identity: Identity = seed.repeat(32).parse().unwrap();
    let connector = Connector::new(Meta::read(dir).unwrap().service, &identity);
    let socket = lurkt_server::connect_admin(dir).await.unwrap();
    Session::over(connector.over(socket).await.unwrap())
}

// Each member's private key is one byte, 32 times.
const OPERATOR: &str = "01";
const ENGINE: &str = "02";
const REVOKED: &str = "03";
