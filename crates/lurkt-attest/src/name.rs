//! Roots of trust as flags and config files name them.

use std::{
    collections::BTreeMap,
    fmt,
    path::{Path, PathBuf},
    str::FromStr,
    sync::Arc,
};

use crate::{Root, RootError, SimulatedEnclave, TestRoot};

/// A root of trust, parsed from `NAME[:ADDRESS][+SETTING=VALUE]...`. Parsing opens nothing.
///
/// | Name | Settings | Feature |
/// |---|---|---|
/// | `tpm`, `tpm:device:PATH`, `tpm:swtpm:host=HOST,port=PORT` | `pcrs=LIST` | `tpm` |
/// | `sgx` | `collateral=FILE` | `dcap` |
/// | `tdx` | `collateral=FILE`, `entry=DIR` | `dcap` |
/// | `snp` | `ask=FILE` with `vcek=FILE`, `entry=DIR` | `snp` |
/// | `sgx-sim`, `test:MEASUREMENT` | | |
///
/// The last two give test evidence, which anyone can forge.
#[derive(Clone, Debug)]
pub struct RootName {
    text: String,
    root: Arc<dyn Root>,
}

impl RootName {
    /// The root that it names.
    pub fn root(&self) -> Arc<dyn Root> {
        self.root.clone()
    }

    /// The same root, with the relative paths of its settings starting in `folder`.
    pub fn within(&self, folder: &Path) -> Result<Self, RootError> {
        Self::parse(&self.text, folder)
    }

    fn parse(text: &str, folder: &Path) -> Result<Self, RootError> {
        let text = text.trim();
        let mut parts = text.split('+');
        let head = parts.next().unwrap_or_default();
        let (name, address) = match head.split_once(':') {
            Some((name, address)) => (name, Some(address)),
            None => (head, None),
        };
        let mut settings = Settings::parse(parts, folder)?;
        let root: Arc<dyn Root> = match (&*name.to_ascii_lowercase(), address) {
            #[cfg(feature = "tpm")]
            ("tpm", _) => {
                let pcrs = settings.take("pcrs").map(str::parse).transpose()?;
                let tcti = address.unwrap_or(crate::Tpm::DEFAULT_TCTI);
                Arc::new(crate::Tpm::new(tcti, pcrs.unwrap_or_default())?)
            }
            #[cfg(feature = "dcap")]
            ("sgx", None) => Arc::new(crate::Dcap::new().collateral(settings.collateral())),
            #[cfg(feature = "dcap")]
            ("tdx", None) => Arc::new(settings.tsm().collateral(settings.collateral())),
            #[cfg(feature = "snp")]
            ("snp", None) => Arc::new(match (settings.path("ask"), settings.path("vcek")) {
                (Some(ask), Some(vcek)) => settings.tsm().certificates(ask, vcek),
                (None, None) => settings.tsm(),
                _ => return Err(RootError("give both +ask=FILE and +vcek=FILE".into())),
            }),
            #[cfg(not(feature = "tpm"))]
            ("tpm", _) => return Err(lacks(name, "tpm")),
            #[cfg(not(feature = "dcap"))]
            ("sgx" | "tdx", None) => return Err(lacks(name, "dcap")),
            #[cfg(not(feature = "snp"))]
            ("snp", None) => return Err(lacks(name, "snp")),
            ("sgx-sim", None) => Arc::new(SimulatedEnclave),
            ("test", _) => {
                let measurement = hex::FromHex::from_hex(address.unwrap_or_default());
                let advice = |_| RootError("write `test:` and 64 hexadecimal digits".into());
                Arc::new(TestRoot(measurement.map_err(advice)?))
            }
            _ => {
                return Err(RootError(format!(
                    "{head:?} is not a root of trust; write tpm, tpm:ADDRESS, sgx, tdx or snp"
                )));
            }
        };
        settings.finish(name)?;
        let text = text.to_owned();
        Ok(Self { text, root })
    }
}

impl FromStr for RootName {
    type Err = RootError;

    fn from_str(text: &str) -> Result<Self, RootError> {
        Self::parse(text, Path::new(""))
    }
}

impl fmt::Display for RootName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

/// The settings that no root has taken yet.
struct Settings<'a> {
    values: BTreeMap<&'a str, &'a str>,
    folder: &'a Path,
}

#[allow(dead_code, reason = "which are used depends on the features")]
impl<'a> Settings<'a> {
    fn parse(parts: impl Iterator<Item = &'a str>, folder: &'a Path) -> Result<Self, RootError> {
        let mut values = BTreeMap::new();
        for part in parts {
            let setting = part.split_once('=').filter(|(_, value)| !value.is_empty());
            if setting.is_none_or(|(key, value)| values.insert(key, value).is_some()) {
                return Err(RootError(format!(
                    "{part:?}: write each setting once, as +SETTING=VALUE with no `+` in the value"
                )));
            }
        }
        Ok(Self { values, folder })
    }

    fn take(&mut self, key: &str) -> Option<&'a str> {
        self.values.remove(key)
    }

    fn path(&mut self, key: &str) -> Option<PathBuf> {
        self.take(key).map(|path| self.folder.join(path))
    }

    #[cfg(feature = "dcap")]
    fn collateral(&mut self) -> crate::CollateralSource {
        let file = self.path("collateral");
        file.map(crate::CollateralSource::File).unwrap_or_default()
    }

    #[cfg(any(feature = "dcap", feature = "snp"))]
    fn tsm(&mut self) -> crate::Tsm {
        let entry = self.path("entry").into_iter();
        entry.fold(crate::Tsm::new(), crate::Tsm::entry)
    }

    fn finish(&mut self, root: &str) -> Result<(), RootError> {
        self.values.pop_first().map_or(Ok(()), |(key, _)| {
            Err(RootError(format!(
                "{root} has no setting {key:?}; tpm takes pcrs, sgx collateral, tdx collateral and entry, and snp ask, vcek and entry"
            )))
        })
    }
}

#[cfg(not(all(feature = "tpm", feature = "dcap", feature = "snp")))]
fn lacks(root: &str, feature: &str) -> RootError {
    RootError(format!(
        "this build cannot quote with {root}; build it with `--features {feature}`"
    ))
}
