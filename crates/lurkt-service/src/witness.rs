//! What the attestation key says of a finished handshake: a proof for the client, and a receipt.

use alloc::{format, string::String, sync::Arc, vec::Vec};
use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use lurkt_evidence::{
    Role,
    receipt::{Handshake, Position, Receipt, Signed},
    sha256,
};
use lurkt_proto::{
    Block, Buffer, Mode, Refusal, Reply, Request, Suite,
    admin::{Receipts, Secrets},
    frame,
};
use spin::Mutex;

use crate::{
    Context, Service, keys::Key, require, rotating::Rotating, schedule::Secret, shards::Shards,
};

/// A handshake request, as far as it matters once it has been answered.
pub(crate) struct Witnessed<'a> {
    pub(crate) key: &'a str,
    /// The key that had that name before the handshake looked it up.
    before: Option<Arc<Key>>,
    /// The ClientHello.
    hello: &'a [u8],
    /// The suite, if the Engine asked for a proof.
    proof: Option<Suite>,
    tls12: bool,
}

impl<'a> Witnessed<'a> {
    pub(crate) fn of(context: Context<'_>, request: &Request<'a>) -> Option<Self> {
        let (key, hello, proof) = match request {
            Request::Handshake(it) => (it.hello.key, it.hello.message, None),
            Request::Attested(it) => (it.hello.key, it.hello.message, Some(it.hello.suite)),
            Request::Tls12(it) => (it.key, it.hello, None),
            _ => return None,
        };
        Some(Self {
            key,
            before: context.tenant.keys.find(key),
            hello,
            proof,
            tls12: matches!(request, Request::Tls12(_)),
        })
    }
}

/// The ledgers of the keys that give receipts.
#[derive(Default)]
pub(crate) struct Ledgers {
    by_key: Shards<Ledger>,
    /// Whether the host is failing to store receipts.
    held: AtomicBool,
}

#[derive(Default)]
struct Ledger {
    /// That of the next receipt.
    position: Mutex<Option<Position>>,
    escrow: Rotating,
    /// How long an escrow opens, in milliseconds.
    window: AtomicU64,
}

impl Ledgers {
    /// A chain goes on through any change but turning receipts off. A new window ends the old one.
    pub(crate) fn set(&self, tenant: &str, key: &str, receipts: Receipts) {
        let name = name(tenant, key);
        let window = match receipts {
            Receipts::Off => return self.by_key.remove(&name),
            Receipts::On => 0,
            Receipts::Accountable { window } => u64::from(window.get()) * 1000,
        };
        let ledger = self.by_key.find(&name).unwrap_or_default();
        if ledger.window.swap(window, SeqCst) != window {
            ledger.escrow.expire(0, 0);
        }
        self.by_key.insert(&name, ledger);
    }

    pub(crate) fn hold(&self, hold: bool) {
        self.held.store(hold, SeqCst);
    }

    /// Where the key's chain has come to in this Service.
    pub(crate) fn head(&self, tenant: &str, key: &str) -> Option<Position> {
        *self.find(tenant, key)?.position.lock()
    }

    /// The secrets in one of the key's escrows, within its window.
    pub(crate) fn recover(
        &self,
        context: Context<'_>,
        key: &str,
        escrow: &[u8],
    ) -> Option<Secrets> {
        let content = self.find(&context.tenant.name, key)?.escrow.open(escrow)?;
        let (expires, secrets): (u64, _) = frame::decode(&content).ok()?;
        (context.timely && context.now < expires).then_some(secrets)
    }

    /// Wipes the escrow keys whose time is over, so that an idle key regains forward secrecy too.
    pub(crate) fn expire(&self, now: u64) {
        for ledger in self.by_key.after("") {
            ledger.escrow.expire(now, ledger.window.load(SeqCst));
        }
    }

    fn find(&self, tenant: &str, key: &str) -> Option<Arc<Ledger>> {
        self.by_key.find(&name(tenant, key))
    }
}

