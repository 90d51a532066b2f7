//! One pass of rustls over a ClientHello, and what each hook answers during it.

mod current;
mod notes;
mod plain;
mod tls12;

use std::sync::Arc;

use lurkt_proto::{
    Block, Closing, Group, Mode, Opening, Scheme, Signature, Suite, Traffic, hello::ClientHello,
    tls12_random,
};
use ring::digest::{SHA256, digest};
use rustls::{
    PeerMisbehaved,
    crypto::{CompletedKeyExchange, SecureRandom, SupportedKxGroup},
};

pub(crate) use self::{
    current::{begin_plain, end_plain, scoped, with},
    notes::{Choice, Notes, Retry, Ticket},
    plain::Plain,
};
use crate::{AcceptError, engine::Shared, session};

pub(crate) struct Pass {
    pub(crate) notes: Notes,
    pub(crate) role: Role,
    /// Whether the next 32 random bytes are the server random.
    pub(crate) wants_random: bool,
    /// Whether rustls has chosen TLS 1.3.
    pub(crate) is_tls13: bool,
}

pub(crate) enum Role {
    /// A throw-away connection: the hooks record, and answer with placeholders.
    Scout(Scout),
    /// The real connection after the scout: the hooks give the Service's answers.
    Replay(Answers, Arc<Shared>),
    /// A connection of a plain config: the hooks call the Service as they need to.
    Plain(Plain),
}

pub(crate) enum Scout {
    /// Declines every ticket.
    Full,
    /// Takes a ticket of this Engine's, or with `anonymous` any ticket, for that server name.
    Resumed { anonymous: Option<Option<String>> },
}

/// What the Service has given for this handshake.
#[derive(Default)]
pub(crate) struct Answers {
    pub(crate) opening: Option<Opening>,
    signature: Option<Signature>,
    closing: Option<Closing>,
}

impl Answers {
    pub(crate) fn whole(opening: Opening, closing: Closing) -> Self {
        let mut answers = Self {
            opening: Some(opening),
            ..Self::default()
        };
        answers.close(closing);
        answers
    }

    pub(crate) fn signed(signature: Signature) -> Self {
        Self {
            signature: Some(signature),
            ..Self::default()
        }
    }

    fn close(&mut self, mut closing: Closing) {
        self.signature = closing.signature.take();
        self.closing = Some(closing);
    }
}

impl Pass {
    pub(crate) fn is_scout(&self) -> bool {
        matches!(self.role, Role::Scout(_))
    }

    /// Whether the key schedule runs elsewhere, or not at all.
    pub(crate) fn withholds_secrets(&self) -> bool {
        self.is_scout() || self.notes.mode() != Some(Mode::Keyless)
    }

    /// Notes a message that enters the transcript before CertificateVerify.
    pub(crate) fn record(
        &mut self,
        suite: Option<Suite>,
        message: &[u8],
        retried: &mut Option<Retry>,
    ) {
        if !matches!(self.role, Role::Replay(..)) {
            self.notes.record(suite, message, retried);
        }
    }

    /// Step 1: the server random.
    pub(crate) fn server_random(&mut self, random: &dyn SecureRandom) -> Option<[u8; 32]> {
        if let Role::Plain(plain) = &mut self.role {
            plain.nonce = Some(self.notes.fresh_nonce(random).ok()?);
        }
        let random = self.notes.random;
        // The Service always signs the downgrade marker. rustls adds it only if TLS 1.3 is enabled.
        Some(if self.is_tls13 {
            random
        } else {
            tls12_random(random)
        })
    }

    /// Step 2: the session behind a PSK identity of a key that is not keyless.
    pub(crate) fn open_ticket(
        &mut self,
        shared: &Shared,
        index: u16,
        identity: &[u8],
    ) -> Option<Ticket> {
        let (bytes, sealed) = session::split(identity)?;
        let own = shared
            .sealer
            .open(&self.notes.choice.as_ref()?.info, bytes, sealed);
        let session = match &mut self.role {
            Role::Scout(Scout::Resumed {
                anonymous: Some(name),
            }) => {
                let suite = self.notes.suite?;
                own.unwrap_or_else(|| session::anonymous(name.as_deref(), suite))
            }
            Role::Plain(plain) => own.filter(|_| plain.claim(bytes))?,
            _ => own?,
        };
        Some(Ticket {
            index,
            bytes: bytes.to_vec(),
            session: session[..].into(),
        })
    }

    /// Step 2: the binder that rustls is to expect. It is the Service that verifies it.
    pub(crate) fn binder(&mut self, suite: Suite, hash: &[u8]) -> Option<Block> {
        let ticket = self.notes.ticket.as_ref()?;
        if let Role::Plain(plain) = &mut self.role {
            return plain.binder(ticket.index, suite, hash);
        }
        let hello = ClientHello::parse(&self.notes.hello).ok()?;
        let binder = hello.binders.get(usize::from(ticket.index))?;
        // One of the wrong length cannot be right, and the Service says so.
        Block::new(binder)
    }

