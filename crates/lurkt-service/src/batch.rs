//! Takes a batch through its steps together: all checks, all key agreements, all signatures.

use alloc::vec::Vec;

use lurkt_proto::{
    Answer, Buffer, Refusal, Reply, Request, frame, limits,
    operate::{Action, Event},
};
use zeroize::Zeroize;

use crate::{
    Caller, Context, Service,
    handshake::{ExpectAgreement, ExpectSignature},
    require,
};

/// How far a request has come.
pub(crate) enum Progress<'a> {
    Agree(ExpectAgreement<'a>),
    Sign(ExpectSignature),
    Done(Reply),
}

/// A request's id, and its key if it is a handshake.
#[derive(Clone, Copy)]
struct Tag<'a> {
    id: u32,
    key: Option<&'a str>,
}

pub(crate) struct Batch<'a> {
    service: &'a Service,
    context: Context<'a>,
    events: Option<&'a mut Vec<Event>>,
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
        events: Option<&'a mut Vec<Event>>,
    ) {
        // Neither vector may grow, which would leave a copy of its secrets behind.
        let mut batch = Self {
            service,
            context,
            events,
            output,
            agreeing: Vec::with_capacity(count),
            signing: Vec::with_capacity(count),
        };
        for frame in frame::split(input, usize::MAX).flatten() {
            let request = frame.decode();
            let key = match &request {
                Ok(Request::Handshake(request)) => Some(request.hello.key),
                Ok(Request::Tls12(request)) => Some(request.key),
                _ => None,
            };
            let progress = request.and_then(|request| batch.start(request));
            batch.advance(Tag { id: frame.id, key }, progress);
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
                &signature.and_then(|bytes| state.signed(service, context, bytes)),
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
            (Request::Handshake(request), _) => return service.handshake(context, request),
            (Request::Complete { tickets, hash }, _) => {
                service.complete(context, &tickets, &hash)?
            }
            (Request::Tls12(request), _) => service.sign_tls12(context, request)?,
            (Request::Keys { after }, _) => {
                // A few bytes of request must not be able to fill the heap with pages.
                require(self.output.len() <= limits::PAGE / 2, Refusal::TooLarge)?;
                Reply::Keys(context.tenant.key_page(context.account, after))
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
            (Request::Operate(request), Caller::Local) => service.operate(context, request)?,
            _ => return Err(Refusal::Forbidden),
        };
        Ok(Progress::Done(reply))
    }

    fn advance(&mut self, tag: Tag<'a>, progress: Result<Progress<'a>, Refusal>) {
        match progress {
            Ok(Progress::Agree(state)) => self.agreeing.push((tag, state)),
            Ok(Progress::Sign(state)) => self.signing.push((tag, state)),
            Ok(Progress::Done(reply)) => self.answer(tag, &Ok(reply)),
            Err(refusal) => self.answer(tag, &Err(refusal)),
        }
    }

    fn answer(&mut self, tag: Tag<'a>, answer: &Answer) {
        frame::write(self.output, tag.id, answer);
        let Some(events) = &mut self.events else {
            return;
        };
        let action = match (answer, tag.key) {
            (Ok(Reply::Handshake(opening, _)), _) if opening.resumed => Action::Resume,
            (_, Some(_)) => Action::Handshake,
            (Err(_), None) => Action::Request,
            (Ok(_), None) => return,
        };
        let refusal = answer.as_ref().err().copied();
        // Any other refusal comes after the key was found, so the name is a valid one.
        let subject = tag
            .key
            .filter(|_| refusal != Some(Refusal::UnknownKey))
            .unwrap_or_default()
            .into();
        events.push(Event {
            action,
            subject,
            refusal,
        });
    }
}
