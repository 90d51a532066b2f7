//! One link: kept open, kept alive, and given calls while its route is the active one.

use std::{
    convert::Infallible,
    future::poll_fn,
    io, mem,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use lurkt_proto::{
    Buffer, CallError, KeyInfo, Refusal, Reply, Request, admin::KeyChallenges, frame, limits,
};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    time::{Instant, MissedTickBehavior, interval, sleep, timeout},
};

use super::{
    Shared, TICK,
    calls::{CALL, Calls},
    evidence::Exchange,
};
use crate::link::{Address, Connector, Stream};

pub(super) struct Link {
    pub(super) shared: Arc<Shared>,
    pub(super) route: usize,
    /// Whether this is the link of its route that fetches the keys.
    pub(super) lists_keys: bool,
}

impl Link {
    /// Connects again and again.
    pub(super) async fn keep(self, address: Address, connector: Connector) {
        let mut pause = MIN_PAUSE;
        loop {
            let (error, was_up) = match timeout(CONNECT_TIMEOUT, connector.connect(&address)).await
            {
                Ok(Ok(stream)) => self.serve(stream).await,
                Ok(Err(error)) => (unavailable(error), false),
                Err(_) => (CallError::Timeout, false),
            };
            self.shared.update(self.route, |route| {
                route.links -= usize::from(was_up);
                // One line for an outage, not one for each attempt.
                if route.failure.as_ref() != Some(&error) {
                    tracing::warn!(%address, %error, "the link to the Service is down");
                }
                route.failure = Some(error);
            });
            pause = if was_up {
                MIN_PAUSE
            } else {
                MAX_PAUSE.min(2 * pause)
            };
            sleep(pause).await;
        }
    }

    /// Returns why the link ended, and whether it had come up. Its calls go back to wait for another.
    pub(super) async fn serve(&self, stream: Stream) -> (CallError, bool) {
        let evidence = match Exchange::new(&self.shared.terms, &stream) {
            Ok(evidence) => evidence,
            Err(refused) => return (refused.into(), false),
        };
        let mut open = Open {
            link: self,
            evidence,
            wire: Wire::new(stream),
            sent: Calls::default(),
            heard: Instant::now(),
            pinged: None,
            generation: None,
            listing: None,
        };
        let Err(error) = open.run().await;
        let mut state = self.shared.state();
        while let Some(call) = open.sent.pop() {
            state.calls.insert(call);
        }
        (error, open.generation.is_some())
    }
}

struct Open<'a> {
    link: &'a Link,
    wire: Wire,
    evidence: Exchange<'a>,
    sent: Calls,
    heard: Instant,
    pinged: Option<Instant>,
    /// That of the keys last asked for. It is set once the Service has answered.
    generation: Option<u64>,
    listing: Option<Listing>,
}

/// The pages so far, while the keys and then their challenges are being fetched.
enum Listing {
    Keys(Vec<KeyInfo>),
    Challenges(Vec<KeyChallenges>),
}

