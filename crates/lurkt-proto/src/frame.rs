//! Frames: `length: u32 | version: u8 | id: u32 | body`, big-endian, with a postcard body.
//!
//! The length counts the bytes after it. A batch is frames end to end. An answer has the id of
//! its request, and answers come in any order.

use postcard::ser_flavors::Flavor;
use serde::{Deserialize, Serialize};

use crate::{Buffer, Refusal};

/// The version of the frame and of every body.
pub const VERSION: u8 = 1;

/// One frame, not yet decoded.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    /// The id that pairs a request with its answer.
    pub id: u32,
    /// The whole frame, header included.
    pub bytes: &'a [u8],
    version: u8,
    body: &'a [u8],
}

impl<'a> Frame<'a> {
    /// The frame at the start of `input`, or `None` if it has not all arrived.
    ///
    /// A frame of more than `limit` bytes is refused as soon as its length is known.
    pub fn first(input: &'a [u8], limit: usize) -> Result<Option<Self>, Refusal> {
        let Some(len) = input.first_chunk() else {
            return Ok(None);
        };
        let len = (u32::from_be_bytes(*len) as usize).saturating_add(4);
        if len > limit {
            return Err(Refusal::TooLarge);
        }
        let Some(bytes) = input.get(..len) else {
            return Ok(None);
        };
        let [_, _, _, _, version, a, b, c, d, body @ ..] = bytes else {
            return Err(Refusal::MalformedRequest);
        };
        Ok(Some(Self {
            id: u32::from_be_bytes([*a, *b, *c, *d]),
            bytes,
            version: *version,
            body,
        }))
    }

    /// Decodes the body.
    pub fn decode<T: Deserialize<'a>>(&self) -> Result<T, Refusal> {
        if self.version != VERSION {
            return Err(Refusal::Version);
        }
        decode(self.body)
    }
}

/// The whole frames at the start of `input`, ending with an error at the first bad header.
pub fn split(mut input: &[u8], limit: usize) -> impl Iterator<Item = Result<Frame<'_>, Refusal>> {
    core::iter::from_fn(move || {
        let frame = Frame::first(input, limit).transpose()?;
        input = frame.map_or(&[], |frame| &input[frame.bytes.len()..]);
        Some(frame)
    })
}

/// Appends a frame to `output`.
pub fn write(output: &mut Buffer, id: u32, body: &impl Serialize) {
    let start = output.len();
    let [a, b, c, d] = id.to_be_bytes();
    output.extend(&[0, 0, 0, 0, VERSION, a, b, c, d]);
    encode(output, body);
    let len = u32::try_from(output.len() - start - 4).unwrap_or(u32::MAX);
    output[start..start + 4].copy_from_slice(&len.to_be_bytes());
}

/// Appends `value` to `output` as postcard.
pub fn encode(output: &mut Buffer, value: &impl Serialize) {
    // Appending cannot fail, and every type that we encode has a postcard form.
    postcard::serialize_with_flavor(value, Append(output)).expect("postcard encodes our types");
}

/// Decodes postcard that fills `input` exactly.
pub fn decode<'a, T: Deserialize<'a>>(input: &'a [u8]) -> Result<T, Refusal> {
    match postcard::take_from_bytes(input) {
        Ok((value, [])) => Ok(value),
        _ => Err(Refusal::MalformedRequest),
    }
}

struct Append<'a>(&'a mut Buffer);

impl Flavor for Append<'_> {
    type Output = ();

    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.try_extend(&[byte])
    }

    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        self.0.extend(bytes);
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use alloc::vec::Vec;

    use super::*;
    use crate::{Answer, Request};

    #[test]
    fn any_prefix_of_a_batch_gives_the_frames_that_it_holds_whole() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let mut batch = Buffer::default();
            let mut sent = Vec::new();
            for _ in 0..rng.usize(1..6) {
                let ticket: Vec<u8> = (0..rng.usize(..300)).map(|_| rng.u8(..)).collect();
                let id = rng.u32(..);
                write(&mut batch, id, &Request::Claim(&ticket));
                sent.push((id, ticket, batch.len()));
            }
            let cut = rng.usize(..=batch.len());
            sent.retain(|(_, _, end)| *end <= cut);
            let frames: Vec<_> = split(&batch[..cut], 1000).map(Result::unwrap).collect();
            assert_eq!(frames.len(), sent.len());
            for (frame, (id, ticket, _)) in frames.iter().zip(&sent) {
                assert_eq!(frame.id, *id);
                assert!(matches!(frame.decode(), Ok(Request::Claim(got)) if got == ticket));
            }
        }
    }

    #[test]
    fn a_body_that_decodes_does_not_with_a_byte_more() {
        let mut rng = fastrand::Rng::with_seed(2);
        let mut decoded = 0;
        for _ in 0..50_000 {
            let mut body: Vec<u8> = (0..rng.usize(..8)).map(|_| rng.u8(..9)).collect();
            let (request, answer) = (
                decode::<Request>(&body).is_ok(),
                decode::<Answer>(&body).is_ok(),
            );
            decoded += usize::from(request || answer);
            body.push(0);
            assert!(!(request && decode::<Request>(&body).is_ok()));
            assert!(!(answer && decode::<Answer>(&body).is_ok()));
        }
        assert!(decoded > 100);
    }

    #[test]
    fn bad_headers_are_refused() {
        let mut batch = Buffer::default();
        write(&mut batch, 7, &Request::Status);
        assert!(Frame::first(&batch, batch.len()).unwrap().is_some());
        assert_eq!(
            Frame::first(&batch[..4], batch.len() - 1).err(),
            Some(Refusal::TooLarge)
        );
        assert_eq!(
            Frame::first(&[0; 4], 100).err(),
            Some(Refusal::MalformedRequest)
        );
        batch[4] += 1;
        let frame = Frame::first(&batch, 100).unwrap().unwrap();
        assert_eq!(frame.decode::<Request>().err(), Some(Refusal::Version));
    }
}
