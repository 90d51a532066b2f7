//! A handshake with one Service call, up to the server's Finished, with no I/O of its own.

use std::sync::Arc;

use lurkt_proto::{CallError, Flight, Mode, Reply, Request, Resumption, attest::Ask};
use rustls::{ContentType, ProtocolVersion, ServerConnection, sign::CertifiedKey};

use crate::{
    AcceptError, Engine,
    pass::{self, Answers, Notes, Role, Scout, Ticket},
};

/// A handshake before the server's first flight.
///
/// Give it the client's bytes until it is [`Step::Ready`], send its [request](Self::request) to
/// the Service, and [finish](Self::finish) it with the reply.
pub struct Accepting {
    engine: Engine,
    /// Kept only while its ClientHello is incomplete, so that a waiting handshake is small.
    scout: Option<Box<ServerConnection>>,
    notes: Notes,
    /// Everything from the client, for the real connection to read again.
    received: Vec<u8>,
    /// How many bytes of a HelloRetryRequest the client has been sent.
    sent: usize,
    /// The ticket to try, and the flight if it is accepted.
    resumption: Option<(Ticket, Vec<u8>)>,
}

/// What an [`Accepting`] needs next.
#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    /// Send these bytes to the client, if there are any, and read more.
    Read(Vec<u8>),
    /// Call the Service.
    Ready,
}

/// A failed handshake.
#[derive(Debug)]
pub struct Failure {
    /// The cause.
    pub error: AcceptError,
    /// The last bytes to send to the client.
    pub alert: Vec<u8>,
}

impl Accepting {
    /// The most bytes taken from a client before the Service is called: two ClientHellos of
    /// rustls's largest size, and rejected early data.
    pub const MAX_RECEIVED: usize = 160 * 1024;

    /// Starts a handshake.
    pub fn new(engine: &Engine) -> Self {
        Self {
            engine: engine.clone(),
            scout: None,
            notes: Notes::default(),
            received: Vec::new(),
            sent: 0,
            resumption: None,
        }
    }

    /// Takes the next bytes from the client, until the handshake is ready or has failed.
    pub fn receive(&mut self, bytes: &[u8]) -> Result<Step, Failure> {
        if self.received.len() + bytes.len() > Self::MAX_RECEIVED {
            return Err(AcceptError::TooMuchData.into());
        }
        self.received.extend(bytes);
        let mut scout = match self.scout.take() {
            Some(scout) => scout,
            None => Box::new(ServerConnection::new(self.engine.config.clone())?),
        };
        let result = run(&mut self.notes, Role::Scout(Scout::Full), &mut scout, bytes);
        // A client that has had a HelloRetryRequest cannot turn into a validation.
        if self.notes.is_challenge
            && self.sent == 0
            && let Some(engine) = &self.engine.shared.challenges
        {
            let received = std::mem::take(&mut self.received);
            *self = Self::new(engine);
            return self.receive(&received);
        }
        if let Some(error) = self.notes.failure.take() {
            return Err(error.into());
        }
        if let Some(choice) = &self.notes.choice
            && !choice.info.tls12
            && scout.protocol_version() == Some(ProtocolVersion::TLSv1_2)
        {
            return Err(AcceptError::Tls12(choice.info.name.clone()).into());
        }
        match result {
            // The scout's signer always fails, once the flight is recorded.
            _ if self.notes.scheme.is_some() => self
                .scout_resumption(scout.server_name())
                .map(|()| Step::Ready),
            // What the scout wrote after its ServerHello is under keys that no client has.
            Err(error) if self.notes.group.is_some() => Err(error.into()),
            // rustls has no alert for a full buffer.
            Err(error @ AcceptError::TooMuchData) => Err(error.into()),
            Err(error) => Err(Failure {
                error,
                alert: output(&mut scout),
            }),
            Ok(()) => {
                let retry = output(&mut scout);
                self.sent += retry.len();
                self.scout = Some(scout);
                Ok(Step::Read(retry))
            }
        }
    }

    /// The key that the resolver chose, once the handshake is ready.
    pub fn certified(&self) -> Option<Arc<CertifiedKey>> {
        Some(self.notes.choice.as_ref()?.certified.clone())
    }

    /// The client's request for evidence, once the handshake is ready. If it made one, what is
    /// written to the connection in [`Self::finish`] goes out with the server's first flight.
    pub fn ask(&self) -> Option<&Ask> {
        self.notes.choice.as_ref()?.ask.as_ref()
    }

    /// Whether the client is validating an ACME challenge, once the handshake is ready. Such a
    /// connection has bypassed the config, client authentication included, so close it unused.
    pub fn is_challenge(&self) -> bool {
        self.engine.shared.challenges.is_none()
    }

