//! SoftHSM's tokens, in a folder of their own.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

/// A folder with `softhsm2.conf`, the tokens, and their PIN in `pin`.
pub struct SoftHsm(PathBuf);

impl SoftHsm {
    /// Where Debian has the module.
    pub const MODULE: &str = "/usr/lib/softhsm/libsofthsm2.so";
    /// Every token's PIN.
    pub const PIN: &str = "pin-of-the-test";

    /// Makes a token for each label.
    pub fn new(dir: &Path, labels: &[&str]) -> Self {
        let (hsm, tokens) = (Self(dir.to_owned()), dir.join("tokens"));
        fs::create_dir(&tokens).unwrap();
        let config = format!("directories.tokendir = {}\n", tokens.display());
        fs::write(hsm.config(), config).unwrap();
        fs::write(dir.join("pin"), Self::PIN).unwrap();
        for label in labels {
            hsm.tool(&[
                "--init-token",
                "--free",
                "--so-pin=officer",
                "--label",
                label,
            ]);
        }
        hsm
    }

    /// The value for `SOFTHSM2_CONF`.
    pub fn config(&self) -> PathBuf {
        self.0.join("softhsm2.conf")
    }

    /// Puts a PKCS#8 key into a token.
    pub fn import(&self, token: &str, label: &str, id: &str, key: &Path) {
        let key = key.to_str().unwrap();
        self.tool(&[
            "--import", key, "--token", token, "--label", label, "--id", id,
        ]);
    }

    /// The files of every token's objects.
    pub fn objects(&self) -> Vec<PathBuf> {
        let list = |dir: PathBuf| fs::read_dir(dir).unwrap().map(|it| it.unwrap().path());
        let files = list(self.0.join("tokens")).flat_map(list);
        files
            .filter(|file| file.extension().is_some_and(|it| it == "object"))
            .filter(|file| !file.ends_with("token.object"))
            .collect()
    }

    fn tool(&self, args: &[&str]) {
        let mut command = Command::new("softhsm2-util");
        command.env("SOFTHSM2_CONF", self.config());
        let output = command.args(args).args(["--pin", Self::PIN]).output();
        let output = output.expect("softhsm2-util is installed");
        assert!(output.status.success(), "{output:?}");
    }
}
