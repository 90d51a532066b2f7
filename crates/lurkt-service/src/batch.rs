//! Takes a batch through its steps together: all checks, all key agreements, all signatures.

use alloc::vec::Vec;

use lurkt_proto::{Answer, Buffer, Refusal, Reply, Request, frame};
use zeroize::Zeroize;

use crate::{
    Caller, Context, Service,
    handshake::{ExpectAgreement, ExpectSignature},
};

/// How far a request has come.
pub(crate) enum Progress<'a> {
    Agree(ExpectAgreement<'a>),
    Sign(ExpectSignature),
    Done(Reply),
}

pub(crate) struct Batch<'a> {
    service: &'a Service,
    context: Context,
    output: &'a mut Buffer,
    agreeing: Vec<(u32, ExpectAgreement<'a>)>,
    signing: Vec<(u32, ExpectSignature)>,
}

impl<'a> Batch<'a> {
    /// Answers the `count` frames of `input`. Never inlined, so that its caller can wipe its stack.
    #[inline(never)]
    pub(crate) fn run(
        service: &'a Service,
        context: Context,
        input: &'a [u8],
        count: usize,
        output: &'a mut Buffer,
    ) {
        // Neither vector may grow, which would leave a copy of its secrets behind.
        let mut batch = Self {
            service,
            context,
            output,
            agreeing: Vec::with_capacity(count),
            signing: Vec::with_capacity(count),
        };
        for frame in frame::split(input, usize::MAX).flatten() {
            let progress = frame.decode().and_then(|request| batch.start(request));
            batch.advance(frame.id, progress);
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
        for ((id, state), agreed) in agreeing.drain(..).zip(service.crypto.agree(&jobs)) {
            let progress = agreed.and_then(|agreed| {
                state.agreed(
                    service,
                    context,
                    agreed.pub_key,
                    Some(agreed.secret.secret_bytes()),
                )
            });
            self.advance(id, progress);
        }

        let mut signing = core::mem::take(&mut self.signing);
        let jobs: Vec<_> = signing.iter().map(|(_, state)| state.signing()).collect();
        let signatures = service.crypto.sign(&jobs);
        for ((id, state), signature) in signing.drain(..).zip(signatures) {
            self.answer(
                id,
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
            (Request::Keys, _) => Reply::Keys(service.keys.list()),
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
            (Request::Admin(request), Caller::Local) => service.administer(request)?,
            _ => return Err(Refusal::Forbidden),
        };
        Ok(Progress::Done(reply))
    }

    fn advance(&mut self, id: u32, progress: Result<Progress<'a>, Refusal>) {
        match progress {
            Ok(Progress::Agree(state)) => self.agreeing.push((id, state)),
            Ok(Progress::Sign(state)) => self.signing.push((id, state)),
            Ok(Progress::Done(reply)) => self.answer(id, &Ok(reply)),
            Err(refusal) => self.answer(id, &Err(refusal)),
        }
    }

    fn answer(&mut self, id: u32, answer: &Answer) {
        frame::write(self.output, id, answer);
    }
}
