//! Keys behind a passphrase.
//!
//! A file is first surveyed, which checks every algorithm and adds up the work asked for. Only
//! then is a key derived.

mod archive;
mod cipher;
mod hash;
mod passphrase;
mod scheme;

use std::path::Path;

use der::Decode;
use der::asn1::ObjectIdentifier;
use pkcs12::pbe_params::EncryptedPrivateKeyInfo;
use zeroize::Zeroizing;

use crate::contents::Contents;
use crate::item::Item;
use crate::{Error, Found, Identity, Problem, chain};
use archive::Mac;
pub use passphrase::load_passphrase;
use scheme::{Budget, Scheme};

/// Loads the one key in a file, with the chain beside it or else an empty chain.
///
/// This reads encrypted PKCS#8 and PKCS#12 as well as all that [`load_key`](crate::load_key)
/// does. `passphrase` is UTF-8, and `None` stands for the empty one.
///
/// # Errors
///
/// Those of [`load_key`](crate::load_key) and [`load_chain`](crate::load_chain). Also when the
/// passphrase is missing or wrong, an algorithm is unsupported, or the file asks for more than
/// [`MAX_KDF_ITERATIONS`](crate::MAX_KDF_ITERATIONS) or
/// [`MAX_SCRYPT_MEMORY`](crate::MAX_SCRYPT_MEMORY).
pub fn load_bundle(path: &Path, passphrase: Option<&[u8]>) -> Result<Identity, Error> {
    load(path, passphrase.unwrap_or_default()).map_err(|problem| Error::new(path, problem))
}

fn load(path: &Path, passphrase: &[u8]) -> Result<Identity, Problem> {
    let mut survey = Survey::default();
    for item in Contents::read(path)?.0 {
        survey.add(item)?;
    }
    let contents = survey.open(passphrase)?;
    let key = contents.key()?;
    let chain = match contents.certificates() {
        Err(Problem::NoCertificate(_)) => Vec::new(),
        all => chain::build(all?, key.spki(), None)?,
    };
    Ok(Identity { key, chain })
}

/// What is known of a file so far.
#[derive(Default)]
struct Survey {
    clear: Vec<Item>,
    sealed: Vec<Sealed>,
    macs: Vec<Mac>,
    budget: Budget,
}

impl Survey {
    fn add(&mut self, item: Item) -> Result<(), Problem> {
        match item {
            Item::EncryptedKey(der) => {
                let found = Found::PrivateKey;
                (self.add_key(&der, found)).map_err(|fault| fault.problem(found))
            }
            Item::Archive(der) => {
                (self.add_archive(&der)).map_err(|fault| fault.problem(Found::Pkcs12))
            }
            Item::Other(found @ Found::Pkcs12) => {
                Err(Fault::Unsupported("BER with indefinite lengths".into()).problem(found))
            }
            Item::EncryptedPem => Err(Problem::EncryptedPem),
            item => {
                self.clear.push(item);
                Ok(())
            }
        }
    }

    /// RFC 5958 section 3.
    fn add_key(&mut self, der: &[u8], found: Found) -> Result<(), Fault> {
        let info = EncryptedPrivateKeyInfo::from_der(der)?;
        self.sealed.push(Sealed {
            scheme: Scheme::parse(&info.encryption_algorithm, &mut self.budget)?,
            ciphertext: info.encrypted_data.as_bytes().into(),
            payload: Payload::Key,
            found,
        });
        Ok(())
    }

    fn open(mut self, passphrase: &[u8]) -> Result<Contents, Problem> {
        let refused = |found| match passphrase {
            [] => Problem::NeedsPassphrase(found),
            _ => Problem::WrongPassphrase(found),
        };
        if !self.macs.iter().all(|mac| mac.verify(passphrase)) {
            return Err(refused(Found::Pkcs12));
        }
        // Each round opens one layer, and may find more inside it.
        while !self.sealed.is_empty() {
            for sealed in std::mem::take(&mut self.sealed) {
                let found = sealed.found;
                let Some(plain) = sealed.scheme.decrypt(passphrase, &sealed.ciphertext) else {
                    return Err(match found {
                        Found::Pkcs12 if !self.macs.is_empty() => Problem::SecondPassphrase,
                        _ => refused(found),
                    });
                };
                match sealed.payload {
                    Payload::Key => self.add_clear_key(plain),
                    Payload::Bags => {
                        (self.add_bags(&plain, 0)).map_err(|fault| fault.problem(found))?
                    }
                }
            }
        }
        Ok(Contents(self.clear))
    }

    fn add_clear_key(&mut self, der: Zeroizing<Vec<u8>>) {
        self.clear.push(Item::Key(crate::key::Format::Pkcs8, der));
    }
}

/// An encrypted part of a file.
struct Sealed {
    scheme: Scheme,
    ciphertext: Vec<u8>,
    payload: Payload,
    /// The container to name in an error.
    found: Found,
}

enum Payload {
    Key,
    Bags,
}

/// A [`Problem`] that does not yet name its container.
enum Fault {
    Damaged,
    Unsupported(String),
    Iterations(u64),
    Memory(u64),
}

impl Fault {
    /// Refuses an algorithm, by name where it has a familiar one.
    fn unsupported(oid: ObjectIdentifier) -> Self {
        let dotted = oid.to_string();
        let name = match dotted.as_str() {
            "1.2.840.113549.1.5.3" | "1.2.840.113549.1.5.10" | "1.3.14.3.2.7" => "single DES",
            "1.2.840.113549.1.5.6" | "1.2.840.113549.1.5.11" => "RC2 in PBES1",
            "1.2.840.113549.3.2" => "RC2 in PBES2",
            "1.2.840.113549.1.5.14" => "PBMAC1",
            "1.2.840.113549.2.5" | "1.2.840.113549.2.6" => "MD5",
            "1.2.840.113549.1.7.2" | "1.2.840.113549.1.7.3" => "public-key protection",
            "2.16.840.1.101.3.4.1.6" | "2.16.840.1.101.3.4.1.26" | "2.16.840.1.101.3.4.1.46" => {
                "AES-GCM"
            }
            other if other.starts_with("1.2.392.200011.61.1.1.1.") => "Camellia",
            other if other.starts_with("1.2.410.200046.1.1.") => "ARIA",
            other => return Self::Unsupported(format!("the algorithm with OID {other}")),
        };
        Self::Unsupported(name.into())
    }

    fn problem(self, found: Found) -> Problem {
        match self {
            Self::Damaged => Problem::DamagedDer,
            Self::Unsupported(name) => Problem::UnsupportedProtection { found, name },
            Self::Iterations(iterations) => Problem::TooManyIterations { found, iterations },
            Self::Memory(bytes) => Problem::TooMuchMemory { found, bytes },
        }
    }
}

impl From<der::Error> for Fault {
    fn from(_: der::Error) -> Self {
        Self::Damaged
    }
}
