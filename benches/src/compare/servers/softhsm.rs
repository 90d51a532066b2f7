//! nginx with its key in a new SoftHSM token, through OpenSSL's pkcs11 engine.

use std::{fs, process::Command};

use anyhow::{Result, ensure};

use super::nginx::{Nginx, Site};
use crate::compare::{args::Args, process::output};

/// Fails unless every part is installed.
pub(super) fn version(args: &Args) -> Result<String> {
    let module = &args.softhsm_module;
    ensure!(module.exists(), "{} is missing", module.display());
    output(Command::new("openssl").args(["engine", "pkcs11"]))?;
    let softhsm = output(Command::new("softhsm2-util").arg("--version"))?;
    let nginx = Nginx(&args.softhsm_nginx).version()?;
    Ok(format!("{nginx} with SoftHSM {softhsm}"))
}

pub(super) fn command(args: &Args, site: &Site<'_>) -> Result<Command> {
    let tokens = site.folder.join("tokens");
    fs::create_dir(&tokens)?;
    let softhsm_conf = site.folder.join("softhsm.conf");
    let settings = format!(
        "directories.tokendir = {}\nlog.level = ERROR\n",
        tokens.display()
    );
    fs::write(&softhsm_conf, settings)?;
    let util = |flags: &str| {
        let mut command = Command::new("softhsm2-util");
        command.env("SOFTHSM2_CONF", &softhsm_conf);
        command.arg("--module").arg(&args.softhsm_module);
        command
            .args(["--label", "site", "--pin", PIN])
            .args(flags.split(' '));
        command
    };
    output(util("--init-token --free --so-pin").arg(PIN))?;
    output(util("--token site --id 01 --import").arg(&site.identity.key_path))?;

    let openssl_conf = site.folder.join("openssl.conf");
    let settings = format!(
        "openssl_conf = init\n[init]\nengines = engines\n[engines]\npkcs11 = pkcs11\n\
         [pkcs11]\nMODULE_PATH = {}\nPIN = {PIN}\ninit = 1\n",
        args.softhsm_module.display()
    );
    fs::write(&openssl_conf, settings)?;

    let key = "engine:pkcs11:pkcs11:token=site;object=site;type=private";
    let mut command = Nginx(&args.softhsm_nginx).command(site, key)?;
    command
        .env("SOFTHSM2_CONF", softhsm_conf)
        .env("OPENSSL_CONF", openssl_conf);
    Ok(command)
}

const PIN: &str = "1234";
