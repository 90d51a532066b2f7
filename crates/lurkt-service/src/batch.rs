//! Takes a batch through its steps together: all checks, all key agreements, all signatures.

use alloc::vec::Vec;

use lurkt_proto::{
    Answer, Buffer, Refusal, Reply, Request,
    attest::Attest,
    frame, limits,
    operate::{Action, Event, Turn},
};
use zeroize::Zeroize;

use crate::{
    Caller, Context, Service,
    handshake::{ExpectAgreement, ExpectSignature},
    require,
    witness::Witnessed,
};

/// How far a request has come.
pub(crate) enum Progress<'a> {
    Agree(ExpectAgreement<'a>),
    Sign(ExpectSignature),
    Done(Reply),
}

/// A request's id, and more if it is a handshake.
struct Tag<'a> {
    id: u32,
    handshake: Option<Witnessed<'a>>,
}

pub(crate) struct Batch<'a> {
    service: &'a Service,
    context: Context<'a>,
    /// The link's turn, which takes events and receipts.
    turn: Option<&'a mut Turn>,
    output: &'a mut Buffer,
    agreeing: Vec<(Tag<'a>, ExpectAgreement<'a>)>,
    signing: Vec<(Tag<'a>, ExpectSignature)>,
}

impl<'a> Batch<'a> {
    /// Answers the `count` frames of `input`. Never inlined, so that its caller can wipe its stack.
    #[inline(never)]
    pub(crate) fn run(
        service: &'a Service,
        context: Context<'a>,
        input: &'a [u8],
        count: usize,
        output: &'a mut Buffer,
        turn: Option<&'a mut Turn>,
    ) {
        // Neither vector may grow, which would leave a copy of its secrets behind.
        let mut batch = Self {
            service,
            context,
            turn,
            output,
            agreeing: Vec::with_capacity(count),
            signing: Vec::with_capacity(count),
        };
        for frame in frame::split(input, usize::MAX).flatten() {
            let request = frame.decode();
            let handshake = (request.as_ref().ok()).and_then(|it| Witnessed::of(context, it));
            let progress = request.and_then(|request| batch.start(request));
            batch.advance(
                Tag {
                    id: frame.id,
                    handshake,
                },
                progress,
            );
        }
        batch.finish();
    }

    /// Answers every request that is still open.
    fn finish(mut self) {
        let (service, context) = (self.service, self.context);

        let mut agreeing = core::mem::take(&mut self.agreeing);
        let jobs: Vec<_> = agreeing
            .iter()
            .map(|(_, state)| state.agreement())
            .collect();
        for ((tag, state), agreed) in agreeing.drain(..).zip(service.crypto.agree(&jobs)) {
            let progress = agreed.and_then(|agreed| {
                state.agreed(
                    service,
                    context,
                    agreed.pub_key,
                    Some(agreed.secret.secret_bytes()),
                )
            });
            self.advance(tag, progress);
        }

        let mut signing = core::mem::take(&mut self.signing);
        let jobs: Vec<_> = signing.iter().map(|(_, state)| state.signing()).collect();
        let signatures = service.crypto.sign(&jobs);
        for ((tag, state), signature) in signing.drain(..).zip(signatures) {
            self.answer(
                tag,
                signature.and_then(|bytes| state.signed(service, context, bytes)),
            );
        }

        // A state that moves out leaves its bytes where it was.
        agreeing.spare_capacity_mut().zeroize();
        signing.spare_capacity_mut().zeroize();
    }

    /// Checks a request, and answers it if that takes no public-key operation.
    fn start(&self, request: Request<'a>) -> Result<Progress<'a>, Refusal> {
        let (service, context) = (self.service, self.context);
        let reply = match (request, context.caller) {
            (Request::Handshake(request) | Request::Attested(request), _) => {
                return service.handshake(context, request);
            }
            (Request::Complete { tickets, hash }, _) => {
                service.complete(context, &tickets, &hash)?
            }
            (Request::Tls12(request), _) => service.sign_tls12(context, request)?,
            (Request::Keys { after }, _) => {
                self.has_room()?;
                Reply::Keys(context.tenant.key_page(context.account, after))
            }
            (Request::Challenges { after }, _) => {
                self.has_room()?;
                Reply::Challenges(context.tenant.challenges(context.account, after))
            }
            (Request::Attest(request), _) => {
                if matches!(request, Attest::Evidence(_) | Attest::Prove { .. }) {
                    self.has_room_for_evidence()?;
                }
                service.attest(context, request)?
            }
            (Request::Status, _) => Reply::Status(service.status(context)?),
            (
                Request::Open {
                    hello,
                    exchange,
                    resume,
                },
                Caller::Local,
            ) => {
                return service.open(context, hello, exchange, resume);
            }
            (
                Request::Close {
                    handle,
                    hello,
                    flight,
                    tickets,
                },
                Caller::Local,
            ) => {
                return service.close(context, handle, hello, flight, tickets);
            }
            (Request::Claim(ticket), Caller::Local) => service.claim(context, ticket)?,
            (Request::Binder { claim, suite, hash }, Caller::Local) => {
                service.binder(context, claim, suite, &hash)?
            }
            (Request::Admin(request), Caller::Local) => {
                service.administer_locally(context, request)?
            }
            (Request::Operate(request), Caller::Local) => service.operate(context.now, request)?,
            _ => return Err(Refusal::Forbidden),
        };
        Ok(Progress::Done(reply))
    }

    /// A few bytes of request must not be able to fill the heap with pages.
    fn has_room(&self) -> Result<(), Refusal> {
        require(self.output.len() <= limits::PAGE / 2, Refusal::TooLarge)
    }

    /// Nor with evidence, of which a link may need some beside a page.
    fn has_room_for_evidence(&self) -> Result<(), Refusal> {
        require(self.output.len() <= 2 * limits::PAGE, Refusal::TooLarge)
    }

    fn advance(&mut self, tag: Tag<'a>, progress: Result<Progress<'a>, Refusal>) {
        match progress {
            Ok(Progress::Agree(state)) => self.agreeing.push((tag, state)),
            Ok(Progress::Sign(state)) => self.signing.push((tag, state)),
            Ok(Progress::Done(reply)) => self.answer(tag, Ok(reply)),
            Err(refusal) => self.answer(tag, Err(refusal)),
        }
    }

    fn answer(&mut self, tag: Tag<'a>, answer: Answer) {
        let (answer, receipt) = match (answer, &tag.handshake) {
            (Ok(reply), Some(request)) => {
                match self.service.witness(self.context, request, reply) {
                    Ok((reply, receipt)) => (Ok(reply), receipt),
                    Err(refusal) => (Err(refusal), None),
                }
            }
            (answer, _) => (answer, None),
        };
        frame::write(self.output, tag.id, &answer);
        let Some(turn) = &mut self.turn else {
            return;
        };
        turn.receipts.extend(receipt);
        let key = tag.handshake.map(|request| request.key);
        let action = match (&answer, key) {
            (Ok(Reply::Handshake(opening, _) | Reply::Attested(opening, ..)), _)
                if opening.resumed =>
            {
                Action::Resume
            }
            (_, Some(_)) => Action::Handshake,
            (Err(_), None) => Action::Request,
            (Ok(_), None) => return,
        };
        let refusal = answer.as_ref().err().copied();
        // Any other refusal comes after the key was found, so the name is a valid one.
        let subject = key
            .filter(|_| refusal != Some(Refusal::UnknownKey))
            .unwrap_or_default()
            .into();
        turn.events.push(Event {
            action,
            subject,
            refusal,
        });
    }
}
