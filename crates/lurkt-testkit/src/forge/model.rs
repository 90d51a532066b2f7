//! What a client computes (RFC 8446, 4.4 and 7.1), on aws-lc-rs where the Service uses ring.

use aws_lc_rs::{digest, hkdf, hmac, signature};
use lurkt_proto::{Closing, Mode, Opening, Scheme, Signature, Suite, Traffic};

use super::{Call, message, table, vector};

/// A ticket, and the PSK that its client computed.
#[derive(Clone)]
pub struct Session {
    /// The ticket.
    pub ticket: Vec<u8>,
    /// The PSK.
    pub psk: Vec<u8>,
}

/// A client's view of a finished handshake.
pub struct Model {
    /// The handshake secret.
    pub handshake: Vec<u8>,
    /// The master secret.
    pub master: Vec<u8>,
    /// The resumption master secret, if the client sends only Finished.
    pub resumption: Vec<u8>,
    /// The tickets, if the client sends only Finished.
    pub sessions: Vec<Session>,
    hash: Hash,
}

impl Model {
    /// As [`Self::check_with`], for a passive key or a client that shared the base point.
    #[track_caller]
    pub fn check(call: &Call, opening: &Opening, closing: &Closing) -> Self {
        let shared = match call.mode {
            Mode::Active => &opening.share,
            _ => &call.secret,
        };
        Self::check_with(call, opening, closing, shared)
    }

    /// Asserts that every hash, secret and signature in a reply is the one that the client has.
    #[track_caller]
    pub fn check_with(call: &Call, opening: &Opening, closing: &Closing, shared: &[u8]) -> Self {
        let hash = Hash::of(call.suite);
        let offer = call.offer.as_ref().filter(|_| opening.resumed);
        let mut transcript = hellos(call, &opening.share, offer.map(|offer| offer.index));
        let zeros = vec![0; hash.len()];
        let early = hash.mac(&zeros, offer.map_or(&zeros, |offer| &offer.session.psk));
        let handshake = hash.mac(&hash.derive(&early, "derived", &[]), shared);
        hash.check(&opening.handshake, &handshake, "hs", &transcript);

        transcript.extend(offer.map_or(&call.flight, |offer| &offer.flight));
        assert_eq!(closing.signature.is_some(), offer.is_none());
        if let Some(signature) = &closing.signature {
            assert!(verifies(call, &transcript, signature), "bad signature");
            let scheme = call.scheme.unwrap().code().to_be_bytes();
            let body = [&scheme[..], &vector(2, &signature.bytes)].concat();
            transcript.extend(message(15, &body));
        }
        let finished = hash.finished(&opening.handshake.server, &transcript);
        transcript.extend(message(20, &finished));
        let master = hash.mac(&hash.derive(&handshake, "derived", &[]), &zeros);
        hash.check(&closing.application, &master, "ap", &transcript);
        let exporter = hash.derive(&master, "exp master", &transcript);
        assert_eq!(**closing.exporter, exporter);

        let finished = hash.finished(&opening.handshake.client, &transcript);
        transcript.extend(message(20, &finished));
        let resumption = hash.derive(&master, "res master", &transcript);
        let tickets = closing.tickets.issued.iter();
        Self {
            sessions: tickets.map(|id| hash.session(&resumption, id)).collect(),
            handshake,
            master,
            resumption,
            hash,
        }
    }

    /// The session behind `ticket` if the transcript through the client's Finished has this hash.
    pub fn completed(&self, ticket: &[u8], hash: &[u8]) -> Session {
        let resumption = self.hash.expand(&self.master, "res master", hash);
        self.hash.session(&resumption, ticket)
    }

    /// Whether `signature` is for the full handshake `call` with this server share.
    pub fn signs(call: &Call, share: &[u8], signature: &Signature) -> bool {
        let transcript = [hellos(call, share, None), call.flight.clone()].concat();
        verifies(call, &transcript, signature)
    }
}

/// The binder of a truncated ClientHello (RFC 8446, 4.2.11.2).
pub(super) fn binder(call: &Call, psk: &[u8], truncated: &[u8]) -> Vec<u8> {
    let hash = Hash::of(call.suite);
    let early = hash.mac(&vec![0; hash.len()], psk);
    let key = hash.derive(&early, "res binder", &[]);
    hash.finished(&key, &[&retry(call), truncated].concat())
}

/// The transcript through ServerHello.
fn hellos(call: &Call, share: &[u8], psk: Option<u16>) -> Vec<u8> {
    let seed = [&call.nonce[..], b"tls13 pfs srv"].concat();
    let share = [&call.group.code().to_be_bytes()[..], &vector(2, share)].concat();
    let server = server_hello(call, &call.hello, &seed, share, psk);
    [retry(call), call.hello.clone(), server].concat()
}

