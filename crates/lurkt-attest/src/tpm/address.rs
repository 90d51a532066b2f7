//! Where a TPM is.

use std::{fmt, fs, io, net::TcpStream, os::unix::fs::FileTypeExt, path::PathBuf, str::FromStr};

use tss_esapi::TctiNameConf;

use crate::RootError;

/// A TCTI string. tss-esapi skips what it does not know in one, and would open another TPM.
#[derive(Clone, Debug)]
pub(super) struct Address {
    place: Place,
    pub(super) tcti: TctiNameConf,
}

#[derive(Clone, Debug)]
enum Place {
    Device(PathBuf),
    Swtpm(String, u16),
}

impl Address {
    /// Says why the TPM cannot be opened, which the TSS would only print on standard error.
    pub(super) fn probe(&self) -> Result<(), RootError> {
        let opened = match &self.place {
            Place::Swtpm(host, port) => TcpStream::connect((&**host, *port)).map(drop),
            Place::Device(path) => fs::metadata(path).and_then(|file| {
                // The TSS would write its commands into any file.
                if !file.file_type().is_char_device() {
                    return Err(io::Error::other("it is not a device"));
                }
                let mut options = fs::File::options();
                options.read(true).write(true).open(path).map(drop)
            }),
        };
        opened.map_err(|cause| {
            let advice = match (&self.place, cause.kind()) {
                (Place::Swtpm(..), _) => "start swtpm there, with its control port one higher",
                (_, io::ErrorKind::PermissionDenied) => {
                    "add this user to the device's group, which is usually `tss`"
                }
                (_, io::ErrorKind::ResourceBusy) => "use /dev/tpmrm0, which programs can share",
                _ => "turn the TPM on in the firmware's settings, or name another",
            };
            RootError(format!("cannot open the TPM at {self}: {cause}; {advice}"))
        })
    }
}

impl FromStr for Address {
    type Err = RootError;

    fn from_str(text: &str) -> Result<Self, RootError> {
        let parsed = Place::parse(text).and_then(|place| {
            let tcti = place.to_string().parse().ok()?;
            Some(Self { place, tcti })
        });
        parsed.ok_or_else(|| {
            RootError(format!(
                "{text:?} names no TPM; write device:PATH or swtpm:host=HOST,port=PORT"
            ))
        })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.place.fmt(f)
    }
}

impl Place {
    fn parse(text: &str) -> Option<Self> {
        match text.split_once(':')? {
            ("device", path) if !path.is_empty() => Some(Self::Device(path.into())),
            ("swtpm", settings) => {
                let (mut host, mut port) = ("localhost", 2321);
                for setting in settings.split(',') {
                    match setting.split_once('=')? {
                        ("host", value) => host = value,
                        ("port", value) => port = value.parse().ok()?,
                        _ => return None,
                    }
                }
                Some(Self::Swtpm(host.into(), port))
            }
            _ => None,
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Device(path) => write!(f, "device:{}", path.display()),
            Self::Swtpm(host, port) => write!(f, "swtpm:host={host},port={port}"),
        }
    }
}
