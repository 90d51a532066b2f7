//! Checks what the CA returned, before it replaces a certificate that works.

use std::collections::BTreeSet;

use rustls::pki_types::{CertificateDer, pem::PemObject};
use x509_parser::parse_x509_certificate;

use crate::certificate::Summary;

/// The chain and its leaf's summary, or what is wrong with it. Its dates are left to the caller.
pub(super) fn check(
    pem: &str,
    spki: &[u8],
    names: &BTreeSet<String>,
) -> Result<(Vec<Vec<u8>>, Summary), &'static str> {
    let chain = CertificateDer::pem_slice_iter(pem.as_bytes()).map(|der| der.map(|it| it.to_vec()));
    let chain: Vec<_> = chain.collect::<Result<_, _>>().map_err(|_| DAMAGED)?;
    let parse = |der| parse_x509_certificate(der).map(|(_, certificate)| certificate);
    let parsed: Result<Vec<_>, _> = chain.iter().map(|der| parse(der)).collect();
    let parsed = parsed.map_err(|_| DAMAGED)?;
    if parsed.first().ok_or(DAMAGED)?.public_key().raw != spki {
        return Err("it is for another key");
    }
    // RFC 8555, 9.1.
    if !parsed.is_sorted_by(|child, parent| child.issuer().as_raw() == parent.subject().as_raw()) {
        return Err("its issuers are not in order");
    }
    let leaf = Summary::of(&chain[0]).ok_or(DAMAGED)?;
    match has_names(&leaf, names) {
        true => Ok((chain, leaf)),
        false => Err("it has other names than those asked for"),
    }
}

pub(super) fn has_names(leaf: &Summary, names: &BTreeSet<String>) -> bool {
    let theirs = leaf.names.iter().map(|name| name.to_ascii_lowercase());
    theirs.collect::<BTreeSet<_>>() == *names
}

const DAMAGED: &str = "it is not a chain of certificates in PEM";
