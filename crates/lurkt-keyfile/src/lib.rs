//! Reads TLS private keys and certificate chains in the forms people have them.
//!
//! Keys may be PKCS#1, SEC1 or PKCS#8, in PEM or DER, and may share a file with their chain.
//! Each comes out as one canonical PKCS#8 document, so every host sees the same key. A file
//! that cannot be used gives an [`Error`] with its name, what was found, and the fix.
//!
//! ```no_run
//! use std::path::Path;
//!
//! let identity =
//!     lurkt_keyfile::load_identity(Path::new("fullchain.pem"), Path::new("privkey.pem"))?;
//! println!("{:?} with {} certificates", identity.key, identity.chain.len());
//! # Ok::<(), lurkt_keyfile::Error>(())
//! ```
//!
//! The `curve448` feature adds Ed448 keys. The `encrypted` feature adds `load_bundle` and
//! `load_passphrase`, for encrypted PKCS#8 and PKCS#12.

#![forbid(unsafe_code)]

mod asn1;
mod certificate;
mod chain;
mod contents;
#[cfg(feature = "encrypted")]
mod encrypted;
mod error;
mod file;
mod item;
mod key;
mod limits;
mod message;
mod pem;

use std::path::Path;

use contents::Contents;
#[cfg(feature = "encrypted")]
pub use encrypted::{load_bundle, load_passphrase};
pub use error::{Error, Found, PemFault, Problem};
pub use file::MAX_FILE_SIZE;
pub use key::{KeyKind, PrivateKey};
pub use limits::{MAX_KDF_ITERATIONS, MAX_SCRYPT_MEMORY};

/// A private key and the certificates to present with it.
#[derive(Debug)]
pub struct Identity {
    /// The key of the first certificate.
    pub key: PrivateKey,
    /// DER certificates: the leaf first, then its issuers in order.
    pub chain: Vec<Vec<u8>>,
}

/// Loads a key and its certificate chain. The two paths may name the same file.
///
/// # Errors
///
/// Those of [`load_key`] and [`load_chain`], and [`Problem::Swapped`].
pub fn load_identity(cert: &Path, key: &Path) -> Result<Identity, Error> {
    let in_cert = |problem| Error::new(cert, problem);
    let in_key = |problem| Error::new(key, problem);

    let key_file = Contents::read(key).map_err(in_key)?;
    // One read when the paths are equal, because a pipe cannot be read twice.
    let separate = (cert != key).then(|| Contents::read(cert));
    let separate = separate.transpose().map_err(in_cert)?;
    let cert_file = separate.as_ref().unwrap_or(&key_file);

    if !key_file.has_key() && key_file.has_certificate() && cert_file.has_key() {
        return Err(in_key(Problem::Swapped { other: cert.into() }));
    }
    let private = key_file.key().map_err(in_key)?;
    let chain = cert_file
        .certificates()
        .and_then(|all| chain::build(all, private.spki(), Some(key)))
        .map_err(in_cert)?;
    Ok(Identity {
        key: private,
        chain,
    })
}

/// Loads the one private key in a file, passing over any certificates beside it.
///
/// # Errors
///
/// The file is unreadable or damaged, or holds no key, several different keys, or a key that
/// is encrypted or unsupported.
pub fn load_key(path: &Path) -> Result<PrivateKey, Error> {
    Contents::read(path)
        .and_then(|contents| contents.key())
        .map_err(|problem| Error::new(path, problem))
}

/// Loads the chain for the public key `spki` (a DER `SubjectPublicKeyInfo`): the leaf first,
/// then its issuers in order. Every distinct certificate in the file is in the result.
///
/// Signatures, dates and host names are not checked; that is the peer's job.
///
/// # Errors
///
/// Those of [`load_certificates`]. Also when no certificate or more than one is for this key,
/// when rustls cannot use the leaf, or when a certificate is not part of the leaf's chain.
pub fn load_chain(path: &Path, spki: &[u8]) -> Result<Vec<Vec<u8>>, Error> {
    Contents::read(path)
        .and_then(|contents| chain::build(contents.certificates()?, spki, None))
        .map_err(|problem| Error::new(path, problem))
}

/// Loads every certificate in a file, such as a CA bundle, as DER and in the file's order.
///
/// # Errors
///
/// The file is unreadable or damaged, holds no certificate, or holds some inside a container
/// such as PKCS#7.
pub fn load_certificates(path: &Path) -> Result<Vec<Vec<u8>>, Error> {
    Contents::read(path)
        .and_then(|contents| contents.certificates())
        .map(|all| all.into_iter().map(|one| one.der).collect())
        .map_err(|problem| Error::new(path, problem))
}
