//! Takes a batch through its steps together: all checks, all key agreements, all signatures.

use alloc::vec::Vec;

use lurkt_proto::{Answer, Buffer, Refusal, Reply, Request, frame};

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
    pub(crate) fn new(service: &'a Service, context: Context, output: &'a mut Buffer) -> Self {
        Self {
            service,
            context,
            output,
            agreeing: Vec::new(),
            signing: Vec::new(),
        }
    }

    /// Checks a request, and answers it if that takes no public-key operation.
    pub(crate) fn add(&mut self, id: u32, request: Result<Request<'a>, Refusal>) {
        let progress = request.and_then(|request| self.start(request));
        self.advance(id, progress);
    }

    /// Answers every request that is still open.
    pub(crate) fn finish(mut self) {
        let (service, context) = (self.service, self.context);

        let agreeing = core::mem::take(&mut self.agreeing);
        let jobs: Vec<_> = agreeing
            .iter()
            .map(|(_, state)| state.agreement())
            .collect();
        for ((id, state), agreed) in agreeing.into_iter().zip(service.crypto.agree(&jobs)) {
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

        let signing = core::mem::take(&mut self.signing);
        let jobs: Vec<_> = signing.iter().map(|(_, state)| state.signing()).collect();
        let signatures = service.crypto.sign(&jobs);
        for ((id, state), signature) in signing.into_iter().zip(signatures) {
            self.answer(
                id,
                &signature.and_then(|bytes| state.signed(service, context, bytes)),
            );
        }
    }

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
