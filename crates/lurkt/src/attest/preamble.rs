//! Reads and writes the first application bytes of an attested connection.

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

/// Takes no byte past the preamble's end.
pub(crate) async fn read(stream: &mut (impl AsyncRead + Unpin)) -> Result<Preamble, Refused> {
    let ended = |error: std::io::Error| {
        Claim::Missing.because(format_args!("the connection ended first ({error})"))
    };
    let mut header = [0; 9];
    stream.read_exact(&mut header).await.map_err(ended)?;
    let [a, b, c, d, _version, id @ ..] = header;
    if id != Preamble::ID.to_be_bytes() {
        return Err(Claim::Missing.because("the peer sent something else"));
    }
    let len = (u32::from_be_bytes([a, b, c, d]) as usize).saturating_add(4);
    let malformed = || Claim::Malformed.because("it does not decode");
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
