//! A key exchange group whose ephemeral key may be in the Service.

use lurkt_proto::Group;
use rustls::{
    Error, NamedGroup, ProtocolVersion,
    crypto::{ActiveKeyExchange, CompletedKeyExchange, SupportedKxGroup},
};

use crate::{AcceptError, pass};

#[derive(Debug)]
pub(super) struct GroupHook {
    pub(super) base: &'static dyn SupportedKxGroup,
    pub(super) group: Group,
}

impl SupportedKxGroup for GroupHook {
    /// A server calls this only in TLS 1.2.
    fn start(&self) -> Result<Box<dyn ActiveKeyExchange>, Error> {
        let exchange = pass::with(|pass| pass.start_tls12(self.group, self.base));
        exchange
            .ok_or_else(super::unbound)?
            .map_err(AcceptError::into_tls)
    }

    fn start_and_complete(&self, peer: &[u8]) -> Result<CompletedKeyExchange, Error> {
        let exchange = pass::with(|pass| pass.exchange(self.group, self.base, peer));
        exchange
            .ok_or_else(super::unbound)?
            .map_err(AcceptError::into_tls)
    }

    fn name(&self) -> NamedGroup {
        self.base.name()
    }

    /// Leaves rustls only the group that the resolver chose, and none for a version that the key
    /// does not serve. No earlier hook is told the version.
    fn usable_for_version(&self, version: ProtocolVersion) -> bool {
        let wanted = |pass: &mut pass::Pass| {
            let tls13 = version == ProtocolVersion::TLSv1_3;
            pass.is_tls13 = tls13;
            let chosen = pass.notes.choice.as_ref().and_then(|choice| choice.group);
            let chosen = chosen.filter(|group| tls13 || !group.post_quantum_secure());
            (tls13 || pass.allows_tls12()) && chosen.is_none_or(|chosen| chosen == self.name())
        };
        self.base.usable_for_version(version) && pass::with(wanted).unwrap_or(true)
    }
}
