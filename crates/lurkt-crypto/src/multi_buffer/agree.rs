//! Key agreement on the vector path.

use core::mem;

use lurkt_mb::{Agreed, nist, x25519};
use lurkt_proto::Group;
use rustls::crypto::{CompletedKeyExchange, aws_lc_rs::kx_group::MLKEM768};

use super::{Partial, Vector};
use crate::Agreement;

impl Vector {
    pub(crate) fn agree<'a, 'b>(
        &self,
        jobs: &'a [Agreement<'b>],
    ) -> Partial<'a, Agreement<'b>, CompletedKeyExchange> {
        let (mut batch, random) = (Partial::new(jobs), self.random());
        let answer = |job: &Agreement<'_>, agreed: Option<_>| complete(job, agreed?).map(Ok);
        batch.run(
            self.least.x25519,
            |job| match job.group {
                Group::X25519 => x25519::Share::new(job.peer),
                Group::X25519MlKem768 => x25519::Share::new(job.peer.get(ML_KEM_KEY..)?),
                _ => None,
            },
            |peers| x25519::agree(self.cpu, peers, &random),
            answer,
        );
        for (group, curve, least) in [
            (Group::P256, &nist::P256, self.least.ecdh_p256),
            (Group::P384, &nist::P384, self.least.ecdh_p384),
        ] {
            batch.run(
                least,
                |job| (job.group == group).then(|| curve.point(job.peer))?,
                |peers| curve.agree(self.cpu, peers, &random),
                answer,
            );
        }
        batch
    }
}

/// Puts the ML-KEM half, if the group has one, in front (draft-ietf-tls-ecdhe-mlkem).
fn complete(job: &Agreement<'_>, mut agreed: Agreed) -> Option<CompletedKeyExchange> {
    let (pub_key, secret) = if job.group == Group::X25519MlKem768 {
        let first = MLKEM768
            .start_and_complete(job.peer.get(..ML_KEM_KEY)?)
            .ok()?;
        let secret = [first.secret.secret_bytes(), &agreed.secret].concat();
        ([first.pub_key, agreed.public].concat(), secret)
    } else {
        (agreed.public, mem::take(&mut *agreed.secret))
    };
    Some(CompletedKeyExchange {
        group: job.group.code().into(),
        pub_key,
        secret: secret.into(),
    })
}

/// The length of an ML-KEM-768 encapsulation key.
const ML_KEM_KEY: usize = 1184;
