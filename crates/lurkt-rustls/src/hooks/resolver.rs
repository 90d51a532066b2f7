//! The first hook of every ClientHello: chooses the key and the group.

use std::sync::Arc;

use lurkt_proto::attest::Ask;
use rustls::{
    NamedGroup,
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};

use super::{signer, tickets};
use crate::{
    challenge,
    engine::Shared,
    pass::{self, Choice},
};

#[derive(Debug)]
pub(crate) struct ResolverHook(pub(crate) Arc<Shared>);

impl ResolvesServerCert for ResolverHook {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        tickets::end();
        pass::begin_plain(&self.0);
        // Once a scout has a key share, every later pass repeats its choice.
        let settled = pass::with(|pass| {
            pass.notes.group?;
            Some(pass.notes.choice.as_ref()?.certified.clone())
        })?;
        let certified = match settled {
            Some(certified) => certified,
            None => self.choose(hello)?,
        };
        pass::with(|pass| {
            pass.wants_random = true;
            pass.notes.identities = 0;
        });
        Some(certified)
    }
}

impl ResolverHook {
    /// A foreign key leaves no choice. The key exchange reports that, as this hook cannot.
    fn choose(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        if self.0.challenges.is_some() && challenge::find(&*self.0.channel, &hello).is_some() {
            // This ends the scout, and `Accepting` starts again with the Engine for challenges.
            pass::with(|pass| pass.notes.is_challenge = true);
            return None;
        }
        let group = self.preferred_group(hello.named_groups().unwrap_or_default());
        let ask = hello.alpn().and_then(Ask::find);
        let certified = self.0.resolver.resolve(hello)?;
        let choice = signer::held(&*certified.key).map(|info| Choice {
            certified: certified.clone(),
            info,
            group,
            ask,
        });
        pass::with(|pass| pass.notes.choice = choice);
        Some(certified)
    }

    /// The post-quantum group if both sides have it, or else the client's first choice.
    ///
    /// A client sends a share for its first choice. Left alone, rustls would rank P-384 higher
    /// and spend a round trip on a HelloRetryRequest.
    fn preferred_group(&self, offered: &[NamedGroup]) -> Option<NamedGroup> {
        let common = || {
            offered
                .iter()
                .copied()
                .filter(|group| self.0.groups.contains(group))
        };
        common()
            .find(|group| group.post_quantum_secure())
            .or_else(|| common().next())
    }
}
