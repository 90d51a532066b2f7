//! Where, and with what, figures were taken.

use std::{collections::BTreeMap, fs, process::Command};

use anyhow::{Context, Result};
use nix::sys::utsname::uname;

use crate::compare::{build::workspace, cpus::Cpus, process::output};

pub(super) fn describe() -> Result<String> {
    let info = fs::read_to_string(CPU_INFO)?;
    let field = |name| field(&info, name);
    let system = uname()?;
    let release = system.release().to_string_lossy();
    Ok(format!(
        "{} {}CPUs of {} (family {}, model {}) {} AVX-512 IFMA, Linux {}",
        Cpus::allowed()?.count(),
        if has(&info, "hypervisor") {
            "virtual "
        } else {
            ""
        },
        field("model name"),
        field("cpu family"),
        field("model"),
        if has_ifma()? { "with" } else { "without" },
        release.split('-').next().unwrap_or_default(),
    ))
}

/// Whether `multi-buffer` would do its work here.
pub(crate) fn has_ifma() -> Result<bool> {
    Ok(has(&fs::read_to_string(CPU_INFO)?, "avx512ifma"))
}

fn has(info: &str, flag: &str) -> bool {
    field(info, "flags").split(' ').any(|known| known == flag)
}

fn field<'a>(info: &'a str, name: &str) -> &'a str {
    let mut fields = info.lines().filter_map(|line| line.split_once(':'));
    let field = fields.find(|(key, _)| key.trim() == name);
    field.map_or("unknown", |(_, value)| value.trim())
}

/// The versions of the compiler, and of the crates that do most of the work.
pub(super) fn rust_versions() -> Result<BTreeMap<String, String>> {
    let rustc = output(
        Command::new("rustc")
            .arg("--version")
            .current_dir(workspace()),
    )?;
    let rustc = rustc.split(' ').nth(1).context("rustc gives no version")?;
    let mut versions = BTreeMap::from([("Rust".into(), rustc.into())]);
    let lock = fs::read_to_string(workspace().join("Cargo.lock"))?;
    for name in ["aws-lc-rs", "hyper", "lurkt", "ring", "rustls", "tokio"] {
        let entry = lock.split_once(&format!("name = \"{name}\"\nversion = \""));
        let version = entry.and_then(|(_, rest)| rest.split('"').next());
        let version = version.with_context(|| format!("Cargo.lock lacks {name}"))?;
        versions.insert(name.into(), version.into());
    }
    Ok(versions)
}

const CPU_INFO: &str = "/proc/cpuinfo";