    /// Step 3: the server's key share. The shared secret is real only for a keyless key.
    pub(crate) fn exchange(
        &mut self,
        group: Group,
        base: &dyn SupportedKxGroup,
        peer: &[u8],
    ) -> Result<CompletedKeyExchange, AcceptError> {
        if self.notes.choice.is_none() {
            self.fail(AcceptError::ForeignKey);
            return Err(AcceptError::ForeignKey);
        }
        // rustls lets a second ClientHello change its groups. RFC 8446, 4.1.2 and the Service do not.
        if let Some(retry) = &self.notes.retried
            && retry.group != Some(base.name())
        {
            let error = PeerMisbehaved::RefusedToFollowHelloRetryRequest;
            return Err(AcceptError::Tls(error.into()));
        }
        if self.notes.mode() != Some(Mode::Active) && self.notes.own_share.is_none() {
            self.notes.own_share = Some(base.start_and_complete(peer)?);
        }
        self.notes.group = Some(group);
        if let Role::Plain(plain) = &mut self.role {
            plain.open(&self.notes)?;
        }
        let (share, secret) = match (self.withholds_secrets(), &self.notes.own_share) {
            (false, Some(own)) => (own.pub_key.clone(), own.secret.secret_bytes().into()),
            _ => (self.answered_share(group)?, Vec::new().into()),
        };
        Ok(CompletedKeyExchange {
            group: base.name(),
            pub_key: share,
            secret,
        })
    }

    /// The share in the Service's answer, or anything for a scout.
    fn answered_share(&mut self, group: Group) -> Result<Vec<u8>, AcceptError> {
        let Some(answers) = self.answers() else {
            return Ok(vec![0]);
        };
        match &answers.opening {
            Some(opening) if opening.share.len() == group.server_share_len() => {
                Ok(opening.share.clone())
            }
            _ => {
                self.fail(AcceptError::Mismatch);
                Err(AcceptError::Mismatch)
            }
        }
    }

    /// Step 4: the handshake traffic secrets, if they are for `hash`.
    pub(crate) fn handshake_secrets(&mut self, hash: &[u8]) -> Option<&Traffic> {
        let opening = self.answers()?.opening.as_ref();
        if opening.is_none_or(|opening| *opening.handshake.hash != *hash) {
            self.fail(AcceptError::Mismatch);
            return None;
        }
        Some(&self.answers()?.opening.as_ref()?.handshake)
    }

    /// Step 5: the signature of `message`. A scout notes the scheme and stops here.
    pub(crate) fn sign(&mut self, scheme: Scheme, message: &[u8]) -> Result<Vec<u8>, AcceptError> {
        self.notes.scheme = Some(scheme);
        if let Some(error) = self
            .notes
            .failure
            .take_if(|_| matches!(self.role, Role::Plain(_)))
        {
            return Err(error);
        }
        if let Role::Plain(plain) = &mut self.role {
            plain.close(&self.notes)?;
        }
        let tls12 = self.notes.tls12.is_some().then(|| digest(&SHA256, message));
        let hash = match &tls12 {
            Some(digest) => Some(digest.as_ref()),
            None => message.get(CERTIFICATE_VERIFY_PREFIX..),
        };
        let answers = self.answers().ok_or(rustls::Error::HandshakeNotComplete)?;
        match answers.signature.take() {
            Some(signature)
                if hash == Some(&*signature.hash) && signature.bytes.len() <= MAX_SIGNATURE =>
            {
                Ok(signature.bytes)
            }
            _ => {
                self.fail(AcceptError::Mismatch);
                Err(AcceptError::Mismatch)
            }
        }
    }

    /// Step 5: whether the server may send a true Finished.
    pub(crate) fn may_finish(&mut self) -> bool {
        // A resumed handshake has no fallible hook after its flight, so this is its last chance to call.
        if let Role::Plain(plain) = &mut self.role
            && plain.is_open()
            && let Err(error) = plain.close(&self.notes)
        {
            self.fail(error);
        }
        self.notes.failure.is_none()
    }

    /// Step 6: the rest of the Service's answer.
    pub(crate) fn take_closing(&mut self) -> Option<(Closing, Arc<Shared>)> {
        let closing = self.answers()?.closing.take()?;
        match &self.role {
            Role::Replay(_, shared) => Some((closing, shared.clone())),
            Role::Plain(plain) => Some((closing, plain.shared().ok()?)),
            Role::Scout(_) => None,
        }
    }

    /// Keeps the first error of a hook that cannot return one.
    ///
    /// Only for hooks that run while there is a transcript, whose drop ends a plain config's pass.
    /// An error that stayed on the thread would fail another connection's Finished.
    pub(crate) fn fail(&mut self, error: AcceptError) {
        self.notes.failure.get_or_insert(error);
    }

    fn answers(&mut self) -> Option<&mut Answers> {
        match &mut self.role {
            Role::Replay(answers, _) | Role::Plain(Plain { answers, .. }) => Some(answers),
            Role::Scout(_) => None,
        }
    }
}

/// The padding and context before the transcript hash (RFC 8446, 4.4.3).
const CERTIFICATE_VERIFY_PREFIX: usize = 64 + b"TLS 1.3, server CertificateVerify\0".len();
/// That of RSA-4096, the longest of any key.
const MAX_SIGNATURE: usize = 512;
