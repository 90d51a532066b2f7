use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use lurkt_proto::{
    link::PublicKey,
    operate::{Record, Stored},
};
use tempfile::TempDir;
use tokio::time::{Instant, sleep};

use super::*;
use crate::{
    Host, Protect,
    keeper::{self, Instance},
    shared::Shared,
};

#[test]
fn init_makes_a_private_state_and_never_overwrites_one() {
    let dir = state();
    let meta = Meta::read(&dir).unwrap();
    assert_eq!((meta.version, meta.sealing), (2, Sealing::Nothing));
    assert_eq!(
        fs::metadata(&dir).unwrap().permissions().mode() & 0o777,
        0o700
    );
    let root = fs::read(dir.path().join("root")).unwrap();
    assert!(matches!(
        init(&dir, &Protect::Nothing, OPERATOR),
        Err(Error::Exists(_))
    ));
    fs::remove_file(dir.path().join("state.toml")).unwrap();
    assert!(matches!(
        init(&dir, &Protect::Nothing, OPERATOR),
        Err(Error::Exists(_))
    ));
    assert_eq!(fs::read(dir.path().join("root")).unwrap(), root);
}

#[test]
fn an_interrupted_init_is_no_state_and_can_be_repeated() {
    let dir = state();
    fs::rename(
        dir.path().join("state.toml"),
        dir.path().join("state.toml.init"),
    )
    .unwrap();
    assert!(matches!(load(&dir), Err(Error::NoState(_))));
    init(&dir, &Protect::Nothing, OPERATOR).unwrap();
    load(&dir).unwrap();
}

#[test]
fn a_folder_that_is_held_or_open_to_others_is_refused() {
    let dir = state();
    let held = State::open(dir.path(), &options()).unwrap();
    assert!(matches!(load(&dir), Err(Error::Locked(_))));
    Meta::read(&dir).unwrap();
    drop(held);
    load(&dir).unwrap();
    fs::set_permissions(&dir, Permissions::from_mode(0o710)).unwrap();
    assert!(matches!(
        load(&dir),
        Err(Error::NotPrivate { mode: 0o710, .. })
    ));
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let dir = state();
    let leftover = dir.path().join("records/.tmp123456");
    fs::write(&leftover, "").unwrap();
    fs::write(dir.path().join("state.toml"), "version = 3\nnew = true").unwrap();
    assert!(matches!(load(&dir), Err(Error::Newer { version: 3, .. })));
    assert!(leftover.exists());
}

/// A file of the largest size reaches the Service, which refuses these zeros for what they are.
#[test]
fn a_root_or_record_is_only_so_long() {
    let record = format!("records/{}", "0".repeat(32));
    for (name, cause) in [("root", "does not unseal"), (&record, "does not decrypt")] {
        let dir = state();
        for (over, cause) in [(0, cause), (1, "over 262080 bytes")] {
            fs::write(dir.path().join(name), vec![0; 256 * 1024 - 64 + over]).unwrap();
            let error = load(&dir).err().unwrap().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}

/// A paused clock stands still during a load, so only the pauses count.
#[tokio::test(start_paused = true)]
async fn pauses_between_loads_double_up_to_five_seconds() {
    let dir = state();
    let (root, away) = (dir.path().join("root"), dir.path().join("away"));
    for (repaired, loaded) in [
        (90, 100),
        (110, 300),
        (6290, 6300),
        (6310, 11_300),
        (11_310, 16_300),
    ] {
        let state = State::open(dir.path(), &options()).unwrap();
        let instance = Instance::new(state.load().unwrap());
        instance.lose();
        let shared = Arc::new(Shared::new(state, instance, &options()).unwrap());
        fs::rename(&root, &away).unwrap();
        let (start, keeper) = (Instant::now(), tokio::spawn(keeper::keep(shared.clone())));
        sleep(Duration::from_millis(repaired)).await;
        fs::rename(&away, &root).unwrap();
        let mut current = shared.current.subscribe();
        current.wait_for(Option::is_some).await.unwrap();
        assert_eq!(start.elapsed().as_millis(), loaded);
        shared.stop.set(()).unwrap();
        keeper.await.unwrap();
        shared.state.folder.release();
    }
}

#[test]
fn strays_are_left_and_temporary_files_removed() {
    let dir = state();
    let records = dir.path().join("records");
    fs::write(records.join(".tmpAbc123"), "half").unwrap();
    fs::write(records.join("notes.txt"), "mine").unwrap();
    fs::create_dir(records.join("0".repeat(32))).unwrap();
    load(&dir).unwrap();
    assert!(!records.join(".tmpAbc123").exists() && records.join("notes.txt").exists());
}

#[test]
fn a_damaged_record_is_named_and_a_missing_one_noticed() {
    let dir = state();
    let good = only_record(&dir);
    // The order of a listing depends on the names.
    for digit in 0..10 {
        let bad = good.with_file_name(digit.to_string().repeat(32));
        fs::write(&bad, vec![1; digit * 40_000]).unwrap();
        assert!(matches!(load(&dir), Err(Error::Damaged { path, .. }) if path == bad));
        fs::remove_file(bad).unwrap();
    }
    fs::remove_file(good).unwrap();
    assert!(matches!(load(&dir), Err(Error::Damaged { path, .. }) if path.ends_with("records")));
}

#[test]
fn a_state_opens_only_as_it_was_sealed() {
    let dir = state();
    let open = |host, protect| {
        State::open(
            dir.path(),
            &Options {
                host,
                protect,
                ..options()
            },
        )
    };
    let passphrase = Protect::Passphrase(b"any".to_vec().into());
    assert!(matches!(
        open(Host::InProcess, passphrase),
        Err(Error::WrongSealing { .. })
    ));
    assert!(matches!(
        open(Host::Sgx, Protect::Nothing),
        Err(Error::Options(_))
    ));
    let path = dir.path().join("state.toml");
    let text = fs::read_to_string(&path).unwrap();
    fs::write(path, text.replace("nothing", "enclave")).unwrap();
    assert!(matches!(load(&dir), Err(Error::WrongSealing { .. })));
}

#[test]
fn a_store_says_what_it_did() {
    let dir = state();
    let state = State::open(dir.path(), &options()).unwrap();
    let record = Record {
        before: Default::default(),
        after: Default::default(),
        id: [0; 16],
        bytes: b"record".to_vec().into(),
    };
    let path = state.records.dir().join("0".repeat(32));
    fs::create_dir(&path).unwrap();
    assert_eq!(state.records.store(&record), Some(Stored::No));
    fs::remove_dir(&path).unwrap();
    only_record(&dir);
    assert_eq!(state.records.store(&record), Some(Stored::Durably));
    assert_eq!(fs::read(&path).unwrap(), b"record");
    assert_eq!(
        fs::metadata(&path).unwrap().permissions().mode() & 0o777,
        0o600
    );
    fs::remove_dir_all(state.records.dir()).unwrap();
    assert_eq!(state.records.store(&record), Some(Stored::No));
}

fn state() -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    init(&dir, &Protect::Nothing, OPERATOR).unwrap();
    dir
}

fn options() -> Options {
    Options {
        host: Host::InProcess,
        ..Options::default()
    }
}

fn load(dir: &TempDir) -> Result<(), Error> {
    State::open(dir.path(), &options())?.load().map(drop)
}

fn only_record(dir: &TempDir) -> PathBuf {
    let files = fs::read_dir(dir.path().join("records")).unwrap();
    let paths: Vec<_> = files.map(|file| file.unwrap().path()).collect();
    let [path] = paths.try_into().unwrap();
    path
}

const OPERATOR: PublicKey = PublicKey([7; 32]);
