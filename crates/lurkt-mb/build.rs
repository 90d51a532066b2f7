//! Finds Intel's crypto_mb and links it statically.

use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
};

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var_os("CARGO_FEATURE_MULTI_BUFFER").is_some()
        && let Err(message) = link()
    {
        println!("cargo::error={message}");
    }
}

fn link() -> Result<(), String> {
    let target = env::var("TARGET").unwrap_or_default();
    if !(target.starts_with("x86_64-") && target.contains("-linux-")) {
        return Err(format!(
            "the feature `multi-buffer` needs x86-64 Linux; build for {target} without it"
        ));
    }
    let archive = find()?;
    println!("cargo::rerun-if-changed={}", archive.display());
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?);
    copy_without_openssl(&archive, &out.join("liblurkt_crypto_mb.a"))?;
    println!("cargo::rustc-link-search=native={}", out.display());
    println!("cargo::rustc-link-lib=static=lurkt_crypto_mb");
    Ok(())
}

fn find() -> Result<PathBuf, String> {
    println!("cargo::rerun-if-env-changed={VARIABLE}");
    let prefixes: Vec<PathBuf> = match env::var_os(VARIABLE).filter(|value| !value.is_empty()) {
        Some(prefix) if Path::new(&prefix).is_relative() => {
            return Err(format!("{VARIABLE} must be an absolute path"));
        }
        Some(prefix) => vec![prefix.into()],
        None => {
            let home = env::home_dir().map(|home| home.join(".local"));
            home.into_iter().chain(["/usr/local".into()]).collect()
        }
    };
    // Debian's pip adds `local` to the prefix that it is given.
    let archives = prefixes.iter().flat_map(|prefix| {
        ["lib", "local/lib"].map(|folder| prefix.join(folder).join("libcrypto_mb.a"))
    });
    archives
        .into_iter()
        .find(|path| path.is_file())
        .ok_or_else(|| {
            format!(
                "the feature `multi-buffer` needs Intel's libcrypto_mb.a, which is not under \
             {prefixes:?}. Install it with `pip install --no-deps --prefix {} {WHEEL}`, or set \
             {VARIABLE} to the prefix that has it",
                prefixes[0].display(),
            )
        })
}

/// Makes the references to OpenSSL weak: only the `_ssl` functions follow them, and none of those
/// is called. Stubs would instead replace the real functions in a program that links OpenSSL.
fn copy_without_openssl(from: &Path, to: &Path) -> Result<(), String> {
    let output = Command::new("objcopy")
        .args([
            "--wildcard",
            "--weaken-symbol=BN_*",
            "--weaken-symbol=ECDSA_SIG_*",
        ])
        .args([from, to])
        .output()
        .map_err(|error| format!("cannot run objcopy ({error}); install binutils"))?;
    if output.status.success() {
        return Ok(());
    }
    let reason = String::from_utf8_lossy(&output.stderr).replace('\n', " ");
    Err(format!("objcopy cannot copy {}: {reason}", from.display()))
}

const VARIABLE: &str = "LURKT_CRYPTO_MB_PREFIX";
const WHEEL: &str = "ipp-crypto-static==2026.2.0";
