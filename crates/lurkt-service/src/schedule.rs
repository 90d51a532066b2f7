//! The TLS 1.3 key schedule (RFC 8446, 7.1). Each stage is a type that holds only its own secrets.

use lurkt_proto::{Block, Suite, Traffic};
use ring::{digest, hmac};
use spin::Once;

use crate::transcript::Transcript;

/// A secret from which others are derived.
#[derive(Clone)]
pub(crate) struct Secret {
    suite: Suite,
    key: hmac::Key,
}

impl Secret {
    pub(crate) fn new(suite: Suite, bytes: &[u8]) -> Self {
        let key = hmac::Key::new(suite.hmac(), bytes);
        Self { suite, key }
    }

    /// The resumption master secret, if this is a master secret.
    pub(crate) fn resumption(&self, hash: &[u8]) -> Self {
        self.derive(b"res master", hash)
    }

    /// A ticket's PSK, if this is a resumption master secret (RFC 8446, 4.6.1).
    pub(crate) fn psk(&self, nonce: &[u8]) -> Block {
        self.expand(b"resumption", nonce)
    }

    /// 32 bytes of TLS-Exporter with no context, if this is an exporter master secret (RFC 8446, 7.5).
    pub(crate) fn export(&self, label: &[u8]) -> [u8; 32] {
        let empty_hash = &Constants::of(self.suite).empty_hash;
        let block = self
            .derive(label, empty_hash)
            .first_block(b"exporter", empty_hash, 32);
        let mut value = [0; 32];
        value.copy_from_slice(&block[..32]);
        value
    }

    /// HKDF-Expand-Label for one hash length.
    fn expand(&self, label: &[u8], context: &[u8]) -> Block {
        self.first_block(label, context, self.suite.hash().output_len() as u8)
    }

    /// The first block of HKDF-Expand-Label for `len` bytes, which is a single HMAC (RFC 5869, 2.3).
    fn first_block(&self, label: &[u8], context: &[u8], len: u8) -> Block {
        let mut mac = hmac::Context::with_key(&self.key);
        mac.update(&[
            0,
            len,
            6 + label.len() as u8,
            b't',
            b'l',
            b's',
            b'1',
            b'3',
            b' ',
        ]);
        mac.update(label);
        mac.update(&[context.len() as u8]);
        mac.update(context);
        mac.update(&[1]);
        block(mac.sign())
    }

    fn derive(&self, label: &[u8], context: &[u8]) -> Self {
        Self::new(self.suite, &self.expand(label, context))
    }

    /// HMAC under this secret, which is also HKDF-Extract with it as the salt.
    fn mac(&self, input: &[u8]) -> Block {
        block(hmac::sign(&self.key, input))
    }

    /// The salt of the next stage.
    fn derived(&self) -> Self {
        self.derive(b"derived", &Constants::of(self.suite).empty_hash)
    }

    /// The MAC in a Finished message or a PSK binder (RFC 8446, 4.4.4).
    fn verify_data(&self, hash: &[u8]) -> Block {
        self.derive(b"finished", &[]).mac(hash)
    }

    fn traffic(&self, client: &[u8], server: &[u8], hash: Block) -> Traffic {
        Traffic {
            client: self.expand(client, &hash).into(),
            server: self.expand(server, &hash).into(),
            hash,
        }
    }
}

impl Drop for Secret {
    fn drop(&mut self) {
        // ring does not wipe its keys, so overwrite this one with a public one.
        self.key = Constants::of(Suite::Aes128Gcm).zero_salt.clone();
        zeroize::optimization_barrier(&self.key);
    }
}

/// The early secret of a resumed handshake. It gives no early traffic secret: there is no 0-RTT.
pub(crate) struct Early(Secret);

impl Early {
    pub(crate) fn new(suite: Suite, psk: &[u8]) -> Self {
        let early = hmac::sign(&Constants::of(suite).zero_salt, psk);
        Self(Secret::new(suite, early.as_ref()))
    }

