//! The hashes that a file may name, and what is built on them.

use der::asn1::ObjectIdentifier;
use hmac::{Hmac, KeyInit, Mac};
use pkcs12::kdf::{Pkcs12KeyType, derive_key};
use sha2::Digest;
use zeroize::Zeroizing;

use super::Fault;

#[derive(Clone, Copy)]
pub(super) enum Hash {
    Sha1,
    Sha224,
    Sha256,
    Sha384,
    Sha512,
    Sha512_224,
    Sha512_256,
}

/// Evaluates `$body` with `$name` as the type of `$hash`.
macro_rules! with_hash {
    ($hash:expr, $name:ident => $body:expr) => {
        with_hash!($hash, $name => $body; sha1::Sha1, sha2::Sha224, sha2::Sha256, sha2::Sha384,
            sha2::Sha512, sha2::Sha512_224, sha2::Sha512_256)
    };
    ($hash:expr, $name:ident => $body:expr; $($library:ident::$variant:ident),*) => {
        match $hash {
            $(Hash::$variant => {
                type $name = $library::$variant;
                $body
            })*
        }
    };
}

impl Hash {
    /// Takes the identifier of the hash, or of HMAC with it (RFC 8018 appendix B.1).
    pub(super) fn parse(oid: ObjectIdentifier) -> Result<Self, Fault> {
        Ok(match oid.to_string().as_str() {
            "1.3.14.3.2.26" | "1.2.840.113549.2.7" => Self::Sha1,
            "2.16.840.1.101.3.4.2.4" | "1.2.840.113549.2.8" => Self::Sha224,
            "2.16.840.1.101.3.4.2.1" | "1.2.840.113549.2.9" => Self::Sha256,
            "2.16.840.1.101.3.4.2.2" | "1.2.840.113549.2.10" => Self::Sha384,
            "2.16.840.1.101.3.4.2.3" | "1.2.840.113549.2.11" => Self::Sha512,
            "2.16.840.1.101.3.4.2.5" | "1.2.840.113549.2.12" => Self::Sha512_224,
            "2.16.840.1.101.3.4.2.6" | "1.2.840.113549.2.13" => Self::Sha512_256,
            _ => return Err(Fault::unsupported(oid)),
        })
    }

    pub(super) fn size(self) -> usize {
        with_hash!(self, H => H::output_size())
    }

    pub(super) fn pbkdf2(self, passphrase: &[u8], salt: &[u8], rounds: u32, key: &mut [u8]) {
        with_hash!(self, H => pbkdf2::pbkdf2_hmac::<H>(passphrase, salt, rounds, key));
    }

    /// RFC 7292 appendix B.2.
    pub(super) fn pkcs12_kdf(
        self,
        form: &[u8],
        salt: &[u8],
        rounds: u32,
        purpose: Pkcs12KeyType,
        size: usize,
    ) -> Option<Zeroizing<Vec<u8>>> {
        let rounds = rounds.try_into().ok()?;
        let key = with_hash!(self, H => derive_key::<H>(form, salt, purpose, rounds, size));
        key.ok().map(Zeroizing::new)
    }

    pub(super) fn verify_hmac(self, key: &[u8], message: &[u8], tag: &[u8]) -> bool {
        with_hash!(self, H => Hmac::<H>::new_from_slice(key)
            .is_ok_and(|mac| mac.chain_update(message).verify_slice(tag).is_ok()))
    }
}
