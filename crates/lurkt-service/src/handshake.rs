//! One handshake, from the checked ClientHello to the application traffic secrets.
//!
//! Each state is named for what it waits for. Every check comes before the first public-key
//! operation, and a ticket is spent only after its binder has been verified.

use alloc::{sync::Arc, vec::Vec};

use lurkt_crypto::{Agreement, PrivateKey, Signing};
use lurkt_proto::{
    Block, Closing, Exchange, Group, Handshake, Hello, Mode, Opening, Refusal, Reply, Scheme,
    Signature, hello::ClientHello, limits,
};
use subtle::ConstantTimeEq;

use crate::{
    Context, Service,
    batch::Progress,
    flight::CheckedFlight,
    keys::Key,
    require,
    schedule::{self, Early},
    tickets::{Issue, Psk, Scope},
    transcript::{TLS13, Transcript},
};

impl Service {
    /// Starts a handshake that takes one call.
    pub(crate) fn handshake<'a>(
        &self,
        context: Context,
        request: Handshake<'a>,
    ) -> Result<Progress<'a>, Refusal> {
        let mut state = ExpectAgreement::new(context, request.hello, request.exchange)?;
        let mut flight = CheckedFlight::full(request.full, &state.client, &state.key)?;
        require(request.tickets <= limits::TICKETS, Refusal::TooLarge)?;
        if let Some(offer) = request.resumption {
            let resumed = CheckedFlight::resumed(offer.flight, &state.client)?;
            state.check_psk_offer(offer.index)?;
            // An Engine that asks for client certificates resumes only where it has asked before.
            let usable = |psk: &Psk| psk.personal() || !flight.asks_for_certificate();
            if let Some(psk) = self
                .tickets
                .find(self, context, offer.ticket)
                .filter(usable)
                && let Some(resumption) = state.verify_psk(context, offer.index, &psk)?
                && self.tickets.spend(offer.ticket, context.now)
            {
                state.resumption = Some(resumption);
                flight = resumed;
            }
        }
        state.flight = Some((flight, request.tickets));
        state.exchange(self, context, request.exchange)
    }
}

/// A handshake whose hellos have been checked.
pub(crate) struct ExpectAgreement<'a> {
    key: Arc<Key>,
    client: ClientHello<'a>,
    agreement: Agreement<'a>,
    random: [u8; 32],
    /// Through the truncated ClientHello.
    transcript: Transcript,
    pub(crate) resumption: Option<Resumption>,
    /// The flight and the number of tickets, unless they come in a second call.
    flight: Option<(CheckedFlight<'a>, u8)>,
}

/// A PSK whose binder has been verified.
pub(crate) struct Resumption {
    index: u16,
    early: Early,
    personal: bool,
}

impl<'a> ExpectAgreement<'a> {
    pub(crate) fn new(
        context: Context,
        hello: Hello<'a>,
        exchange: Exchange<'_>,
    ) -> Result<Self, Refusal> {
        let key = context.key(hello.key)?;
        require(exchange.mode() == key.info.mode, Refusal::WrongMode)?;
        let offering = |message| {
            let client = ClientHello::parse(message)?;
            let offered = client.versions.contains(TLS13)
                && client.suites.contains(hello.suite.code())
                && client.groups.contains(hello.group.code());
            require(offered, Refusal::NotOffered).map(|()| client)
        };

        let mut transcript = Transcript::new(hello.suite);
        if let Some(first) = hello.retried.map(offering).transpose()? {
            require(
                first.share(hello.group.code()).is_none(),
                Refusal::RepeatedShare,
            )?;
            transcript.add_retry(&first, hello.group);
        }
        let client = offering(hello.message)?;
        transcript.add(client.truncated);
        let agreement = Agreement {
            group: hello.group,
            peer: client
                .share(hello.group.code())
                .ok_or(Refusal::NotOffered)?,
        };
        Ok(Self {
            key,
            client,
            agreement,
            random: hello.nonce.server_random(),
            transcript,
            resumption: None,
            flight: None,
        })
    }

    /// Refuses a resumption that could not be right whatever the ticket.
    pub(crate) fn check_psk_offer(&self, index: u16) -> Result<(), Refusal> {
        require(self.key.info.mode != Mode::Keyless, Refusal::WrongMode)?;
        require(
            usize::from(index) < self.client.binders.len(),
            Refusal::NotOffered,
        )?;
        require(self.client.psk_dhe, Refusal::PskOnly)
    }

    /// Verifies the binder (RFC 8446, 4.2.11.2), unless `psk` was issued for something else.
    pub(crate) fn verify_psk(
        &self,
        context: Context,
        index: u16,
        psk: &Psk,
    ) -> Result<Option<Resumption>, Refusal> {
        if psk.scope != self.scope(context, psk.personal()) {
            return Ok(None);
        }
        let early = Early::new(self.transcript.suite(), &psk.secret);
        let binder = self
            .client
            .binders
            .get(usize::from(index))
            .ok_or(Refusal::NotOffered)?;
        require(
            early.binder(&self.transcript.hash()).ct_eq(binder).into(),
            Refusal::BadBinder,
        )?;
        Ok(Some(Resumption {
            index,
            early,
            personal: psk.personal(),
        }))
    }

