//! Telling what a PEM block or DER value is.
//!
//! The structure decides rather than the PEM label, since hand-edited labels are often wrong.

use der::Tag;
use zeroize::Zeroizing;

use crate::key::Format;
use crate::pem::Block;
use crate::{Found, PemFault, Problem, asn1};

/// One thing in a file.
pub(crate) enum Item {
    Key(Format, Zeroizing<Vec<u8>>),
    /// An `EncryptedPrivateKeyInfo`.
    EncryptedKey(#[cfg_attr(not(feature = "encrypted"), expect(dead_code))] Vec<u8>),
    /// A key under a `Proc-Type` header.
    EncryptedPem,
    /// A PKCS#12 archive, which may hold a key in the clear.
    Archive(#[cfg_attr(not(feature = "encrypted"), expect(dead_code))] Zeroizing<Vec<u8>>),
    Certificate(Vec<u8>),
    Other(Found),
}

impl Item {
    pub(crate) fn from_pem(block: &Block<'_>) -> Result<Self, Problem> {
        if block.is_encrypted() {
            return Ok(Self::EncryptedPem);
        }
        Ok(Self::Other(match block.label {
            "OPENSSH PRIVATE KEY" => Found::SshKey,
            "TRUSTED CERTIFICATE" => Found::TrustedCertificate,
            "PKCS7" | "CMS" => Found::Pkcs7 { pem: true },
            label if label.ends_with(" PARAMETERS") => Found::Parameters,
            label if label.starts_with("PGP ") => Found::Unknown,
            label => match Self::from_der(&block.decode()?) {
                Some(Self::Other(Found::Pkcs7 { .. })) => Found::Pkcs7 { pem: true },
                Some(item) => return Ok(item),
                None if label.contains("CERTIFICATE") || label.contains("PRIVATE KEY") => {
                    let (line, fault) = (block.line, PemFault::Content);
                    return Err(Problem::DamagedPem { line, fault });
                }
                None => Found::Unknown,
            },
        }))
    }

    pub(crate) fn from_der(der: &[u8]) -> Option<Self> {
        use Tag::{BitString, Integer, ObjectIdentifier, OctetString, Sequence};

        let key = |format| Self::Key(format, Zeroizing::new(der.to_vec()));
        let fields = asn1::fields(der)?;
        let tags = asn1::tags(&fields);
        let integers = tags.iter().take_while(|tag| **tag == Integer).count();
        Some(match tags[..] {
            [Integer, Sequence, OctetString, ..] => key(Format::Pkcs8),
            [Integer, OctetString, ..] => key(Format::Sec1),
            _ if integers == 9 => key(Format::Pkcs1),
            _ if integers == 6 => key(Format::Dsa),
            [Sequence, OctetString] => Self::EncryptedKey(der.to_vec()),
            [Sequence, BitString] | [Integer, Integer] => Self::Other(Found::PublicKey),
            [Integer, Sequence] | [Integer, Sequence, Sequence] => {
                Self::Archive(Zeroizing::new(der.to_vec()))
            }
            [ObjectIdentifier, _] => Self::Other(Found::Pkcs7 { pem: false }),
            [Sequence, Sequence, BitString] => match asn1::tags(&asn1::children(fields[0])?)[..] {
                [Integer, Sequence, Sequence]
                | [Integer, Sequence, Sequence, Tag::ContextSpecific { .. }] => {
                    Self::Other(Found::Request)
                }
                [
                    Integer,
                    Sequence,
                    Sequence,
                    Tag::UtcTime | Tag::GeneralizedTime,
                    ..,
                ]
                | [Sequence, Sequence, Tag::UtcTime | Tag::GeneralizedTime, ..] => {
                    Self::Other(Found::RevocationList)
                }
                _ => Self::Certificate(der.to_vec()),
            },
            _ => return None,
        })
    }

    /// Names a file that is neither PEM nor DER by its first bytes.
    pub(crate) fn from_signature(bytes: &[u8]) -> Option<Self> {
        let (_, found) = SIGNATURES
            .iter()
            .find(|(start, _)| bytes.starts_with(start))?;
        Some(Self::Other(*found))
    }
}

const SIGNATURES: &[(&[u8], Found)] = &[
    // BER with indefinite lengths, as Java and NSS write it.
    (b"\x30\x80\x02\x01\x03", Found::Pkcs12),
    (b"\x30\x80\x06\x09", Found::Pkcs7 { pem: false }),
    (b"\xfe\xed\xfe\xed", Found::JavaKeyStore),
    (b"ssh-", Found::SshKey),
    (b"ecdsa-sha2-", Found::SshKey),
    (b"PuTTY-User-Key-File", Found::SshKey),
    // "-----BEGIN" in base64.
    (b"LS0tLS1CRUdJT", Found::Base64Pem),
];