/// The transcript through HelloRetryRequest, which is empty if there was none.
fn retry(call: &Call) -> Vec<u8> {
    let Some(first) = &call.retried else {
        return Vec::new();
    };
    let group = call.group.code().to_be_bytes().to_vec();
    let request = server_hello(call, first, b"HelloRetryRequest", group, None);
    [message(254, &Hash::of(call.suite).digest(first)), request].concat()
}

/// The answer to `client` whose random is the SHA-256 of `seed`.
fn server_hello(
    call: &Call,
    client: &[u8],
    seed: &[u8],
    key: Vec<u8>,
    psk: Option<u16>,
) -> Vec<u8> {
    let mut extensions = vec![(51, key)];
    extensions.extend(psk.map(|index| (41, index.to_be_bytes().to_vec())));
    extensions.push((43, vec![3, 4]));
    let session_id = &client[38..39 + usize::from(client[38])];
    let random = digest::digest(&digest::SHA256, seed);
    let body = [
        &[3, 3],
        random.as_ref(),
        session_id,
        &call.suite.code().to_be_bytes(),
        &[0],
        &table(&extensions),
    ];
    message(2, &body.concat())
}

fn verifies(call: &Call, transcript: &[u8], signature: &Signature) -> bool {
    let algorithm: &dyn signature::VerificationAlgorithm = match call.scheme.unwrap() {
        Scheme::EcdsaP256 => &signature::ECDSA_P256_SHA256_ASN1,
        Scheme::EcdsaP384 => &signature::ECDSA_P384_SHA384_ASN1,
        Scheme::Ed25519 => &signature::ED25519,
        Scheme::RsaPssSha256 => &signature::RSA_PSS_2048_8192_SHA256,
        Scheme::RsaPssSha384 => &signature::RSA_PSS_2048_8192_SHA384,
        Scheme::RsaPssSha512 => &signature::RSA_PSS_2048_8192_SHA512,
        other => panic!("the model cannot verify {other:?}"),
    };
    let hash = Hash::of(call.suite).digest(transcript);
    let context = b"TLS 1.3, server CertificateVerify\0";
    let content = [&[0x20; 64][..], context, &hash].concat();
    let key = signature::UnparsedPublicKey::new(algorithm, &call.key.spki);
    key.verify(&content, &signature.bytes).is_ok() && *signature.hash == hash
}

#[derive(Clone, Copy)]
struct Hash(hkdf::Algorithm);

impl Hash {
    fn of(suite: Suite) -> Self {
        Self(match suite.code() {
            0x1302 => hkdf::HKDF_SHA384,
            _ => hkdf::HKDF_SHA256,
        })
    }

    fn len(self) -> usize {
        self.0.hmac_algorithm().tag_len()
    }

    fn digest(self, bytes: &[u8]) -> Vec<u8> {
        let algorithm = self.0.hmac_algorithm().digest_algorithm();
        digest::digest(algorithm, bytes).as_ref().to_vec()
    }

    /// HMAC, which is also HKDF-Extract.
    fn mac(self, key: &[u8], bytes: &[u8]) -> Vec<u8> {
        let key = hmac::Key::new(self.0.hmac_algorithm(), key);
        hmac::sign(&key, bytes).as_ref().to_vec()
    }

    fn expand(self, secret: &[u8], label: &str, context: &[u8]) -> Vec<u8> {
        let label = vector(1, format!("tls13 {label}").as_bytes());
        let info = [&[0, self.len() as u8][..], &label, &vector(1, context)];
        let mut output = vec![0; self.len()];
        let secret = hkdf::Prk::new_less_safe(self.0, secret);
        let filled = secret.expand(&info, self.0).unwrap().fill(&mut output);
        filled.map(|()| output).unwrap()
    }

    fn derive(self, secret: &[u8], label: &str, transcript: &[u8]) -> Vec<u8> {
        self.expand(secret, label, &self.digest(transcript))
    }

    fn finished(self, secret: &[u8], transcript: &[u8]) -> Vec<u8> {
        let key = self.expand(secret, "finished", &[]);
        self.mac(&key, &self.digest(transcript))
    }

    fn session(self, resumption: &[u8], ticket: &[u8]) -> Session {
        Session {
            ticket: ticket.to_vec(),
            psk: self.expand(
                resumption,
                "resumption",
                &[&ticket[..16], &[0; 16]].concat(),
            ),
        }
    }

    #[track_caller]
    fn check(self, traffic: &Traffic, secret: &[u8], stage: &str, transcript: &[u8]) {
        let expected = |side| self.derive(secret, &format!("{side} {stage} traffic"), transcript);
        assert_eq!(*traffic.hash, self.digest(transcript), "{stage} transcript");
        assert_eq!(**traffic.client, expected('c'));
        assert_eq!(**traffic.server, expected('s'));
    }
}