    /// Takes the Engine's half of the key exchange, or queues the Service's.
    pub(crate) fn exchange(
        self,
        service: &Service,
        context: Context,
        exchange: Exchange<'_>,
    ) -> Result<Progress<'a>, Refusal> {
        let (share, secret) = match exchange {
            Exchange::Active => return Ok(Progress::Agree(self)),
            Exchange::Passive { share, secret } => (share, Some(secret)),
            Exchange::Keyless { share } => (share, None),
        };
        require(
            share.len() == self.group().server_share_len(),
            Refusal::BadShare,
        )?;
        self.agreed(service, context, share.to_vec(), secret)
    }

    pub(crate) fn agreement(&self) -> Agreement<'a> {
        self.agreement
    }

    /// Writes the ServerHello and, given the shared secret, derives the handshake secrets.
    pub(crate) fn agreed(
        mut self,
        service: &Service,
        context: Context,
        share: Vec<u8>,
        secret: Option<&[u8]>,
    ) -> Result<Progress<'a>, Refusal> {
        let (client, group) = (&self.client, self.group());
        let (index, early, personal) = match self.resumption {
            Some(Resumption {
                index,
                early,
                personal,
            }) => (Some(index), Some(early), personal),
            None => (None, None, false),
        };
        self.transcript.add(&client.bytes[client.truncated.len()..]);
        self.transcript
            .add_server_hello(client, &self.random, (group, &share), index);
        let (schedule, opening) = secret
            .map(|secret| {
                let (schedule, handshake) =
                    schedule::Handshake::new(early, secret, &self.transcript);
                (
                    schedule,
                    Opening {
                        resumed: index.is_some(),
                        share,
                        handshake,
                    },
                )
            })
            .unzip();
        let state = ExpectFlight {
            key: self.key,
            transcript: self.transcript,
            schedule,
            resumed: index.is_some(),
            personal,
        };
        match (self.flight, opening) {
            (Some((flight, tickets)), opening) => {
                state.flight(service, context, client, flight, tickets, opening)
            }
            (None, Some(opening)) => service.stage(context, client, state, opening),
            (None, None) => Err(Refusal::WrongMode),
        }
    }

    fn group(&self) -> Group {
        self.agreement.group
    }

    fn scope(&self, context: Context, personal: bool) -> Scope {
        Scope::new(
            &self.key,
            self.transcript.suite(),
            &self.client,
            personal.then_some(context.caller),
        )
    }
}

/// A handshake whose ServerHello is fixed.
#[derive(Clone)]
pub(crate) struct ExpectFlight {
    pub(crate) key: Arc<Key>,
    pub(crate) resumed: bool,
    transcript: Transcript,
    /// Absent in keyless mode.
    schedule: Option<schedule::Handshake>,
    /// Whether it resumes a handshake that asked for a client certificate.
    personal: bool,
}

impl ExpectFlight {
    /// `opening` goes into the reply, unless an earlier call has delivered it.
    pub(crate) fn flight<'a>(
        mut self,
        service: &Service,
        context: Context,
        client: &ClientHello<'_>,
        flight: CheckedFlight<'_>,
        tickets: u8,
        opening: Option<Opening>,
    ) -> Result<Progress<'a>, Refusal> {
        self.transcript.add(flight.messages());
        let suite = self.transcript.suite();
        let holder = (self.personal || flight.asks_for_certificate()).then_some(context.caller);
        let issue = Issue {
            count: if client.psk_dhe { tickets } else { 0 },
            suite,
            scope: Scope::new(&self.key, suite, client, holder),
            incomplete: flight.asks_for_certificate(),
        };
        let rest = ExpectFinished {
            transcript: self.transcript,
            schedule: self.schedule,
            opening,
            issue,
        };
        let Some(scheme) = flight.scheme() else {
            return rest.finish(service, context, None).map(Progress::Done);
        };
        let hash = rest.transcript.hash();
        Ok(Progress::Sign(ExpectSignature {
            key: self.key.private(&service.crypto)?,
            scheme,
            message: [&[b' '; 64], SIGNATURE_CONTEXT, &hash].concat(),
            hash,
            rest,
        }))
    }
}

/// A full handshake whose transcript is complete through Certificate.
pub(crate) struct ExpectSignature {
    key: Arc<PrivateKey>,
    scheme: Scheme,
    message: Vec<u8>,
    hash: Block,
    rest: ExpectFinished,
}

impl ExpectSignature {
    pub(crate) fn signing(&self) -> Signing<'_> {
        Signing {
            key: &self.key,
            scheme: self.scheme,
            message: &self.message,
        }
    }

    pub(crate) fn signed(
        mut self,
        service: &Service,
        context: Context,
        bytes: Vec<u8>,
    ) -> Result<Reply, Refusal> {
        self.rest.transcript.add_signature(self.scheme, &bytes);
        let hash = self.hash;
        self.rest
            .finish(service, context, Some(Signature { hash, bytes }))
    }
}

struct ExpectFinished {
    transcript: Transcript,
    schedule: Option<schedule::Handshake>,
    opening: Option<Opening>,
    issue: Issue,
}

impl ExpectFinished {
    fn finish(
        self,
        service: &Service,
        context: Context,
        signature: Option<Signature>,
    ) -> Result<Reply, Refusal> {
        let Some(schedule) = self.schedule else {
            return signature.map(Reply::Signed).ok_or(Refusal::WrongMode);
        };
        let (master, application, exporter) = schedule.finish(self.transcript);
        let closing = Closing {
            signature,
            application,
            exporter: exporter.into(),
            tickets: service.issue(context, self.issue, master)?,
        };
        Ok(match self.opening {
            Some(opening) => Reply::Handshake(opening, closing),
            None => Reply::Closed(closing),
        })
    }
}

/// RFC 8446, 4.4.3.
const SIGNATURE_CONTEXT: &[u8] = b"TLS 1.3, server CertificateVerify\0";
