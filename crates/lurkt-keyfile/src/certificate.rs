//! The parts of a certificate that place it in a chain.

use der::asn1::OctetString;
use der::{Decode, Encode};
use x509_cert::certificate::{CertificateInner, Raw};
use x509_cert::ext::pkix::{AuthorityKeyIdentifier, SubjectKeyIdentifier};
use x509_cert::name::Name;

/// A certificate's own bytes, with its names and key.
pub(crate) struct Certificate {
    pub(crate) der: Vec<u8>,
    pub(crate) spki: Vec<u8>,
    /// Enough to find it in a file: its subject, issuer and expiry.
    pub(crate) description: String,
    subject: String,
    issuer: String,
    key_id: Option<OctetString>,
    issuer_key_id: Option<OctetString>,
}

impl Certificate {
    pub(crate) fn parse(der: &[u8]) -> der::Result<Self> {
        let parsed = CertificateInner::<Raw>::from_der(der)?;
        let tbs = parsed.tbs_certificate();
        // Key identifiers only refine the match by name, so unreadable ones count as absent.
        let key_id = tbs.get_extension::<SubjectKeyIdentifier>().ok().flatten();
        let issuer_key_id = tbs.get_extension::<AuthorityKeyIdentifier>().ok().flatten();
        let (subject, issuer) = (text(tbs.subject()), text(tbs.issuer()));
        let expiry = tbs.validity().not_after;
        Ok(Self {
            der: der.to_vec(),
            spki: tbs.subject_public_key_info().to_der()?,
            description: format!("{subject:?} (issued by {issuer:?}, valid until {expiry})"),
            subject: fold(&subject),
            issuer: fold(&issuer),
            key_id: key_id.map(|(_, id)| id.0),
            issuer_key_id: issuer_key_id.and_then(|(_, id)| id.key_identifier),
        })
    }

    /// Whether `child` names this certificate as its issuer. No signature is checked.
    pub(crate) fn issued(&self, child: &Self) -> bool {
        self.subject == child.issuer
            && match (&self.key_id, &child.issuer_key_id) {
                (Some(own), Some(wanted)) => own == wanted,
                _ => true,
            }
    }

    /// Whether both certify the same name and key, as the copies of a cross-signed CA do.
    pub(crate) fn is_twin_of(&self, other: &Self) -> bool {
        self.subject == other.subject && self.spki == other.spki
    }
}

fn text(name: &Name) -> String {
    use std::fmt::Write;

    // `to_string` would panic on an attribute that cannot be shown.
    let mut text = String::new();
    let _ = write!(text, "{name}");
    text
}

/// RFC 5280 section 7.1: case and runs of spaces do not tell names apart.
fn fold(name: &str) -> String {
    name.split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
        .to_lowercase()
}
