//! Handshake messages made by hand, for requests that no honest Engine sends.
//!
//! Nothing here uses the Service's parser, transcript or key schedule, so it can check them.

mod call;
mod hello;
mod model;

pub use call::{Call, Offer};
pub use hello::{BASE_POINT, ClientHello};
pub use model::{Model, Session};

/// An extension's code point and body.
pub type Extension = (u16, Vec<u8>);

/// `bytes` after their length, which takes `width` bytes.
pub fn vector(width: usize, bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes()[4 - width..], bytes].concat()
}

/// A handshake message.
pub fn message(kind: u8, body: &[u8]) -> Vec<u8> {
    [vec![kind], vector(3, body)].concat()
}

/// A vector of code points.
pub fn codes(width: usize, codes: impl IntoIterator<Item = u16>) -> Vec<u8> {
    let bytes: Vec<_> = codes.into_iter().flat_map(u16::to_be_bytes).collect();
    vector(width, &bytes)
}

/// A vector of extensions or key shares.
pub fn table(entries: &[Extension]) -> Vec<u8> {
    let entry = |(code, body): &Extension| [&code.to_be_bytes()[..], &vector(2, body)].concat();
    vector(2, &entries.iter().flat_map(entry).collect::<Vec<_>>())
}

/// The body of an ALPN extension.
pub fn protocols(names: &[&str]) -> Vec<u8> {
    let names = names.iter().flat_map(|name| vector(1, name.as_bytes()));
    vector(2, &names.collect::<Vec<_>>())
}

/// An EncryptedExtensions message.
pub fn encrypted_extensions(extensions: &[Extension]) -> Vec<u8> {
    message(8, &table(extensions))
}

/// A CertificateRequest message with `signature_algorithms`, and then `more`.
pub fn certificate_request(more: &[Extension]) -> Vec<u8> {
    let extensions = [&[(13, codes(2, [0x0403]))], more].concat();
    message(13, &[vec![0], table(&extensions)].concat())
}

/// A Certificate message whose entries each have `extensions`.
pub fn certificate(chain: &[&[u8]], extensions: &[Extension]) -> Vec<u8> {
    let entry = |der: &&[u8]| [vector(3, der), table(extensions)].concat();
    let entries: Vec<_> = chain.iter().flat_map(entry).collect();
    message(11, &[vec![0], vector(3, &entries)].concat())
}
