//! No acknowledged change is lost, whether the server is killed or the disk fills up.

use std::{
    fs::{self, File},
    io,
    path::PathBuf,
    process::Command,
    thread,
    time::Duration,
};

use lurkt::link::{Credential, Identity, Session};
use lurkt_proto::{
    CallError, KeyKind, Mode, Request,
    admin::{Admin, KeySource},
    link::{Grant, Role},
};
use rustix::process::Signal;
use serde_json::json;

use crate::support::{Engine, Site};

/// The writes go straight over a link, so that the server is nearly always in the middle of one.
#[tokio::test]
async fn two_hundred_kills_lose_no_acknowledged_change() {
    let site = Site::new();
    let credential = Credential::load(site.path("state/operator.toml")).unwrap();
    // How many of the endless series of changes are known to be made.
    let mut made = 0;
    for kills in 0..=200 {
        let server = site.serve("");
        let mut session = Session::open(&credential).await.unwrap();
        let found = observe(&mut session).await;
        if found != expected(made) {
            // The change that was under way may have been made, too.
            made += 1;
            assert_eq!(found, expected(made), "after {kills} kills");
        }
        if kills == 200 {
            break;
        }
        change(&mut session, made).await.unwrap();
        made += 1;
        let killer = thread::spawn(move || {
            thread::sleep(Duration::from_micros(fastrand::u64(..10_000)));
            server.stop(Signal::KILL)
        });
        let failure = loop {
            match change(&mut session, made).await {
                Ok(()) => made += 1,
                Err(error) => break error,
            }
        };
        assert!(!matches!(failure, CallError::Refused(_)), "{failure}");
        killer.join().unwrap();
    }
}

/// Each round adds a key, adds an Engine, changes the key, revokes the Engine and removes the key.
async fn change(session: &mut Session, number: usize) -> Result<(), CallError> {
    let name = &round_name(number / STEPS);
    let request = match number % STEPS {
        0 => Admin::AddKey {
            name,
            mode: Mode::Active,
            tls12: false,
            source: KeySource::Generate(KeyKind::P256),
            chain: Vec::new(),
        },
        1 => Admin::AddMember {
            name,
            key: Identity::generate().unwrap().public(),
            role: Role::Engine(Grant {
                keys: None,
                rate: None,
            }),
        },
        2 => Admin::AllowTls12 { name, tls12: true },
        3 => Admin::Revoke { tenant: None, name },
        _ => Admin::RemoveKey { name },
    };
    session.call(&Request::Admin(request)).await.map(drop)
}

/// The keys with their TLS 1.2 setting, and the Engines with whether they are revoked.
type Contents = [Vec<(String, bool)>; 2];

fn expected(changes: usize) -> Contents {
    let (round, step) = (changes / STEPS, changes % STEPS);
    let key = (step > 0).then(|| (round_name(round), step > 2));
    let engine = (step > 1).then(|| (round_name(round), step > 3));
    let earlier = (0..round).map(|round| (round_name(round), true));
    [key.into_iter().collect(), earlier.chain(engine).collect()]
}

async fn observe(session: &mut Session) -> Contents {
    let keys = session.keys().await.unwrap().into_iter();
    let members = session.members(None).await.unwrap().into_iter();
    let engines = members.filter(|member| member.role != Role::Admin);
    [
        keys.map(|key| (key.name, key.tls12)).collect(),
        engines
            .map(|engine| (engine.name, engine.revoked))
            .collect(),
    ]
}

fn round_name(round: usize) -> String {
    format!("{round:06}")
}

const STEPS: usize = 5;

#[test]
#[ignore = "needs root, to mount a small tmpfs"]
fn a_full_disk_loses_nothing_and_still_serves_and_revokes() {
    let site = Site::certified();
    fs::rename(site.path("state"), site.path("original")).unwrap();
    let _disk = Tmpfs::mount(site.path("state"));
    let copied = site
        .program("cp")
        .args(["-a", "original/.", "state"])
        .status();
    assert!(copied.unwrap().success());
    let server = site.serve("");
    let engines = ["kept", "cut"].map(|name| Engine::start(&site.add_engine(name, &server)));
    let [kept, cut] = engines
        .each_ref()
        .map(|engine| format!("check {} --ca ca.pem", engine.address));

    let filled = io::copy(
        &mut io::repeat(1),
        &mut File::create(site.path("state/filler")).unwrap(),
    );
    assert_eq!(filled.unwrap_err().kind(), io::ErrorKind::StorageFull);
    site.fails("key generate lost", 7, "disk space");
    site.fails(
        "engine add lost --keys site --address a.test:1 --out lost.toml",
        7,
        "disk space",
    );
    assert!(!site.path("lost.toml").exists());
    site.ok(&cut);
    let revoked = site.run("engine revoke cut");
    assert!(matches!(revoked.status.code(), Some(0 | 7)));
    site.fails(&cut, 1, "revoked");
    site.ok(&kept);

    server.stop(Signal::KILL);
    let server = site.serve("");
    if revoked.status.success() {
        assert_eq!(site.json("engine list")[0]["revoked"], true);
    }
    assert_eq!(site.json("status")["keys"], 1);
    fs::remove_file(site.path("state/filler")).unwrap();
    site.ok("engine revoke cut");
    site.ok("key generate later");
    server.stop(Signal::KILL);
    let (keys, engines) = (site.json("key list"), site.json("engine list"));
    assert_eq!(
        json!([keys[0]["name"], keys[1]["name"]]),
        json!(["later", "site"])
    );
    assert_eq!(
        json!([engines[0]["revoked"], engines[1]["revoked"]]),
        json!([true, false])
    );
}

struct Tmpfs(PathBuf);

impl Tmpfs {
    fn mount(path: PathBuf) -> Self {
        fs::create_dir(&path).unwrap();
        let mut mount = Command::new("mount");
        mount
            .args(["-t", "tmpfs", "-o", "size=2m,mode=700", "tmpfs"])
            .arg(&path);
        assert!(mount.status().unwrap().success(), "cannot mount a tmpfs");
        Self(path)
    }
}

impl Drop for Tmpfs {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.0).status();
    }
}
