//! What a client asks of a server.

use lurkt::KeyKind;
use lurkt_testkit::{Authority, Identity};
use rustls::NamedGroup;

use crate::{SERVER_NAME, Suite};

/// One GET, by default on a new connection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Workload {
    pub(crate) suite: Suite,
    pub(crate) resumes: bool,
    pub(crate) body_len: usize,
    /// Whether each client keeps one connection for all of its GETs.
    pub(crate) keeps_alive: bool,
    /// How many sites the connections go to in turn. See [`site_name`].
    pub(crate) sites: usize,
    /// Whether the client polls instead of sleeping. On loopback, the server pays for waking it.
    pub(crate) polls: bool,
}

impl Workload {
    pub(crate) const P256: Self = Self::full("P-256/X25519", KeyKind::P256, NamedGroup::X25519);
    pub(crate) const RSA: Self =
        Self::full("RSA-2048/X25519", KeyKind::Rsa2048, NamedGroup::X25519);
    pub(crate) const P384: Self = Self::full("P-384/P-384", KeyKind::P384, NamedGroup::secp384r1);
    pub(crate) const HYBRID: Self = Self::full(
        "P-256/X25519MLKEM768",
        KeyKind::P256,
        NamedGroup::X25519MLKEM768,
    );
    pub(crate) const RESUMED: Self = Self {
        resumes: true,
        ..Self::full("resumed", KeyKind::P256, NamedGroup::X25519)
    };

    /// A key of its type, with a certificate.
    pub(crate) fn identity(self) -> Identity {
        Authority::shared().issue(self.suite.key, &[SERVER_NAME])
    }

    const fn full(name: &'static str, key: KeyKind, group: NamedGroup) -> Self {
        Self {
            suite: Suite { name, key, group },
            resumes: false,
            body_len: 1 << 10,
            keeps_alive: false,
            sites: 1,
            polls: false,
        }
    }
}

/// The host name of one of many sites, from 0.
pub(crate) fn site_name(number: usize) -> String {
    match number {
        0 => SERVER_NAME.into(),
        _ => format!("site-{number}.test"),
    }
}
