//! The parts of a handshake request, owned so that a test can spoil any one of them.

use lurkt_proto::{
    Exchange, Flight, Group, Handshake, Hello, KeyInfo, Mode, Nonce, Request, Resumption, Scheme,
    Suite, TicketId,
};

use super::{
    ClientHello, Session, certificate, certificate_request, encrypted_extensions, model::binder,
};

/// One handshake. As [`Self::new`] makes it, the Service accepts it.
#[derive(Clone)]
pub struct Call {
    /// The key.
    pub key: KeyInfo,
    /// The mode in which the Engine plays its part.
    pub mode: Mode,
    /// `N_E`
    pub nonce: [u8; 32],
    /// The ClientHello that got a HelloRetryRequest.
    pub retried: Option<Vec<u8>>,
    /// The ClientHello to answer.
    pub hello: Vec<u8>,
    /// The suite.
    pub suite: Suite,
    /// The group.
    pub group: Group,
    /// The server's share, outside active mode.
    pub share: Vec<u8>,
    /// The shared secret, in passive mode.
    pub secret: Vec<u8>,
    /// The server's messages in a full handshake.
    pub flight: Vec<u8>,
    /// The signature scheme.
    pub scheme: Option<Scheme>,
    /// The ticket to try first.
    pub offer: Option<Offer>,
    /// How many tickets to ask for.
    pub tickets: u8,
}

/// The part of a [`Call`] that resumes.
#[derive(Clone)]
pub struct Offer {
    /// The index of the PSK identity.
    pub index: u16,
    /// The ticket and its PSK.
    pub session: Session,
    /// The server's messages if the ticket is accepted.
    pub flight: Vec<u8>,
    /// The signature scheme, which an honest Engine leaves out.
    pub scheme: Option<Scheme>,
}

impl Call {
    /// A full handshake with the default [`ClientHello`], in the key's mode, for one ticket.
    pub fn new(key: &KeyInfo) -> Self {
        let mut call = Self {
            key: key.clone(),
            mode: key.mode,
            nonce: [0x4e; 32],
            retried: None,
            hello: ClientHello::default().encode(),
            suite: Suite::Aes128Gcm,
            group: Group::X25519,
            share: vec![0x51; 32],
            secret: (100..132).collect(),
            flight: Vec::new(),
            scheme: Some(key.kind.schemes()[0]),
            offer: None,
            tickets: 1,
        };
        call.flight = [encrypted_extensions(&[]), call.certificate()].concat();
        call
    }

    /// A copy with one change.
    pub fn but(&self, change: impl FnOnce(&mut Self)) -> Self {
        let mut call = self.clone();
        change(&mut call);
        call
    }

    /// A copy from another client.
    pub fn from(&self, client: &ClientHello) -> Self {
        self.but(|call| call.hello = client.encode())
    }

    /// A copy whose full flight is these messages.
    pub fn sending(&self, messages: &[&[u8]]) -> Self {
        self.but(|call| call.flight = messages.concat())
    }

    /// A copy that asks for a client certificate.
    pub fn asking_for_certificate(&self) -> Self {
        let (first, request) = (encrypted_extensions(&[]), certificate_request(&[]));
        self.sending(&[&first, &request, &self.certificate()])
    }

    /// A copy in which the default client offers `session`.
    pub fn resuming(&self, session: &Session) -> Self {
        self.resuming_from(ClientHello::default(), session)
    }

    /// A copy in which `client` offers `session`, with a true binder, after a ticket of no use.
    pub fn resuming_from(&self, client: ClientHello, session: &Session) -> Self {
        let blank = vec![0; self.suite.hash().output_len()];
        let mut call = self.from(&client.offering(&[b"other", &session.ticket], &[&blank, &blank]));
        let end = call.hello.len();
        let truncated = &call.hello[..end - 2 - 2 * (1 + blank.len())];
        let binder = binder(&call, &session.psk, truncated);
        call.hello[end - blank.len()..].copy_from_slice(&binder);
        call.offer = Some(Offer {
            index: 1,
            session: session.clone(),
            flight: encrypted_extensions(&[]),
            scheme: None,
        });
        call
    }

    /// The Certificate message with the key's leaf.
    pub fn certificate(&self) -> Vec<u8> {
        certificate(&[&self.key.chain[0]], &[])
    }

    /// The handshake in one call.
    pub fn request(&self) -> Request<'_> {
        Request::Handshake(Handshake {
            hello: self.hellos(),
            exchange: self.exchange(),
            full: self.full(),
            resumption: self.offer.as_ref().map(|offer| Resumption {
                index: offer.index,
                ticket: &offer.session.ticket,
                flight: offer.resumed(),
            }),
            tickets: self.tickets,
        })
    }

    /// The first half of the handshake. It resumes if there are an offer and a claim.
    pub fn open(&self, claim: Option<TicketId>) -> Request<'_> {
        Request::Open {
            hello: self.hellos(),
            exchange: self.exchange(),
            resume: self.offer.as_ref().map(|offer| offer.index).zip(claim),
        }
    }

    /// The second half, with the offer's flight if there is an offer.
    pub fn close(&self, handle: TicketId) -> Request<'_> {
        Request::Close {
            handle,
            hello: &self.hello,
            flight: self.offer.as_ref().map_or(self.full(), Offer::resumed),
            tickets: self.tickets,
        }
    }

    fn hellos(&self) -> Hello<'_> {
        Hello {
            key: &self.key.name,
            nonce: Nonce(self.nonce),
            retried: self.retried.as_deref(),
            message: &self.hello,
            suite: self.suite,
            group: self.group,
        }
    }

    fn exchange(&self) -> Exchange<'_> {
        let (share, secret) = (&self.share, &self.secret);
        match self.mode {
            Mode::Active => Exchange::Active,
            Mode::Passive => Exchange::Passive { share, secret },
            Mode::Keyless => Exchange::Keyless { share },
        }
    }

    fn full(&self) -> Flight<'_> {
        Flight {
            messages: &self.flight,
            scheme: self.scheme,
        }
    }
}

impl Offer {
    fn resumed(&self) -> Flight<'_> {
        Flight {
            messages: &self.flight,
            scheme: self.scheme,
        }
    }
}