    /// The request for the Service, or `None` when a keyless key resumes, which takes no call.
    ///
    /// It holds the only copy of the secret nonce, so drop it as soon as it is sent.
    pub fn request(&mut self) -> Result<Option<Request<'_>>, Failure> {
        let nonce = self.notes.fresh_nonce(self.engine.shared.random)?;
        if self.notes.mode() == Some(Mode::Keyless) && self.resumption.is_some() {
            return Ok(None);
        }
        let resumption = self
            .resumption
            .as_ref()
            .map(|(ticket, messages)| Resumption {
                index: ticket.index,
                ticket: &ticket.bytes,
                flight: Flight {
                    messages,
                    scheme: None,
                },
            });
        Ok(Some(self.notes.request(
            nonce,
            resumption,
            self.engine.shared.tickets,
        )?))
    }

    /// Builds the real connection from the reply, with the server's flight ready to be written.
    ///
    /// `configure` sees the connection before it reads the ClientHello, unless it is a challenge.
    pub fn finish(
        mut self,
        reply: Option<Reply>,
        configure: impl FnOnce(&mut ServerConnection),
    ) -> Result<ServerConnection, Failure> {
        let answers = match (reply, self.notes.only_signs()) {
            (Some(Reply::Handshake(opening, closing)), false) => Answers::whole(opening, closing),
            (Some(Reply::Signed(signature)), true) => Answers::signed(signature),
            (None, true) => Answers::default(),
            _ => return Err(CallError::BadReply.into()),
        };
        let is_challenge = self.is_challenge();
        let config = match self.ask() {
            Some(_) => self.engine.eager.clone(),
            None => self.engine.config.clone(),
        };
        let resumed = answers
            .opening
            .as_ref()
            .is_none_or(|opening| opening.resumed);
        self.notes.ticket = self
            .resumption
            .map(|(ticket, _)| ticket)
            .filter(|_| resumed);

        let mut real = ServerConnection::new(config)?;
        if !is_challenge {
            configure(&mut real);
        }
        let role = Role::Replay(answers, Arc::clone(&self.engine.shared));
        let result = run(&mut self.notes, role, &mut real, &self.received);
        if let Some(error) = self.notes.failure.take() {
            return Err(error.into());
        }
        // The client already has the HelloRetryRequest, from the scout.
        if self.sent > 0 {
            real.write_tls(&mut &mut vec![0; self.sent][..])
                .map_err(AcceptError::from)?;
        }
        match result {
            Ok(()) => Ok(real),
            Err(error) => Err(Failure {
                error,
                alert: output(&mut real),
            }),
        }
    }

    /// If the client offered a ticket, learns whether rustls would take it and what it would send.
    fn scout_resumption(&mut self, server_name: Option<&str>) -> Result<(), Failure> {
        if self.notes.identities == 0 || self.notes.tls12.is_some() || !self.engine.shared.resumes {
            return Ok(());
        }
        let role = Role::Scout(Scout::Resumed {
            // Another Engine's ticket says nothing of the client, so it cannot stand in for a certificate.
            anonymous: (!self.notes.asks_for_certificate).then(|| server_name.map(str::to_owned)),
        });
        let mut scout = ServerConnection::new(self.engine.config.clone())?;
        let full = (
            std::mem::take(&mut self.notes.flight),
            self.notes.scheme.take(),
        );
        // Whatever goes wrong here also goes wrong in the real connection, which reports it.
        let _ = run(&mut self.notes, role, &mut scout, &self.received);
        let flight = std::mem::take(&mut self.notes.flight);
        if scout.handshake_kind() == Some(rustls::HandshakeKind::Resumed) {
            self.resumption = self.notes.ticket.take().map(|ticket| (ticket, flight));
        }
        (self.notes.flight, self.notes.scheme) = full;
        Ok(())
    }
}

impl<E: Into<AcceptError>> From<E> for Failure {
    /// A failure that the client hears of in a plaintext alert.
    fn from(error: E) -> Self {
        let error = error.into();
        let alert = vec![
            ContentType::Alert.into(),
            3,
            3,
            0,
            2,
            FATAL,
            error.alert().into(),
        ];
        Self { error, alert }
    }
}

/// Feeds `bytes` to `connection`, with the hooks in `role`.
fn run(
    notes: &mut Notes,
    role: Role,
    connection: &mut ServerConnection,
    mut bytes: &[u8],
) -> Result<(), AcceptError> {
    pass::scoped(notes, role, || {
        while !bytes.is_empty() {
            // A slice cannot fail to be read, so an error means that rustls's buffer is full.
            let read = connection.read_tls(&mut bytes);
            if read.map_err(|_| AcceptError::TooMuchData)? == 0 {
                return Err(AcceptError::Io(std::io::ErrorKind::UnexpectedEof.into()));
            }
            connection.process_new_packets()?;
        }
        Ok(())
    })
}

fn output(connection: &mut ServerConnection) -> Vec<u8> {
    let mut bytes = Vec::new();
    while connection.wants_write() && connection.write_tls(&mut bytes).is_ok() {}
    bytes
}

const FATAL: u8 = 2;
