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
    fn start(&self) -> Result<Box<dyn ActiveKeyExchange>, Error> {
        Err(Error::General(
            "lurkt's provider is for servers only".into(),
        ))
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

    /// Leaves rustls only the group that the resolver chose.
    fn usable_for_version(&self, version: ProtocolVersion) -> bool {
        let chosen = pass::with(|pass| pass.notes.choice.as_ref()?.group).flatten();
        self.base.usable_for_version(version) && chosen.is_none_or(|chosen| chosen == self.name())
    }
}
