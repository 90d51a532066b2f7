//! Finding the leaf for a key and putting its issuers in order.

use std::collections::BTreeSet;
use std::path::Path;

use der::Decode;
use pkcs8::SubjectPublicKeyInfoRef;
use rustls_pki_types::CertificateDer;

use crate::Problem;
use crate::certificate::Certificate;

/// The chain for `spki`, with every distinct certificate in it. `key` is for messages only.
pub(crate) fn build(
    mut all: Vec<Certificate>,
    spki: &[u8],
    key: Option<&Path>,
) -> Result<Vec<Vec<u8>>, Problem> {
    let mut seen = BTreeSet::new();
    all.retain(|one| seen.insert(one.der.clone()));

    let (leaves, others): (Vec<_>, Vec<_>) = all.into_iter().partition(|one| one.spki == spki);
    match &leaves[..] {
        [leaf] => check_leaf(leaf)?,
        [] if others.iter().any(|one| same_key(&one.spki, spki)) => {
            return Err(Problem::LeafKeyEncoding);
        }
        [] => {
            let (key, certificates) = (key.map(Into::into), describe(&others));
            return Err(Problem::KeyMismatch { key, certificates });
        }
        _ => return Err(Problem::SeveralLeaves(describe(&leaves))),
    }
    order(leaves, others)
}

/// Follows issuers upward as far as they go, then steps back for each other path, so that a
/// cross-signed chain is kept whole (RFC 8446 section 4.4.2). Ties keep the file's order.
fn order(mut chain: Vec<Certificate>, mut rest: Vec<Certificate>) -> Result<Vec<Vec<u8>>, Problem> {
    let mut path = vec![0];
    while let Some(&top) = path.last() {
        let child = &chain[top];
        let next = (rest.iter().position(|one| one.issued(child)))
            .or_else(|| rest.iter().position(|one| one.is_twin_of(child)));
        if let Some(next) = next {
            path.push(chain.len());
            chain.push(rest.remove(next));
        } else {
            path.pop();
        }
    }
    if !rest.is_empty() {
        let (leaf, unrelated) = (chain[0].description.clone(), describe(&rest));
        return Err(Problem::UnrelatedCertificates { leaf, unrelated });
    }
    Ok(chain.into_iter().map(|one| one.der).collect())
}

fn check_leaf(leaf: &Certificate) -> Result<(), Problem> {
    match webpki::EndEntityCert::try_from(&CertificateDer::from(&leaf.der[..])) {
        Ok(_) => Ok(()),
        Err(webpki::Error::UnsupportedCertVersion) => Err(Problem::LeafVersion),
        Err(error) => Err(Problem::UnusableLeaf(error.to_string())),
    }
}

/// Whether `theirs` is the key `ours` under other parameters or as a compressed point.
fn same_key(theirs: &[u8], ours: &[u8]) -> bool {
    let bits = |der| {
        SubjectPublicKeyInfoRef::from_der(der)
            .ok()?
            .subject_public_key
            .as_bytes()
    };
    match (bits(theirs), bits(ours)) {
        (Some([2 | 3, x @ ..]), Some([4, xy @ ..])) => xy.len() == 2 * x.len() && xy.starts_with(x),
        (Some(theirs), Some(ours)) => theirs == ours,
        _ => false,
    }
}

fn describe(certificates: &[Certificate]) -> Vec<String> {
    certificates
        .iter()
        .map(|one| one.description.clone())
        .collect()
}
