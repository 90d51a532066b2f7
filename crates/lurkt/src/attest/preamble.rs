//! Reads and writes the first application bytes of an attested connection.

use std::io;

use lurkt_evidence::{Claim, Refused};
use lurkt_proto::{
    Buffer,
    attest::Preamble,
    frame::{self, Frame},
};
use tokio::io::{AsyncRead, AsyncReadExt};

pub(crate) fn encode(preamble: &Preamble) -> Buffer {
    let mut bytes = Buffer::default();
    frame::write(&mut bytes, Preamble::ID, preamble);
    bytes
}

/// Takes no byte past the preamble's end. An alert, such as one that refuses a client's
/// certificate, is a failure of TLS and not of the evidence.
pub(crate) async fn read<E>(stream: &mut (impl AsyncRead + Unpin)) -> Result<Preamble, E>
where
    E: From<io::Error> + From<Refused>,
{
    let ended = |error: io::Error| match error.kind() {
        io::ErrorKind::UnexpectedEof => Claim::Missing.because("the peer closed first").into(),
        _ => E::from(error),
    };
    let mut header = [0; 9];
    stream.read_exact(&mut header).await.map_err(ended)?;
    let [a, b, c, d, _version, id @ ..] = header;
    if id != Preamble::ID.to_be_bytes() {
        return Err(Claim::Missing
            .because("the peer sent something else")
            .into());
    }
    let len = (u32::from_be_bytes([a, b, c, d]) as usize).saturating_add(4);
    let malformed = || E::from(Claim::Malformed.because("it does not decode"));
    if !(header.len()..=Preamble::MAX_LEN).contains(&len) {
        return Err(malformed());
    }
    let mut bytes = header.to_vec();
    bytes.resize(len, 0);
    stream
        .read_exact(&mut bytes[header.len()..])
        .await
        .map_err(ended)?;
    let frame = Frame::first(&bytes, len).ok().flatten();
    frame
        .and_then(|frame| frame.decode().ok())
        .ok_or_else(malformed)
}
