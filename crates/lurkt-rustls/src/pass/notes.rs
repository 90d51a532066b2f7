//! What the hooks have learnt of a handshake, and the parts of a request made from it.

use std::sync::Arc;

use lurkt_proto::{
    Buffer, Exchange, Flight, Group, Handshake, Hello, KeyInfo, Mode, Nonce, Request, Resumption,
    Scheme, Suite, attest::Ask, hello::ClientHello,
};
use rustls::{
    HandshakeType, NamedGroup,
    crypto::{CompletedKeyExchange, SecureRandom},
    sign::CertifiedKey,
};

use crate::AcceptError;

#[derive(Default)]
pub(crate) struct Notes {
    pub(crate) choice: Option<Choice>,
    /// Whether the ClientHello validates an ACME challenge.
    pub(crate) is_challenge: bool,
    pub(crate) random: [u8; 32],
    /// How many PSK identities rustls has looked up.
    pub(crate) identities: u16,
    /// The last identity that a hook let rustls have.
    pub(crate) ticket: Option<Ticket>,
    pub(crate) retried: Option<Retry>,
    pub(crate) hello: Vec<u8>,
    /// The TLS 1.3 suite.
    pub(crate) suite: Option<Suite>,
    pub(crate) tls12: Option<super::tls12::Exchange>,
    /// Set once the key share is fixed.
    pub(crate) group: Option<Group>,
    /// The Engine's own key exchange, outside active mode.
    pub(crate) own_share: Option<CompletedKeyExchange>,
    /// EncryptedExtensions through Certificate.
    pub(crate) flight: Vec<u8>,
    pub(crate) asks_for_certificate: bool,
    /// Set once the flight of a full handshake is whole.
    pub(crate) scheme: Option<Scheme>,
    pub(crate) failure: Option<AcceptError>,
}

/// What was chosen on seeing the ClientHello. Later passes repeat it without asking again.
pub(crate) struct Choice {
    pub(crate) certified: Arc<CertifiedKey>,
    pub(crate) info: Arc<KeyInfo>,
    pub(crate) group: Option<NamedGroup>,
    /// The client's request for evidence.
    pub(crate) ask: Option<Ask>,
}

/// A first ClientHello, and the group that the HelloRetryRequest asked for.
pub(crate) struct Retry {
    hello: Vec<u8>,
    pub(super) group: Option<NamedGroup>,
}

/// A PSK identity that rustls may resume from.
pub(crate) struct Ticket {
    pub(crate) index: u16,
    /// The Service's part.
    pub(crate) bytes: Vec<u8>,
    /// rustls's part. For a keyless key it holds the PSK.
    pub(crate) session: Buffer,
}

impl Notes {
    pub(crate) fn mode(&self) -> Option<Mode> {
        Some(self.choice.as_ref()?.info.mode)
    }

    /// `retried` carries a first ClientHello to the second, which may come on another thread.
    pub(crate) fn record(
        &mut self,
        suite: Option<Suite>,
        message: &[u8],
        retried: &mut Option<Retry>,
    ) {
        match message.first().copied().map(HandshakeType::from) {
            // The hellos are settled once the key share is, and a second scout leaves them be.
            Some(HandshakeType::ClientHello) if self.group.is_none() => {
                self.suite = suite;
                self.retried = retried.take();
                self.hello = message.to_vec();
            }
            Some(HandshakeType::MessageHash) if self.group.is_none() => {
                *retried = Some(Retry {
                    hello: std::mem::take(&mut self.hello),
                    group: self.choice.as_ref().and_then(|choice| choice.group),
                });
            }
            Some(HandshakeType::EncryptedExtensions | HandshakeType::Certificate) => {
                self.flight.extend(message)
            }
            Some(HandshakeType::CertificateRequest) => {
                self.asks_for_certificate = true;
                self.flight.extend(message);
            }
            _ => {}
        }
    }

    /// Draws the secret nonce and keeps only the server random that it gives.
    pub(crate) fn fresh_nonce(
        &mut self,
        random: &dyn SecureRandom,
    ) -> Result<Nonce, rustls::Error> {
        let mut nonce = Nonce([0; 32]);
        random.fill(&mut nonce.0)?;
        self.random = nonce.server_random();
        Ok(nonce)
    }

    /// The request for a whole handshake.
    pub(crate) fn request<'a>(
        &'a self,
        nonce: Nonce,
        resumption: Option<Resumption<'a>>,
        tickets: u8,
    ) -> Result<Request<'a>, AcceptError> {
        match self.tls12_request(&nonce) {
            Some(request) => Ok(request),
            None => Ok(Request::Handshake(Handshake {
                hello: self.hello(nonce)?,
                exchange: self.exchange(),
                full: self.flight(),
                resumption,
                tickets,
            })),
        }
    }

    /// Whether the Service does nothing but sign.
    pub(crate) fn only_signs(&self) -> bool {
        self.tls12.is_some() || self.mode() == Some(Mode::Keyless)
    }

    pub(crate) fn hello(&self, nonce: Nonce) -> Result<Hello<'_>, AcceptError> {
        let (Some(choice), Some(suite), Some(group)) = (&self.choice, self.suite, self.group)
        else {
            return Err(AcceptError::Mismatch);
        };
        Ok(Hello {
            key: &choice.info.name,
            nonce,
            retried: self.retried.as_ref().map(|retry| &retry.hello[..]),
            message: &self.hello,
            suite,
            group,
        })
    }

    /// rustls checks a binder even for a client that will not resume with a key exchange.
    pub(crate) fn offers_psk_dhe(&self) -> bool {
        ClientHello::parse(&self.hello).is_ok_and(|hello| hello.psk_dhe)
    }

    pub(crate) fn exchange(&self) -> Exchange<'_> {
        match (&self.own_share, self.mode()) {
            (None, _) => Exchange::Active,
            (Some(own), Some(Mode::Keyless)) => Exchange::Keyless {
                share: &own.pub_key,
            },
            (Some(own), _) => Exchange::Passive {
                share: &own.pub_key,
                secret: own.secret.secret_bytes(),
            },
        }
    }

    pub(crate) fn flight(&self) -> Flight<'_> {
        Flight {
            messages: &self.flight,
            scheme: self.scheme,
        }
    }
}
