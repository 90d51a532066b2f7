//! Giving a new member its credential file.

use std::{
    fs,
    path::{Path, PathBuf},
};

use lurkt::link::{Address, Credential, Identity, PrivateHalf, PublicKey, format_key, parse_key};
use lurkt_host::files;
use serde_json::json;

use crate::{
    error::{Error, Exit, Result},
    output::Output,
};

/// The flags of every command that adds a member.
#[derive(clap::Args)]
pub(crate) struct Enrolment {
    /// Where the member reaches the Service: HOST:PORT or unix:PATH; repeat it for failover
    #[arg(long, value_name = "HOST:PORT", required = true, value_delimiter = ',', value_parser = address)]
    address: Vec<Address>,
    /// The credential file to write, which must not exist
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Authorise this key from `lurkt keygen`, so that the file holds no secret
    #[arg(long, value_name = "HEX", value_parser = parse_key)]
    public_key: Option<PublicKey>,
    /// Where the member keeps that key's private half, relative to the credential [default: NAME.key]
    #[arg(long, value_name = "FILE", requires = "public_key")]
    private_key_file: Option<PathBuf>,
}

impl Enrolment {
    /// Writes the file and then calls `admit`, so that no member is ever without its key.
    pub(crate) fn enrol(
        &self,
        name: &str,
        service: PublicKey,
        output: Output,
        admit: impl FnOnce(PublicKey) -> Result,
    ) -> Result {
        let default = PathBuf::from(format!("{name}.key"));
        let key_file = self.private_key_file.as_ref().unwrap_or(&default);
        let identity;
        let (key, private) = match self.public_key {
            Some(key) => (key, PrivateHalf::File(key_file)),
            None => {
                identity = new_identity()?;
                (identity.public(), PrivateHalf::Inline(&identity))
            }
        };
        write_credential(&self.out, &self.address, service, private)?;

        let file = self.out.display().to_string();
        match admit(key) {
            Ok(()) => {}
            Err(error) if error.exit == Exit::Unreachable => {
                return Err(error.advise(format!("{name} may have been added, so {file} is kept")));
            }
            Err(error) => {
                // A file that stays behind opens nothing.
                let _ = fs::remove_file(&self.out);
                return Err(error);
            }
        }
        let secret = match private {
            PrivateHalf::File(path) => format!("It reads the private key from {}.", path.display()),
            PrivateHalf::Inline(_) => "It holds a private key: keep it secret.".to_owned(),
        };
        output.show(
            &json!({ "name": name, "public_key": format_key(key), "file": file }),
            [format!("Added {name} and wrote {file}. {secret}")],
        )
    }
}

pub(crate) fn new_identity() -> Result<Identity> {
    Identity::generate().map_err(|error| Exit::Failed.because(error).about("cannot make a key"))
}

pub(crate) fn write_credential(
    path: &Path,
    addresses: &[Address],
    service: PublicKey,
    private: PrivateHalf<'_>,
) -> Result {
    let text = Credential::text(addresses, service, private);
    let text = text.map_err(|error| Exit::Usage.because(error))?;
    write_new(path, &text)
}

/// Writes a file with mode 0600, unless it exists.
pub(crate) fn write_new(path: &Path, text: &str) -> Result {
    files::create(path, text.as_bytes()).map_err(|error| Error::writing(path, &error))
}

/// An address that a member can connect to.
pub(crate) fn address(text: &str) -> std::result::Result<Address, String> {
    match text.parse() {
        Ok(Address::Tcp(tcp)) if tcp.ends_with(":0") => {
            Err("port 0 reaches nothing; give the port that `lurkt serve` prints".into())
        }
        parsed => parsed.map_err(|error| error.to_string()),
    }
}