impl Service {
    /// Adds the proof that the Engine asked for to a reply, and makes the receipt that its key asks for.
    pub(crate) fn witness(
        &self,
        context: Context<'_>,
        request: &Witnessed<'_>,
        reply: Reply,
    ) -> Result<(Reply, Option<Signed>), Refusal> {
        let key = context.tenant.keys.get(request.key)?;
        // Another key may have taken the name meanwhile, and its rules are not those that count.
        let same = |before: &Arc<Key>| *before.fingerprint == *key.fingerprint;
        require(
            request.before.as_ref().is_some_and(same),
            Refusal::UnknownKey,
        )?;
        let receipt = match key.particulars.rules.receipts {
            Receipts::Off => None,
            _ => Some(self.receipt(context, &key, request, &reply)?),
        };
        // In the other modes the Engine made the key share, and the Service cannot vouch for it.
        let attested = request.proof.filter(|_| key.info.mode == Mode::Active);
        let reply = match (
            reply,
            attested.and_then(|suite| Some((suite, self.endorsed()?))),
        ) {
            (Reply::Handshake(opening, closing), Some((suite, endorsed))) => {
                let binding = Secret::new(suite, &closing.exporter).export(Role::Server.label());
                let accountable = receipt
                    .as_ref()
                    .is_some_and(|receipt| receipt.proof.accountable);
                let proof = endorsed.prove(Role::Server, &binding, accountable)?;
                Reply::Attested(opening, closing, proof.into())
            }
            (reply, _) => reply,
        };
        Ok((reply, receipt))
    }

    fn receipt(
        &self,
        context: Context<'_>,
        key: &Key,
        request: &Witnessed<'_>,
        reply: &Reply,
    ) -> Result<Signed, Refusal> {
        let endorsed = self.endorsed().ok_or(Refusal::NoEvidence)?;
        let (state, tenant) = (self.state()?, &context.tenant.name);
        require(!state.ledgers.held.load(SeqCst), Refusal::NotRecorded)?;
        // Without a ledger, receipts were turned off in the course of this handshake.
        let ledger = state
            .ledgers
            .find(tenant, request.key)
            .ok_or(Refusal::Busy)?;
        let random = request.hello.get(RANDOM_AT..).and_then(<[u8]>::first_chunk);
        let client_random = *random.ok_or(Refusal::MalformedHello)?;
        let (transcript, handshake) = match reply {
            Reply::Handshake(opening, closing) if opening.resumed => {
                (&closing.application.hash, Handshake::Resumed)
            }
            Reply::Handshake(_, closing) => (&closing.application.hash, Handshake::Full),
            Reply::Signed(signature) if request.tls12 => (&signature.hash, Handshake::Tls12),
            Reply::Signed(signature) => (&signature.hash, Handshake::Full),
            _ => return Err(Refusal::Internal),
        };
        let mut receipt = Receipt {
            position: Position::first([0; 16]),
            service: state.identity.0,
            tenant: tenant.clone(),
            key: request.key.into(),
            spki_hash: sha256(&key.info.spki),
            engine: context
                .account
                .ok_or(Refusal::Forbidden)?
                .member()
                .name
                .clone(),
            time: context.now,
            handshake,
            client_random,
            transcript: transcript.to_vec(),
            escrow: self.escrow(&ledger, context.now, client_random, reply)?,
        };
        let mut position = ledger.position.lock();
        receipt.position = match *position {
            Some(next) => next,
            None => Position::first(self.random_id()?.0),
        };
        let (body, next) = receipt.encode();
        *position = Some(next);
        drop(position);
        let proof = endorsed.prove(Role::Receipt, &next.previous, !receipt.escrow.is_empty())?;
        Ok(Signed { body, proof })
    }

    fn escrow(
        &self,
        ledger: &Ledger,
        now: u64,
        client_random: [u8; 32],
        reply: &Reply,
    ) -> Result<Vec<u8>, Refusal> {
        let (window @ 1.., Reply::Handshake(opening, closing)) =
            (ledger.window.load(SeqCst), reply)
        else {
            return Ok(Vec::new());
        };
        let secrets = Secrets {
            client_random,
            client_handshake: Block::clone(&opening.handshake.client),
            server_handshake: Block::clone(&opening.handshake.server),
            client_traffic: Block::clone(&closing.application.client),
            server_traffic: Block::clone(&closing.application.server),
            exporter: Block::clone(&closing.exporter),
        };
        let mut content = Buffer::default();
        frame::encode(&mut content, &(now.saturating_add(window), &secrets));
        (ledger.escrow).seal(self, self.random_id()?.0, content, now, window)
    }
}

fn name(tenant: &str, key: &str) -> String {
    format!("{tenant}/{key}")
}

/// After a ClientHello's header and `legacy_version`.
const RANDOM_AT: usize = 6;
