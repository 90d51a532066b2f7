//! Quotes of a confidential virtual machine, through Linux's configfs-tsm.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Mutex,
};

use lurkt_evidence::Quote;

use crate::{
    Root, RootError,
    file::{about, read},
};

const REPORTS: &str = "/sys/kernel/config/tsm/report";

/// Quotes the SEV-SNP or TDX virtual machine that it runs in. It needs Linux 6.7 or later.
#[derive(Debug, Default)]
pub struct Tsm {
    /// An entry holds one request at a time.
    entry: Option<Mutex<PathBuf>>,
    #[cfg(feature = "dcap")]
    collateral: crate::CollateralSource,
    #[cfg(feature = "snp")]
    certificates: Option<[PathBuf; 2]>,
    at: Option<u64>,
}

impl Tsm {
    /// Makes an entry in `/sys/kernel/config/tsm/report` for each quote, which only root can do.
    pub fn new() -> Self {
        Self::default()
    }

    /// Uses an entry that exists. Root can make one there, and give its files to another user.
    pub fn entry(mut self, directory: impl Into<PathBuf>) -> Self {
        self.entry = Some(Mutex::new(directory.into()));
        self
    }

    /// On TDX, takes collateral from `source`.
    #[cfg(feature = "dcap")]
    pub fn collateral(mut self, source: crate::CollateralSource) -> Self {
        self.collateral = source;
        self
    }

    /// On SEV-SNP, reads certificates from these files for each quote, in place of the host's.
    ///
    /// Each is PEM or DER. `ask` starts with the ASK, as does the `cert_chain` of AMD's Key
    /// Distribution Service. That service also gives the VCEK, which changes with the firmware.
    #[cfg(feature = "snp")]
    pub fn certificates(mut self, ask: impl Into<PathBuf>, vcek: impl Into<PathBuf>) -> Self {
        self.certificates = Some([ask.into(), vcek.into()]);
        self
    }

    /// For tests with recorded quotes: checks its own quotes at this time.
    #[doc(hidden)]
    pub fn checked_at(mut self, time: u64) -> Self {
        self.at = Some(time);
        self
    }

    fn quote_in(&self, entry: &Path, data: &[u8; 64]) -> Result<Quote, RootError> {
        let lacks = |feature| RootError(format!("this guest needs the `{feature}` feature"));
        match read(&entry.join("provider"))?.trim_ascii() {
            #[cfg(feature = "dcap")]
            b"tdx_guest" => {
                let [body] = request(entry, data, ["outblob"])?;
                (self.collateral).complete(lurkt_evidence::Kind::Tdx, body, data, self.at)
            }
            #[cfg(feature = "snp")]
            b"sev_guest" => {
                let quote = snp::quote(entry, data, self.certificates.as_ref())?;
                let advice = "AMD's Key Distribution Service has the current certificates";
                crate::quoting::checked(quote, data, self.at, advice)
            }
            other => Err(match other {
                b"tdx_guest" => lacks("dcap"),
                b"sev_guest" => lacks("snp"),
                _ => about(
                    entry,
                    format_args!("{} is neither SEV-SNP nor TDX", other.escape_ascii()),
                ),
            }),
        }
    }
}

impl Root for Tsm {
    fn quote(&self, report_data: &[u8; 64], _: Option<&[u8]>) -> Result<Quote, RootError> {
        if let Some(entry) = &self.entry {
            let entry = entry
                .lock()
                .unwrap_or_else(|poisoned| poisoned.into_inner());
            return self.quote_in(&entry, report_data);
        }
        let mut builder = tempfile::Builder::new();
        let entry = builder
            .prefix("lurkt-")
            .tempdir_in(REPORTS)
            .map_err(|error| {
                RootError(format!(
                    "{error}; this needs root in an SEV-SNP or TDX guest, and configfs"
                ))
            })?;
        // An entry goes as a whole: its files cannot be removed.
        let entry = entry.keep();
        let quote = self.quote_in(&entry, report_data);
        let _ = fs::remove_dir(entry);
        quote
    }
}

/// Asks for a report of `data`, and reads the files that hold the answer.
fn request<const N: usize>(
    entry: &Path,
    data: &[u8; 64],
    names: [&str; N],
) -> Result<[Vec<u8>; N], RootError> {
    let before = generation(entry)?;
    let inblob = entry.join("inblob");
    fs::write(&inblob, data).map_err(|error| about(&inblob, error))?;
    let mut blobs = [const { Vec::new() }; N];
    for (blob, name) in blobs.iter_mut().zip(names) {
        *blob = read(&entry.join(name))?;
    }
    match generation(entry)?.wrapping_sub(before) {
        1 => Ok(blobs),
        _ => Err(about(
            entry,
            "another program wrote to this entry; give lurkt its own",
        )),
    }
}

/// How often the entry has been written to.
fn generation(entry: &Path) -> Result<u64, RootError> {
    let path = entry.join("generation");
    let number = String::from_utf8_lossy(&read(&path)?).trim().parse();
    number.map_err(|error| about(&path, error))
}

#[cfg(feature = "snp")]
mod snp {
    use super::*;

    /// The GUIDs of certificates in the host's table, from AMD's GHCB specification.
    const ASK: u128 = 0x4ab7b379_bbac_4fe4_a02f_05aef327c782;
    const VCEK: u128 = 0x63da758d_e664_4564_adc5_f4b93be8accd;

    pub(super) fn quote(
        entry: &Path,
        data: &[u8; 64],
        files: Option<&[PathBuf; 2]>,
    ) -> Result<Quote, RootError> {
        if let Some([ask, vcek]) = files {
            let (ask, vcek) = (from_file(ask)?, from_file(vcek)?);
            let [report] = request(entry, data, ["outblob"])?;
            return Ok(Quote::snp(report, &ask, &vcek));
        }
        let [report, table] = request(entry, data, ["outblob", "auxblob"])?;
        let (ask, vcek) = from_table(&table, ASK).zip(from_table(&table, VCEK)).ok_or_else(|| {
            RootError("the host gives no ASK and VCEK; fetch them from AMD's Key Distribution Service, and name the files".into())
        })?;
        Ok(Quote::snp(report, &ask, &vcek))
    }

    fn from_file(path: &Path) -> Result<Vec<u8>, RootError> {
        der(&read(path)?)
            .ok_or_else(|| about(path, "expected a certificate as DER, or as PEM in UTF-8"))
    }

    /// Each row is a GUID, an offset and a length. A row of zeros ends the table.
    fn from_table(table: &[u8], guid: u128) -> Option<Vec<u8>> {
        let mut rows = table
            .as_chunks::<24>()
            .0
            .iter()
            .take_while(|row| **row != [0; 24]);
        let row = rows.find(|row| row.starts_with(&guid.to_be_bytes()))?;
        let word =
            |at: usize| u32::from_le_bytes(std::array::from_fn(|index| row[at + index])) as usize;
        der(table.get(word(16)..)?.get(..word(20))?)
    }

    fn der(certificate: &[u8]) -> Option<Vec<u8>> {
        match certificate {
            [0x30, 0x82, ..] => Some(certificate.to_vec()),
            text => Some(pem::parse(text).ok()?.into_contents()),
        }
    }
}
