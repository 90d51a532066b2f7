//! The backend on ring.

use lurkt_proto::{Buffer, KeyKind, Refusal};

use crate::{Backend, generate_elliptic, hybrid::X25519MlKem768};

impl Backend {
    /// ring, with ML-KEM from libcrux: the libraries that fit an enclave. It cannot make RSA keys.
    pub fn ring() -> Self {
        #[expect(deprecated, reason = "for lacking ML-KEM, which the next line adds")]
        let mut provider = rustls::crypto::ring::default_provider();
        provider.kx_groups.insert(0, &X25519MlKem768);
        Self::new(provider, generate)
    }
}

fn generate(kind: KeyKind) -> Result<Buffer, Refusal> {
    generate_elliptic!(ring, kind)
}
