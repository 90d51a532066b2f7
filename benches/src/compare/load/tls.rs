//! A TLS client that does almost no public-key work, and so protects nothing.
//!
//! It verifies nothing, and its key share is always the group's generator. The shared secret is
//! then the server's own share, while the server does the same arithmetic as for any client.

use std::sync::{Arc, LazyLock};

use aws_lc_rs::kem::{DecapsulationKey, ML_KEM_768};
use lurkt_testkit::client_provider;
use rustls::{
    CipherSuite, ClientConfig, DigitallySignedStruct, Error, NamedGroup, PeerMisbehaved,
    SignatureScheme,
    client::{
        Resumption,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::{ActiveKeyExchange, SharedSecret, SupportedKxGroup},
    pki_types::{CertificateDer, ServerName, UnixTime},
    version::TLS13,
};

/// Offers only `group` and one cipher suite, and keeps no tickets.
pub(super) fn insecure_config(group: NamedGroup) -> Result<ClientConfig, Error> {
    let mut provider = client_provider();
    let shares = SHARES.iter().filter(|share| share.group == group);
    provider.kx_groups = shares.map(|share| share as _).collect();
    provider
        .cipher_suites
        .retain(|suite| suite.suite() == CipherSuite::TLS13_AES_128_GCM_SHA256);
    let mut config = ClientConfig::builder_with_provider(provider.into())
        .with_protocol_versions(&[&TLS13])?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(TrustAnyone))
        .with_no_client_auth();
    config.resumption = Resumption::disabled();
    Ok(config)
}

#[derive(Debug)]
struct FixedShare {
    group: NamedGroup,
    public: Vec<u8>,
}

impl SupportedKxGroup for FixedShare {
    fn start(&self) -> Result<Box<dyn ActiveKeyExchange>, Error> {
        let lasting = SHARES.iter().find(|share| share.group == self.group);
        Ok(Box::new(lasting.expect("every share is in the list")))
    }

    fn name(&self) -> NamedGroup {
        self.group
    }
}

impl ActiveKeyExchange for &'static FixedShare {
    fn complete(self: Box<Self>, peer: &[u8]) -> Result<SharedSecret, Error> {
        let secret = match self.group {
            NamedGroup::X25519 => Some(peer.into()),
            NamedGroup::X25519MLKEM768 => {
                peer.split_last_chunk::<32>().and_then(|(kem, x25519)| {
                    let secret = ML_KEM.decapsulate(kem.into()).ok()?;
                    Some([secret.as_ref(), x25519].concat().into())
                })
            }
            // The x coordinate of an uncompressed point.
            _ => peer.get(1..=peer.len() / 2).map(Into::into),
        };
        secret.ok_or(PeerMisbehaved::InvalidKeyShare.into())
    }

    fn pub_key(&self) -> &[u8] {
        &self.public
    }

    fn group(&self) -> NamedGroup {
        self.group
    }
}

#[derive(Debug)]
struct TrustAnyone;

impl ServerCertVerifier for TrustAnyone {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    /// One for each type of key, so that all servers choose the same.
    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        vec![
            SignatureScheme::ECDSA_NISTP256_SHA256,
            SignatureScheme::ECDSA_NISTP384_SHA384,
            SignatureScheme::RSA_PSS_SHA256,
        ]
    }
}

static SHARES: LazyLock<[FixedShare; 3]> = LazyLock::new(|| {
    let kem = ML_KEM.encapsulation_key().and_then(|key| key.key_bytes());
    let kem = kem.expect("the key has a public half");
    let mut x25519 = vec![0; 32];
    x25519[0] = 9;
    let p384 = hex::decode(P384_GENERATOR).expect("it is hexadecimal");
    [
        (NamedGroup::X25519MLKEM768, [kem.as_ref(), &x25519].concat()),
        (NamedGroup::X25519, x25519),
        (NamedGroup::secp384r1, p384),
    ]
    .map(|(group, public)| FixedShare { group, public })
});

static ML_KEM: LazyLock<DecapsulationKey> =
    LazyLock::new(|| DecapsulationKey::generate(&ML_KEM_768).expect("the library has ML-KEM"));

const P384_GENERATOR: &str = "04\
    aa87ca22be8b05378eb1c71ef320ad746e1d3b628ba79b9859f741e082542a385502f25dbf55296c3a545e3872760ab7\
    3617de4a96262c6f5d9e98bf9292dc29f8f41dbd289a147ce9da3113b5f0b8c00a60b1ce1d7e819d7a431d7c90ea0e5f";
