//! Signing on the vector path.

use alloc::vec::Vec;

use aws_lc_rs::digest::{SHA256, SHA384, digest};
use der::{Encode, asn1::UintRef};
use lurkt_mb::{ed25519, nist, rsa};
use lurkt_proto::{KeyKind, Refusal, Scheme};

use super::{Key, Partial, Vector};
use crate::Signing;

type Batch<'a, 'b> = Partial<'a, Signing<'b>, Vec<u8>>;

impl Vector {
    pub(crate) fn sign<'a, 'b>(&self, jobs: &'a [Signing<'b>]) -> Batch<'a, 'b> {
        let (mut batch, random) = (Partial::new(jobs), self.random());
        for (kind, curve, hash, least) in [
            (KeyKind::P256, &nist::P256, &SHA256, self.least.ecdsa_p256),
            (KeyKind::P384, &nist::P384, &SHA384, self.least.ecdsa_p384),
        ] {
            batch.run(
                least,
                |job| match key(job)? {
                    Key::Ecdsa(key) if job.key.kind() == kind => {
                        curve.job(key, digest(hash, job.message).as_ref())
                    }
                    _ => None,
                },
                |jobs| curve.sign(self.cpu, jobs, &random),
                |_, signature| encode_ecdsa(&signature?).map(Ok),
            );
        }
        batch.run(
            self.least.ed25519,
            |job| match key(job)? {
                Key::Ed25519(key) => Some((key, job.message)),
                _ => None,
            },
            |jobs| ed25519::sign(self.cpu, jobs),
            |_, signature| signature.map(Ok),
        );
        self.sign_rsa(&mut batch, self.least.rsa2048, |key| match key {
            Key::Rsa2048(key) => Some(key),
            _ => None,
        });
        self.sign_rsa(&mut batch, self.least.rsa4096, |key| match key {
            Key::Rsa4096(key) => Some(key),
            _ => None,
        });
        batch
    }

    fn sign_rsa<const BYTES: usize>(
        &self,
        batch: &mut Batch<'_, '_>,
        least: usize,
        of_size: fn(&Key) -> Option<&rsa::Key<BYTES>>,
    ) {
        batch.run(
            least,
            |job| Some((of_size(key(job)?)?, pss_hash(job.scheme)?, job.message)),
            |jobs| rsa::sign(self.cpu, jobs),
            // A second try on the scalar path would hide a faulty machine.
            |_, signature| Some(signature.ok_or(Refusal::Internal)),
        );
    }
}

/// The job's key, if it has a vector form and the scheme is one of its own.
fn key<'a>(job: &Signing<'a>) -> Option<&'a Key> {
    let fits = job.key.kind().schemes().contains(&job.scheme);
    job.key.vector.as_ref().filter(|_| fits)
}

fn pss_hash(scheme: Scheme) -> Option<rsa::Hash> {
    match scheme {
        Scheme::RsaPssSha256 => Some(rsa::Hash::Sha256),
        Scheme::RsaPssSha384 => Some(rsa::Hash::Sha384),
        Scheme::RsaPssSha512 => Some(rsa::Hash::Sha512),
        _ => None,
    }
}

/// An `ECDSA-Sig-Value`: a sequence of two integers (RFC 8446, 4.2.3).
fn encode_ecdsa(signature: &nist::Signature) -> Option<Vec<u8>> {
    let [r, s] = signature.parts().map(UintRef::new);
    [r.ok()?, s.ok()?].to_der().ok()
}
