//! The key schedule. rustls gets the traffic secrets from the Service, and placeholders for the rest.
//!
//! These hooks cannot fail. A secret that is missing or for another transcript stays a
//! placeholder, and every key or MAC made from a placeholder is random, so the handshake dies.

use std::sync::{Arc, Mutex};

use lurkt_proto::{Block, Closing, KeyInfo, Request, Suite, TicketId, Tickets};
use ring::rand::{SecureRandom, SystemRandom};
use rustls::crypto::{
    hmac::Tag,
    tls13::{Hkdf, HkdfExpander, OkmBlock, OutputLengthError},
};

use super::{PLACEHOLDER, tickets};
use crate::{AcceptError, engine::Shared, pass};

pub(super) struct HkdfHook {
    pub(super) base: &'static dyn Hkdf,
    pub(super) suite: Suite,
}

impl Hkdf for HkdfHook {
    fn extract_from_zero_ikm(&self, salt: Option<&[u8]>) -> Box<dyn HkdfExpander> {
        let expander = match salt {
            None if withheld() => self.withheld(),
            Some(salt) if is_placeholder(salt) => self.master(),
            _ => self.base.extract_from_zero_ikm(salt),
        };
        if salt.is_some() {
            pass::end_plain();
        }
        expander
    }

    fn extract_from_secret(&self, salt: Option<&[u8]>, secret: &[u8]) -> Box<dyn HkdfExpander> {
        match salt {
            None if is_placeholder(secret) || withheld() => self.withheld(),
            Some(salt) if is_placeholder(salt) => self.withheld(),
            _ => self.base.extract_from_secret(salt, secret),
        }
    }

    fn expander_for_okm(&self, okm: &OkmBlock) -> Box<dyn HkdfExpander> {
        match is_placeholder(okm.as_ref()) {
            true => self.withheld(),
            false => self.base.expander_for_okm(okm),
        }
    }

    fn hmac_sign(&self, key: &OkmBlock, message: &[u8]) -> Tag {
        if is_placeholder(key.as_ref()) {
            if let Some(Some(binder)) = pass::with(|pass| pass.binder(self.suite, message)) {
                return Tag::new(&binder);
            }
        } else if pass::with(pass::Pass::may_finish).unwrap_or(true) {
            return self.base.hmac_sign(key, message);
        }
        let mut noise = [0; Block::MAX_LEN];
        fill_with_noise(&mut noise);
        Tag::new(&noise[..self.hash_len()])
    }
}

impl HkdfHook {
    fn withheld(&self) -> Box<dyn HkdfExpander> {
        Box::new(Withheld(self.hash_len()))
    }

    /// The master secret's stand-in, which carries the tickets to the client's Finished.
    fn master(&self) -> Box<dyn HkdfExpander> {
        let taken = pass::with(|pass| {
            Some((
                pass.take_closing()?,
                pass.notes.choice.as_ref()?.info.clone(),
            ))
        });
        match taken.flatten() {
            Some(((mut closing, shared), key)) => Box::new(Master {
                len: self.hash_len(),
                tickets: Mutex::new(std::mem::take(&mut closing.tickets)),
                closing,
                shared,
                key,
            }),
            None => self.withheld(),
        }
    }

    fn hash_len(&self) -> usize {
        self.suite.hash().output_len()
    }
}

/// A secret that the Engine does not have, with the length of its hash.
struct Withheld(usize);

impl HkdfExpander for Withheld {
    fn expand_block(&self, info: &[&[u8]]) -> OkmBlock {
        let handshake = |hash, client| {
            pass::with(|pass| {
                let traffic = pass.handshake_secrets(hash)?;
                Some(OkmBlock::new(if client {
                    &traffic.client
                } else {
                    &traffic.server
                }))
            })?
        };
        let secret = match label(info) {
            (b"c hs traffic", hash) => handshake(hash, true),
            (b"s hs traffic", hash) => handshake(hash, false),
            (b"res master", _) => {
                tickets::begin(None);
                None
            }
            _ => None,
        };
        secret.unwrap_or_else(|| OkmBlock::new(&PLACEHOLDER))
    }

    fn expand_slice(&self, _: &[&[u8]], output: &mut [u8]) -> Result<(), OutputLengthError> {
        fill_with_noise(output);
        Ok(())
    }

    fn hash_len(&self) -> usize {
        self.0
    }
}

struct Master {
    len: usize,
    closing: Closing,
    tickets: Mutex<Tickets>,
    shared: Arc<Shared>,
    key: Arc<KeyInfo>,
}

impl HkdfExpander for Master {
    fn expand_block(&self, info: &[&[u8]]) -> OkmBlock {
        let Closing {
            application,
            exporter,
            ..
        } = &self.closing;
        let (label, hash) = label(info);
        OkmBlock::new(match label {
            b"res master" => {
                self.start_tickets(hash);
                &PLACEHOLDER
            }
            _ if *application.hash != *hash => {
                pass::with(|pass| pass.fail(AcceptError::Mismatch));
                &PLACEHOLDER
            }
            b"c ap traffic" => &application.client,
            b"s ap traffic" => &application.server,
            b"exp master" => exporter,
            _ => &PLACEHOLDER,
        })
    }

    fn expand_slice(&self, info: &[&[u8]], output: &mut [u8]) -> Result<(), OutputLengthError> {
        Withheld(self.len).expand_slice(info, output)
    }

    fn hash_len(&self) -> usize {
        self.len
    }
}

impl Master {
    /// rustls has accepted the client's flight, whose transcript ends at `hash`.
    fn start_tickets(&self, hash: &[u8]) {
        let tickets = self
            .tickets
            .lock()
            .map(|mut tickets| std::mem::take(&mut *tickets))
            .unwrap_or_default();
        if let Some(hash) = Block::new(hash).filter(|_| tickets.incomplete) {
            let id = |ticket: &lurkt_proto::Ticket| Some(TicketId(ticket[..].try_into().ok()?));
            let tickets = tickets.issued.iter().filter_map(id).collect();
            self.shared
                .channel
                .notify(&Request::Complete { tickets, hash });
        }
        tickets::begin(Some((self.key.clone(), tickets)));
    }
}

fn withheld() -> bool {
    pass::with(|pass| pass.withholds_secrets()).unwrap_or(false)
}

fn is_placeholder(secret: &[u8]) -> bool {
    secret.len() == PLACEHOLDER.len()
}

/// The label and context of an `HkdfLabel` (RFC 8446, 7.1), in the pieces that rustls passes.
fn label<'a>(info: &[&'a [u8]]) -> (&'a [u8], &'a [u8]) {
    match info {
        [_, _, _, label, _, context] => (label, context),
        _ => (&[], &[]),
    }
}

/// Makes a key or MAC that nobody shares. A scout's never leave the process, so any will do.
fn fill_with_noise(bytes: &mut [u8]) {
    if pass::with(|pass| pass.is_scout()) != Some(true) {
        // No peer can cause this, and a predictable key must not be used instead.
        SystemRandom::new()
            .fill(bytes)
            .expect("the system gives random bytes");
    }
}
