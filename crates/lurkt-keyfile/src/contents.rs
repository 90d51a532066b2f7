//! Everything in one file, and picking the key or the certificates out of it.

use std::path::Path;

use crate::certificate::Certificate;
use crate::item::Item;
use crate::{Found, PrivateKey, Problem, asn1, file, pem};

/// The items of a file, in order.
pub(crate) struct Contents(pub(crate) Vec<Item>);

impl Contents {
    pub(crate) fn read(path: &Path) -> Result<Self, Problem> {
        let bytes = file::read(path)?;
        // The tag of a SEQUENCE is also the digit 0, with which text may start.
        let binary = bytes.first() == Some(&0x30) && bytes.iter().take(16).any(|byte| *byte <= 6);
        let items = if binary {
            der_items(&bytes)
        } else {
            pem_items(&bytes)
        };
        match items {
            Ok(items) if !items.is_empty() => Ok(Self(items)),
            items => match Item::from_signature(&bytes) {
                Some(item) => Ok(Self(vec![item])),
                None => items.map(Self),
            },
        }
    }

    pub(crate) fn has_key(&self) -> bool {
        (self.0.iter()).any(|item| {
            matches!(
                item,
                Item::Key(..) | Item::EncryptedKey(_) | Item::EncryptedPem
            )
        })
    }

    pub(crate) fn has_certificate(&self) -> bool {
        (self.0.iter()).any(|item| matches!(item, Item::Certificate(_)))
    }

    /// The file's only key, which may be repeated in any format.
    pub(crate) fn key(&self) -> Result<PrivateKey, Problem> {
        let mut only: Option<PrivateKey> = None;
        for item in &self.0 {
            let key = match item {
                Item::Key(format, der) => PrivateKey::parse(*format, der)?,
                Item::EncryptedKey(_) => return Err(Problem::Encrypted),
                Item::EncryptedPem => return Err(Problem::EncryptedPem),
                Item::Certificate(_) | Item::Archive(_) | Item::Other(_) => continue,
            };
            if only
                .as_ref()
                .is_some_and(|first| first.spki() != key.spki())
            {
                return Err(Problem::SeveralKeys);
            }
            only = Some(key);
        }
        only.ok_or_else(|| Problem::NoKey(self.found()))
    }

    /// All of the file's certificates; there is at least one.
    pub(crate) fn certificates(&self) -> Result<Vec<Certificate>, Problem> {
        let mut all = Vec::new();
        for item in &self.0 {
            match item {
                Item::Certificate(der) => {
                    let position = all.len() + 1;
                    let parsed = Certificate::parse(der);
                    all.push(parsed.map_err(|_| Problem::DamagedCertificate { position })?);
                }
                Item::Other(
                    found @ (Found::Pkcs7 { .. } | Found::Pkcs12 | Found::TrustedCertificate),
                ) => {
                    return Err(Problem::WrappedCertificates(*found));
                }
                Item::Archive(_) => return Err(Problem::WrappedCertificates(Found::Pkcs12)),
                _ => {}
            }
        }
        if all.is_empty() {
            return Err(Problem::NoCertificate(self.found()));
        }
        Ok(all)
    }

    /// The item that best describes a file which lacks what was asked for.
    fn found(&self) -> Found {
        (self.0.iter())
            .map(|item| match item {
                Item::Key(..) | Item::EncryptedKey(_) | Item::EncryptedPem => Found::PrivateKey,
                Item::Certificate(_) => Found::Certificate,
                Item::Archive(_) => Found::Pkcs12,
                Item::Other(found) => *found,
            })
            .min_by_key(|found| matches!(found, Found::Parameters | Found::Unknown))
            .unwrap_or(Found::Unknown)
    }
}

/// DER values back to back, as `cat` leaves them, and perhaps a final line end.
fn der_items(mut bytes: &[u8]) -> Result<Vec<Item>, Problem> {
    let mut items = Vec::new();
    while !bytes.is_empty() {
        if bytes.starts_with(b"-----") {
            return Err(Problem::MixedEncodings);
        }
        let (der, rest) = asn1::split_first(bytes).ok_or(Problem::DamagedDer)?;
        items.push(Item::from_der(der).ok_or(Problem::DamagedDer)?);
        bytes = rest.trim_ascii_start();
    }
    Ok(items)
}

fn pem_items(bytes: &[u8]) -> Result<Vec<Item>, Problem> {
    let text = file::text(bytes)?;
    if text.trim().is_empty() {
        return Err(Problem::Empty);
    }
    if !text.contains("BEGIN") && !text.contains("-----END") {
        return Ok(Vec::new());
    }
    pem::blocks(&text)?.iter().map(Item::from_pem).collect()
}
