//! Real quotes and certificates, read from the packages that ship them.

extern crate std;

use std::{path::PathBuf, process::Command, sync::LazyLock, vec::Vec};

/// 1 July 2025, when the collateral of `sgx_quote` and `tdx_quote` was valid.
pub(crate) const NOW: u64 = 1_751_328_000;

pub(crate) fn path(package: &str, file: &str) -> PathBuf {
    static METADATA: LazyLock<serde_json::Value> = LazyLock::new(|| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args([
            "metadata",
            "--locked",
            "--all-features",
            "--format-version=1",
        ]);
        let output = cargo.output().unwrap();
        assert!(output.status.success(), "{output:?}");
        serde_json::from_slice(&output.stdout).unwrap()
    });
    let mut packages = METADATA["packages"].as_array().unwrap().iter();
    let package = packages.find(|found| found["name"] == package).unwrap();
    PathBuf::from(package["manifest_path"].as_str().unwrap()).with_file_name(file)
}

pub(crate) fn intel(name: &str) -> PathBuf {
    path("dcap-qvl", "sample").join(name)
}

pub(crate) fn amd(name: &str) -> PathBuf {
    path("sev", "tests/certs_data").join(name)
}

pub(crate) fn read(path: PathBuf) -> Vec<u8> {
    std::fs::read(path).unwrap()
}

pub(crate) fn snp_report() -> Vec<u8> {
    hex::decode(read(amd("report_milan.hex")).trim_ascii()).unwrap()
}

/// The `ark` or `ask` of a product line, in DER.
pub(crate) fn authority(line: &str, name: &str) -> Vec<u8> {
    let file = path("sev", "src/certs/snp/builtin").join(line).join(name);
    pem::parse(read(file.with_extension("pem")))
        .unwrap()
        .into_contents()
}
