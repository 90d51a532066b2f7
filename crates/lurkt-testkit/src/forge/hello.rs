//! A ClientHello whose every part can be changed.

use lurkt_proto::{Group, Scheme, Suite, hello::extension::*};

use super::{Extension, codes, message, protocols, table, vector};

/// The X25519 share of the private key 1. With it, the shared secret is the server's share.
pub const BASE_POINT: [u8; 32] = {
    let mut point = [0; 32];
    point[0] = 9;
    point
};

/// A ClientHello. The default is for `localhost`, offers everything and shares [`BASE_POINT`].
#[derive(Clone)]
pub struct ClientHello {
    /// `legacy_session_id`
    pub session_id: Vec<u8>,
    /// The cipher suites, as their bytes.
    pub suites: Vec<u8>,
    /// `legacy_compression_methods`
    pub compression: Vec<u8>,
    /// The extensions, in order.
    pub extensions: Vec<Extension>,
}

impl Default for ClientHello {
    fn default() -> Self {
        let suites = Suite::ALL.iter().map(|suite| suite.code());
        let groups = Group::ALL.iter().map(|group| group.code());
        let schemes = Scheme::ALL.iter().map(|scheme| scheme.code());
        Self {
            session_id: vec![7; 32],
            suites: suites.flat_map(u16::to_be_bytes).collect(),
            compression: vec![0],
            extensions: vec![
                (SUPPORTED_VERSIONS, codes(1, [0x0304])),
                (SUPPORTED_GROUPS, codes(2, groups)),
                (SIGNATURE_ALGORITHMS, codes(2, schemes)),
                (ALPN, protocols(&["h2", "http/1.1"])),
                (PSK_MODES, vector(1, &[1])),
            ],
        }
        .named("localhost")
        .sharing(Group::X25519, &BASE_POINT)
    }
}

impl ClientHello {
    /// Puts this extension last, in place of any other with its code point.
    pub fn with(self, code: u16, body: Vec<u8>) -> Self {
        let mut hello = self.without(code);
        hello.extensions.push((code, body));
        hello
    }

    /// Removes an extension.
    pub fn without(mut self, code: u16) -> Self {
        self.extensions.retain(|(other, _)| *other != code);
        self
    }

    /// Sets the server name.
    pub fn named(self, name: &str) -> Self {
        let entry = [vec![0], vector(2, name.as_bytes())].concat();
        self.with(SERVER_NAME, vector(2, &entry))
    }

    /// Sets the only key share.
    pub fn sharing(self, group: Group, share: &[u8]) -> Self {
        self.with(KEY_SHARE, table(&[(group.code(), share.to_vec())]))
    }

    /// Offers PSKs.
    pub fn offering(self, identities: &[&[u8]], binders: &[&[u8]]) -> Self {
        let identity = |bytes: &&[u8]| [vector(2, bytes), vec![0; 4]].concat();
        let identities: Vec<_> = identities.iter().flat_map(identity).collect();
        let binders: Vec<_> = binders.iter().flat_map(|bytes| vector(1, bytes)).collect();
        let body = [vector(2, &identities), vector(2, &binders)].concat();
        self.with(PRE_SHARED_KEY, body)
    }

    /// The handshake message.
    pub fn encode(&self) -> Vec<u8> {
        let body = [
            vec![3, 3],
            vec![0xc1; 32],
            vector(1, &self.session_id),
            vector(2, &self.suites),
            vector(1, &self.compression),
            table(&self.extensions),
        ];
        message(1, &body.concat())
    }
}