    /// The binder for a truncated transcript. The binder key goes no further than this.
    pub(crate) fn binder(&self, hash: &[u8]) -> Block {
        let empty_hash = &Constants::of(self.0.suite).empty_hash;
        self.0.derive(b"res binder", empty_hash).verify_data(hash)
    }
}

/// The secrets between ServerHello and the server's Finished.
#[derive(Clone)]
pub(crate) struct Handshake {
    client: Block,
    server: Block,
    master: Block,
}

impl Handshake {
    /// Mixes in the shared secret, with `transcript` at ServerHello.
    pub(crate) fn new(
        early: Option<Early>,
        shared: &[u8],
        transcript: &Transcript,
    ) -> (Self, Traffic) {
        let suite = transcript.suite();
        let secret = match early {
            Some(early) => early.0.derived().mac(shared),
            None => block(hmac::sign(&Constants::of(suite).salt_without_psk, shared)),
        };
        let secret = Secret::new(suite, &secret);
        let traffic = secret.traffic(b"c hs traffic", b"s hs traffic", transcript.hash());
        let stage = Self {
            client: Block::clone(&traffic.client),
            server: Block::clone(&traffic.server),
            master: secret.derived().mac(zeros(suite)),
        };
        (stage, traffic)
    }

    /// Adds the server's Finished, and gives the application traffic and exporter secrets.
    pub(crate) fn finish(self, mut transcript: Transcript) -> (Master, Traffic, Block) {
        let suite = transcript.suite();
        transcript.add_finished(&Secret::new(suite, &self.server).verify_data(&transcript.hash()));
        let secret = Secret::new(suite, &self.master);
        let traffic = secret.traffic(b"c ap traffic", b"s ap traffic", transcript.hash());
        let exporter = secret.expand(b"exp master", &traffic.hash);
        let stage = Master {
            bytes: self.master,
            client: self.client,
            secret,
            transcript,
        };
        (stage, traffic, exporter)
    }
}

/// The master secret, after the server's Finished.
pub(crate) struct Master {
    pub(crate) bytes: Block,
    client: Block,
    secret: Secret,
    transcript: Transcript,
}

impl Master {
    /// The resumption master secret of a handshake in which the client sends only Finished,
    /// which the Service can compute itself (RFC 8446, 4.6.1).
    pub(crate) fn resumption(&mut self) -> Secret {
        let client = Secret::new(self.secret.suite, &self.client);
        self.transcript
            .add_finished(&client.verify_data(&self.transcript.hash()));
        self.secret.resumption(&self.transcript.hash())
    }
}

/// The public values that every schedule on one hash starts from.
struct Constants {
    empty_hash: Block,
    zero_salt: hmac::Key,
    salt_without_psk: hmac::Key,
}

impl Constants {
    fn of(suite: Suite) -> &'static Self {
        static BY_SUITE: [Once<Constants>; 3] = [const { Once::new() }; 3];
        BY_SUITE[suite as usize].call_once(|| {
            let empty_hash = block(digest::digest(suite.hash(), &[]));
            let zero_salt = hmac::Key::new(suite.hmac(), zeros(suite));
            // Dropping a `Secret` reads these constants, so this public one is not dropped.
            let early = hmac::sign(&zero_salt, zeros(suite));
            let early = core::mem::ManuallyDrop::new(Secret::new(suite, early.as_ref()));
            let salt = early.expand(b"derived", &empty_hash);
            Self {
                salt_without_psk: hmac::Key::new(suite.hmac(), &salt),
                empty_hash,
                zero_salt,
            }
        })
    }
}

fn zeros(suite: Suite) -> &'static [u8] {
    &[0; Block::MAX_LEN][..suite.hash().output_len()]
}

/// An output of a suite's hash or HMAC.
pub(crate) fn block(output: impl AsRef<[u8]>) -> Block {
    Block::new(output.as_ref()).expect("no suite's hash is longer than a block")
}
