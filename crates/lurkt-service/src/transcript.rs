//! The transcript hash (RFC 8446, 4.4.1), and the messages in it that the Service writes itself.
//!
//! No Engine supplies a ServerHello, so none can put its own random or key share in one.

use alloc::vec::Vec;

use lurkt_proto::{
    Block, Group, Scheme, Suite,
    hello::{ClientHello, extension},
};
use ring::digest;

use crate::schedule::block;

#[derive(Clone)]
pub(crate) struct Transcript {
    suite: Suite,
    hash: digest::Context,
}

impl Transcript {
    pub(crate) fn new(suite: Suite) -> Self {
        let hash = digest::Context::new(suite.hash());
        Self { suite, hash }
    }

    pub(crate) fn suite(&self) -> Suite {
        self.suite
    }

    pub(crate) fn hash(&self) -> Block {
        block(self.hash.clone().finish())
    }

    /// Adds bytes of messages that have been checked.
    pub(crate) fn add(&mut self, messages: &[u8]) {
        self.hash.update(messages);
    }

    /// Adds a first ClientHello and the HelloRetryRequest for `group` (RFC 8446, 4.1.4).
    pub(crate) fn add_retry(&mut self, first: &ClientHello<'_>, group: Group) {
        let hash = digest::digest(self.suite.hash(), first.bytes);
        self.add_message(MESSAGE_HASH, &[hash.as_ref()]);
        let random = digest::digest(&digest::SHA256, b"HelloRetryRequest");
        self.add_hello(first, random.as_ref(), &[&group.code().to_be_bytes()], None);
    }

    /// Adds the ServerHello (RFC 8446, 4.1.3).
    pub(crate) fn add_server_hello(
        &mut self,
        client: &ClientHello<'_>,
        random: &[u8; 32],
        (group, share): (Group, &[u8]),
        psk: Option<u16>,
    ) {
        let entry = [&group.code().to_be_bytes(), &len16(&[share]), share];
        self.add_hello(client, random, &entry, psk);
    }

    /// Adds CertificateVerify (RFC 8446, 4.4.3).
    pub(crate) fn add_signature(&mut self, scheme: Scheme, signature: &[u8]) {
        let body = [
            &scheme.code().to_be_bytes(),
            &len16(&[signature]),
            signature,
        ];
        self.add_message(CERTIFICATE_VERIFY, &body);
    }

    /// Adds Finished (RFC 8446, 4.4.4).
    pub(crate) fn add_finished(&mut self, verify_data: &[u8]) {
        self.add_message(FINISHED, &[verify_data]);
    }

    /// The extensions are in the order in which rustls writes them.
    fn add_hello(
        &mut self,
        client: &ClientHello<'_>,
        random: &[u8],
        key_share: &[&[u8]],
        psk: Option<u16>,
    ) {
        let mut extensions = Vec::with_capacity(32 + len(key_share));
        let mut add = |code: u16, body: &[&[u8]]| {
            extensions.extend(code.to_be_bytes());
            extensions.extend(len16(body));
            body.iter().for_each(|part| extensions.extend(*part));
        };
        add(extension::KEY_SHARE, key_share);
        if let Some(index) = psk {
            add(extension::PRE_SHARED_KEY, &[&index.to_be_bytes()]);
        }
        add(extension::SUPPORTED_VERSIONS, &[&TLS13.to_be_bytes()]);
        let body = [
            &[3, 3],
            random,
            &[client.session_id.len() as u8],
            client.session_id,
            &self.suite.code().to_be_bytes(),
            &[0],
            &len16(&[&extensions]),
            &extensions,
        ];
        self.add_message(SERVER_HELLO, &body);
    }

    fn add_message(&mut self, kind: u8, body: &[&[u8]]) {
        let [high, low] = len16(body);
        self.hash.update(&[kind, 0, high, low]);
        body.iter().for_each(|part| self.hash.update(part));
    }
}

fn len(parts: &[&[u8]]) -> usize {
    parts.iter().map(|part| part.len()).sum()
}

/// Shares and signatures have fixed sizes, so nothing written here comes near 64 KiB.
fn len16(parts: &[&[u8]]) -> [u8; 2] {
    (len(parts) as u16).to_be_bytes()
}

pub(crate) const TLS13: u16 = 0x0304;
const SERVER_HELLO: u8 = 2;
const CERTIFICATE_VERIFY: u8 = 15;
const FINISHED: u8 = 20;
const MESSAGE_HASH: u8 = 254;
