//! PKCS#12 archives (RFC 7292).
//!
//! The structures that can hold a key in the clear are declared here to borrow their input.
//! Those of the `pkcs12` crate copy it into memory that is not wiped.

use der::asn1::{AnyRef, ObjectIdentifier, OctetString, OctetStringRef};
use der::{Decode, Sequence, Tag, Tagged};
use pkcs12::cms::encrypted_data::EncryptedData;
use pkcs12::kdf::Pkcs12KeyType;
use pkcs12::{CertBag, DigestInfo};
use zeroize::Zeroizing;

use super::hash::Hash;
use super::scheme::Scheme;
use super::{Fault, Payload, Sealed, Survey, passphrase};
use crate::Found;
use crate::item::Item;

impl Survey {
    /// Section 4.
    pub(super) fn add_archive(&mut self, der: &[u8]) -> Result<(), Fault> {
        let pfx = Pfx::from_der(der)?;
        let safe = pfx.safe.data()?;
        if let Some(mac) = pfx.mac {
            self.macs.push(Mac {
                hash: Hash::parse(mac.digest.algorithm.oid)?,
                rounds: self.budget.iterate(mac.iterations.unwrap_or(1))?,
                salt: mac.salt,
                tag: mac.digest.digest,
                message: Zeroizing::new(safe.into()),
            });
        }
        for part in Vec::<ContentInfo<'_>>::from_der(safe)? {
            if part.kind != ENCRYPTED_DATA {
                self.add_bags(part.data()?, 0)?;
                continue;
            }
            let info = part.content.decode_as::<EncryptedData>()?.enc_content_info;
            self.sealed.push(Sealed {
                scheme: Scheme::parse(&info.content_enc_alg, &mut self.budget)?,
                ciphertext: info
                    .encrypted_content
                    .ok_or(Fault::Damaged)?
                    .as_bytes()
                    .into(),
                payload: Payload::Bags,
                found: Found::Pkcs12,
            });
        }
        Ok(())
    }

    /// Section 4.2.
    pub(super) fn add_bags(&mut self, der: &[u8], depth: usize) -> Result<(), Fault> {
        for bag in Vec::<Bag<'_>>::from_der(der)? {
            if !bag.value.tag().is_context_specific()
                || bag.attributes.is_some_and(|set| set.tag() != Tag::Set)
            {
                return Err(Fault::Damaged);
            }
            let value = bag.value.value();
            match bag.kind {
                pkcs12::PKCS_12_KEY_BAG_OID => self.add_clear_key(Zeroizing::new(value.into())),
                pkcs12::PKCS_12_PKCS8_KEY_BAG_OID => self.add_key(value, Found::Pkcs12)?,
                pkcs12::PKCS_12_CERT_BAG_OID => {
                    let certificate = CertBag::from_der(value)?.cert_value;
                    self.clear
                        .push(Item::Certificate(certificate.as_bytes().into()));
                }
                pkcs12::PKCS_12_SAFE_CONTENTS_BAG_OID if depth < MAX_DEPTH => {
                    self.add_bags(value, depth + 1)?
                }
                pkcs12::PKCS_12_CRL_BAG_OID | pkcs12::PKCS_12_SECRET_BAG_OID => {}
                // Passing over it could lose a certificate without a word.
                _ => return Err(Fault::Damaged),
            }
        }
        Ok(())
    }
}

/// An archive's MAC, with the bytes it covers.
pub(super) struct Mac {
    hash: Hash,
    rounds: u32,
    salt: OctetString,
    tag: OctetString,
    message: Zeroizing<Vec<u8>>,
}

impl Mac {
    /// Appendix B.4.
    pub(super) fn verify(&self, passphrase: &[u8]) -> bool {
        let (hash, salt) = (self.hash, self.salt.as_bytes());
        passphrase::pkcs12_forms(passphrase).iter().any(|form| {
            hash.pkcs12_kdf(form, salt, self.rounds, Pkcs12KeyType::Mac, hash.size())
                .is_some_and(|key| hash.verify_hmac(&key, &self.message, self.tag.as_bytes()))
        })
    }
}

#[derive(Sequence)]
struct Pfx<'a> {
    version: pkcs12::pfx::Version,
    safe: ContentInfo<'a>,
    mac: Option<MacData>,
}

/// The count is optional rather than defaulted, because some writers spell out the default.
#[derive(Sequence)]
struct MacData {
    digest: DigestInfo,
    salt: OctetString,
    iterations: Option<u64>,
}

#[derive(Sequence)]
struct ContentInfo<'a> {
    kind: ObjectIdentifier,
    #[asn1(context_specific = "0", tag_mode = "EXPLICIT")]
    content: AnyRef<'a>,
}

impl<'a> ContentInfo<'a> {
    fn data(&self) -> Result<&'a [u8], Fault> {
        match self.kind {
            DATA => Ok(self.content.decode_as::<&OctetStringRef>()?.as_bytes()),
            other => Err(Fault::unsupported(other)),
        }
    }
}

#[derive(Sequence)]
struct Bag<'a> {
    kind: ObjectIdentifier,
    /// Still inside its explicit tag, so that its contents are a whole DER value.
    value: AnyRef<'a>,
    attributes: Option<AnyRef<'a>>,
}

const DATA: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.7.1");
const ENCRYPTED_DATA: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.7.6");
/// Bounds the stack that bags within bags can take.
const MAX_DEPTH: usize = 8;