impl Open<'_> {
    async fn run(&mut self) -> Result<Infallible, CallError> {
        let wake = &self.link.shared.wake[self.link.route];
        let mut ticks = interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let ready = self.has_room();
            tokio::select! {
                // Reading comes first, so that a pause of this process is not taken for the Service's.
                biased;
                read = poll_fn(|cx| self.wire.poll(cx)) => {
                    if read.map_err(unavailable)? {
                        self.receive()?;
                    }
                }
                _ = ticks.tick() => {}
                () = wake.notified(), if ready => {}
            }
            self.keep_time()?;
            self.pull();
        }
    }

    fn has_room(&self) -> bool {
        self.generation.is_some() && self.wire.outgoing.is_empty() && !self.sent.is_full()
    }

    /// Takes the calls that are waiting, as one write.
    fn pull(&mut self) {
        let shared = &self.link.shared;
        let mut state = shared.state();
        if self.has_room() && state.active() == Some(self.link.route) {
            while self.wire.outgoing.len() < WRITE
                && let Some(call) = state.calls.pop()
            {
                self.wire.outgoing.extend(&call.frame);
                self.sent.insert(call);
            }
        }
        if !state.calls.is_empty() {
            shared.wake(&state);
        }
    }

    fn keep_time(&mut self) -> Result<(), CallError> {
        if self.heard.elapsed() > SILENCE {
            return Err(CallError::Timeout);
        }
        self.sent.expire(&CallError::Timeout);
        if self.pinged.is_none_or(|at| at.elapsed() >= KEEP_ALIVE) {
            // New keys in both directions, so that whoever records the link and later takes
            // this process cannot read the secrets of earlier handshakes from the recording.
            if self.pinged.replace(Instant::now()).is_some() {
                self.wire
                    .stream
                    .get_mut()
                    .1
                    .refresh_traffic_keys()
                    .map_err(|error| unavailable(io::Error::other(error)))?;
            }
            if self.generation.is_some() {
                self.evidence.check()?;
            }
            for request in self.evidence.requests() {
                frame::write(&mut self.wire.outgoing, EVIDENCE, &Request::Attest(request));
            }
            frame::write(&mut self.wire.outgoing, STATUS, &Request::Status);
        }
        Ok(())
    }

    fn receive(&mut self) -> Result<(), CallError> {
        self.heard = Instant::now();
        let mut incoming = mem::take(&mut self.wire.incoming);
        let mut used = 0;
        for frame in frame::split(&incoming, limits::ANSWER) {
            let frame = frame.map_err(|_| CallError::BadReply)?;
            used += frame.bytes.len();
            if frame.id == EVIDENCE {
                self.evidence.receive(lurkt_host::decode(&frame))?;
            } else if frame.id == CHALLENGES {
                self.own_answer(match lurkt_host::decode(&frame) {
                    // A Service that does not know the request has none.
                    Err(CallError::Refused(Refusal::MalformedRequest)) => {
                        Reply::Challenges(Vec::new())
                    }
                    reply => reply?,
                })?;
            } else if frame.id & CALL == 0 {
                self.own_answer(lurkt_host::decode(&frame)?)?;
            } else if let Some(call) = self.sent.take(frame.id) {
                call.answer(lurkt_host::decode(&frame));
            }
        }
        incoming.discard(used);
        self.wire.incoming = incoming;
        Ok(())
    }

    fn own_answer(&mut self, reply: Reply) -> Result<(), CallError> {
        let Link {
            shared,
            route,
            lists_keys,
        } = self.link;
        match (reply, &mut self.listing) {
            (Reply::Status(status), _) if status.admin => {
                return Err(CallError::Unavailable("the credential is an administrator's; make an Engine's with `lurkt engine add`".into()));
            }
            (Reply::Status(status), None) => {
                self.evidence.check()?;
                let before = self.generation.replace(status.generation);
                if before.is_none() {
                    shared.update(*route, |route| {
                        route.links += 1;
                        (route.protection, route.failure) = (status.protection, None);
                    });
                }
                if *lists_keys && before != self.generation {
                    self.listing = Some(Listing::Keys(Vec::new()));
                    frame::write(&mut self.wire.outgoing, KEYS, &Request::Keys { after: "" });
                }
            }
            (Reply::Status(_), Some(_)) => {}
            (Reply::Keys(page), Some(Listing::Keys(keys)))
                if keys.len() <= 2 * limits::TENANT_KEYS =>
            {
                match page.last() {
                    Some(last) => {
                        frame::write(
                            &mut self.wire.outgoing,
                            KEYS,
                            &Request::Keys { after: &last.name },
                        );
                        keys.extend(page);
                    }
                    None => {
                        let mut keys = mem::take(keys);
                        keys.sort_unstable_by(|a, b| a.name.cmp(&b.name));
                        shared.update(*route, |route| {
                            if route.keys.as_deref() != Some(&keys) {
                                route.keys = Some(Arc::new(keys));
                            }
                        });
                        self.listing = Some(Listing::Challenges(Vec::new()));
                        let request = Request::Challenges { after: "" };
                        frame::write(&mut self.wire.outgoing, CHALLENGES, &request);
                    }
                }
            }
            (Reply::Challenges(page), Some(Listing::Challenges(all)))
                if all.len() <= 2 * limits::TENANT_KEYS =>
            {
                match page.last() {
                    Some(last) => {
                        let request = Request::Challenges { after: &last.key };
                        frame::write(&mut self.wire.outgoing, CHALLENGES, &request);
                        all.extend(page);
                    }
                    None => {
                        let all = Arc::new(mem::take(all));
                        shared.update(*route, |route| route.challenges = all);
                        self.listing = None;
                    }
                }
            }
            _ => return Err(CallError::BadReply),
        }
        Ok(())
    }
}

/// Writes and reads at once, so that neither side waits for the other to read.
struct Wire {
    stream: Stream,
    outgoing: Buffer,
    incoming: Buffer,
    chunk: Buffer,
}

impl Wire {
    fn new(stream: Stream) -> Self {
        let mut chunk = Buffer::default();
        chunk.grow(16 * 1024);
        Self {
            stream,
            outgoing: Buffer::default(),
            incoming: Buffer::default(),
            chunk,
        }
    }

    /// Ready with `true` when bytes have come in, and with `false` when the last have gone out.
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<bool>> {
        let was_writing = !self.outgoing.is_empty();
        // A Service that has closed the link may have said why first, so an error waits for the read.
        let written = self.poll_write(cx);
        let mut chunk = ReadBuf::new(&mut self.chunk);
        if Pin::new(&mut self.stream)
            .poll_read(cx, &mut chunk)?
            .is_pending()
        {
            ready!(written)?;
            return if was_writing {
                Poll::Ready(Ok(false))
            } else {
                Poll::Pending
            };
        }
        if chunk.filled().is_empty() {
            return Poll::Ready(Err(io::ErrorKind::UnexpectedEof.into()));
        }
        self.incoming.extend(chunk.filled());
        chunk.filled_mut().fill(0);
        Poll::Ready(Ok(true))
    }

    fn poll_write(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.outgoing.is_empty() {
            match ready!(Pin::new(&mut self.stream).poll_write(cx, &self.outgoing))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                len => self.outgoing.discard(len),
            }
        }
        Pin::new(&mut self.stream).poll_flush(cx)
    }
}

fn unavailable(error: io::Error) -> CallError {
    CallError::Unavailable(match error.kind() {
        io::ErrorKind::UnexpectedEof => "it closed the link".into(),
        _ => error.to_string(),
    })
}

const STATUS: u32 = 1;
const KEYS: u32 = 2;
pub(super) const EVIDENCE: u32 = 3;
pub(super) const CHALLENGES: u32 = 4;

/// About how many bytes of calls go in one write.
const WRITE: usize = 48 * 1024;
const KEEP_ALIVE: Duration = Duration::from_millis(500);
/// A link that is silent for this long is given up, which leaves its calls time to try another.
const SILENCE: Duration = Duration::from_secs(2);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const MIN_PAUSE: Duration = Duration::from_millis(50);
const MAX_PAUSE: Duration = Duration::from_secs(1);
