//! Credential files.

use std::{fs, path::Path};

use lurkt::link::{Address, Credential, Identity, PrivateHalf};
use tempfile::TempDir;

#[test]
fn what_is_written_is_read_back() {
    let (folder, identity) = (TempDir::new().unwrap(), Identity::generate().unwrap());
    let file = folder.path().join("engine.toml");
    fs::write(
        folder.path().join("engine.key"),
        format!("{}\n", *identity.expose()),
    )
    .unwrap();
    for private in [
        PrivateHalf::Inline(&identity),
        PrivateHalf::File(Path::new("engine.key")),
    ] {
        fs::write(&file, text(private)).unwrap();
        let credential = Credential::load(&file).unwrap();
        assert_eq!(credential.addresses, addresses());
        assert_eq!(credential.identity.public(), identity.public());
        assert!(!format!("{credential:?}").contains(&*identity.expose()));
    }
}

#[test]
fn an_error_names_the_file_and_the_fault_and_never_the_key() {
    let (folder, identity) = (TempDir::new().unwrap(), Identity::generate().unwrap());
    let (file, key) = (folder.path().join("engine.toml"), &*identity.expose());
    let good = text(PrivateHalf::Inline(&identity));
    assert!(good.contains(key));
    for (text, fault) in [
        (good.replace(&format!("{key}\""), key), "line 4"),
        (good.replace(key, &key[..62]), "private_key: a key is 64"),
        (good.replace("private_key", "privatekey"), "line 4"),
        (
            good.replace("private_key", "private_key_file"),
            "rename it to private_key",
        ),
        (
            good.replace("private_key", "# private_key"),
            "one of private_key",
        ),
        (
            good.replace("unix:/run/lurkt", key),
            "entry 2 of `addresses`",
        ),
        (
            good.replace("version = 1", &format!("version = \"{key}\"")),
            "line 1",
        ),
        (good.replace("version = 1", "version = 2"), "upgrade"),
        (format!("{good}{key} = 1\n"), "line 5"),
        (key.clone(), "line 1"),
        (good.repeat(1000), "engine.toml"),
    ] {
        fs::write(&file, text).unwrap();
        let error = Credential::load(&file).unwrap_err();
        let shown = format!("{error} {error:?}");
        assert!(
            shown.contains("engine.toml") && shown.contains(fault),
            "{shown}"
        );
        assert!(!shown.contains(&key[20..36]), "{shown}");
    }
}

fn text(private: PrivateHalf<'_>) -> String {
    let service = Identity::generate().unwrap().public();
    Credential::text(&addresses(), service, private)
        .unwrap()
        .to_string()
}

fn addresses() -> [Address; 2] {
    ["127.0.0.1:7443", "unix:/run/lurkt"].map(|text| text.parse().unwrap())
}
