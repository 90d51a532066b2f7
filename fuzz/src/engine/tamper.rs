//! A way to the Service on which replies are changed.

use std::sync::Mutex;

use lurkt_proto::{Block, CallError, Closing, Opening, Reply, Request, Signature, frame};
use lurkt_rustls::Channel;
use lurkt_service::Service;

use crate::{
    fixture::{ask, encode},
    input::Input,
};

pub(super) struct Tampering {
    pub(super) service: Service,
    /// The choices for the next replies.
    pub(super) choices: Mutex<Vec<u8>>,
    pub(super) harm: Mutex<Harm>,
}

/// What has been done to the replies of one handshake.
#[derive(Default)]
pub(super) struct Harm {
    pub(super) any: bool,
    /// The share, the signature, or the handshake secrets or their hash are not the Service's.
    pub(super) handshake: bool,
    /// The application secrets or their hash are not the Service's.
    pub(super) application: bool,
}

impl Channel for Tampering {
    fn call(&self, request: &Request<'_>) -> Result<Reply, CallError> {
        let mut reply = ask(&self.service, request)?;
        let (mut choices, mut harm) = (self.choices.lock().unwrap(), self.harm.lock().unwrap());
        let (honest, before) = (encode(&reply), essence(&mut reply));
        let mut input = Input(&choices);
        let result = tamper(reply, &mut input);
        *choices = input.rest().to_vec();
        let mut reply = result.inspect_err(|_| harm.any = true)?;
        let after = essence(&mut reply);
        harm.any |= encode(&reply) != honest;
        harm.handshake |= !after[0].starts_with(&before[0]);
        harm.application |= !after[1].starts_with(&before[1]);
        Ok(reply)
    }

    fn notify(&self, request: &Request<'_>) {
        let _ = ask(&self.service, request);
    }
}

fn tamper(mut reply: Reply, input: &mut Input<'_>) -> Result<Reply, CallError> {
    let kind = input.byte() % 16;
    match (kind, parts(&mut reply)) {
        (1, _) => return frame::decode(input.long()).map_err(|_| CallError::BadReply),
        (2, _) => {
            let mut bytes = encode(&reply);
            input.damage(&mut bytes);
            return frame::decode(&bytes).map_err(|_| CallError::BadReply);
        }
        (3, (Some(opening), ..)) => drop(input.damage(&mut opening.share)),
        (4, (Some(opening), ..)) => opening.resumed ^= true,
        (5, (Some(Opening { handshake: it, .. }), ..))
        | (
            6,
            (
                _,
                Some(Closing {
                    application: it, ..
                }),
                _,
            ),
        ) => match input.byte() % 4 {
            0 => damage(&mut it.hash, input),
            1 => damage(&mut it.client, input),
            2 => damage(&mut it.server, input),
            _ => std::mem::swap(&mut it.client, &mut it.server),
        },
        (7, (_, Some(closing), _)) => damage(&mut closing.exporter, input),
        (8, (_, Some(closing), _)) => closing.signature = None,
        (
            9,
            (
                _,
                Some(Closing {
                    signature: Some(it),
                    ..
                }),
                _,
            )
            | (_, _, Some(it)),
        ) => {
            input.damage(&mut it.bytes);
            damage(&mut it.hash, input);
        }
        (10, (_, Some(Closing { tickets, .. }), _)) => {
            tickets.incomplete ^= input.flag();
            tickets.lifetime = *input.pick(&[tickets.lifetime, 0, u32::MAX]);
            for ticket in &mut tickets.issued {
                input.damage(ticket);
            }
        }
        // Fields as long as a frame allows.
        (11, (Some(opening), ..)) => opening.share.resize(input.number() * 4, 0),
        (
            12,
            (
                _,
                Some(Closing {
                    signature: Some(it),
                    ..
                }),
                _,
            )
            | (_, _, Some(it)),
        ) => {
            it.bytes.resize(input.number() * 4, 0);
        }
        _ => {}
    }
    Ok(reply)
}

fn damage(block: &mut Block, input: &mut Input<'_>) {
    let mut bytes = block.to_vec();
    input.damage(&mut bytes);
    bytes.truncate(Block::MAX_LEN);
    *block = Block::new(&bytes).unwrap();
}

fn parts(
    reply: &mut Reply,
) -> (
    Option<&mut Opening>,
    Option<&mut Closing>,
    Option<&mut Signature>,
) {
    match reply {
        Reply::Handshake(opening, closing) => (Some(opening), Some(closing), None),
        Reply::Opened(opening, _) => (Some(opening), None, None),
        Reply::Closed(closing) => (None, Some(closing), None),
        Reply::Signed(signature) => (None, None, Some(signature)),
        _ => (None, None, None),
    }
}

/// What [`Harm::handshake`] and [`Harm::application`] are about.
fn essence(reply: &mut Reply) -> [Vec<Vec<u8>>; 2] {
    // HMAC pads its key with zeros, so zeros at the end do not make another key.
    let key = |secret: &[u8]| [secret, &[0; Block::MAX_LEN][secret.len()..]].concat();
    let (opening, closing, signature) = parts(reply);
    let (mut handshake, mut application) = (Vec::new(), Vec::new());
    if let Some(Opening {
        share,
        handshake: it,
        ..
    }) = opening
    {
        handshake.extend([
            share.clone(),
            it.hash.to_vec(),
            key(&it.client),
            key(&it.server),
        ]);
    }
    if let Some(Closing {
        signature,
        application: it,
        ..
    }) = closing
    {
        handshake.extend(signature.as_ref().map(|it| it.bytes.clone()));
        application.extend([it.hash.to_vec(), key(&it.client), key(&it.server)]);
    }
    handshake.extend(signature.map(|it| it.bytes.clone()));
    [handshake, application]
}
