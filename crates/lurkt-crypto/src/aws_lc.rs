//! The backend on aws-lc-rs.

use aws_lc_rs::{
    encoding::AsDer,
    rsa::{KeyPair, KeySize},
};
use lurkt_proto::{Buffer, KeyKind, Refusal};

use crate::{Backend, generate_elliptic};

impl Backend {
    /// aws-lc-rs: the faster library, which needs an operating system.
    pub fn aws_lc_rs() -> Self {
        let scalar = Self::new(rustls::crypto::aws_lc_rs::default_provider(), generate);
        Self {
            #[cfg(feature = "multi-buffer")]
            vector: crate::multi_buffer::Vector::detect(scalar.provider.secure_random),
            ..scalar
        }
    }
}

fn generate(kind: KeyKind) -> Result<Buffer, Refusal> {
    let size = match kind {
        KeyKind::Rsa2048 => KeySize::Rsa2048,
        KeyKind::Rsa3072 => KeySize::Rsa3072,
        KeyKind::Rsa4096 => KeySize::Rsa4096,
        _ => return generate_elliptic!(aws_lc_rs, kind),
    };
    let pkcs8 = KeyPair::generate(size).and_then(|key| key.as_der());
    Ok(Buffer::from(pkcs8.map_err(|_| Refusal::Internal)?.as_ref()))
}
