//! A client's verifier for servers that make their own certificates.

use std::sync::{
    Mutex,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use rustls::{
    DigitallySignedStruct, Error, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, ServerName, UnixTime},
};

/// Takes any certificate whose key signs the handshake, whoever it names.
#[derive(Debug)]
pub struct Credulous {
    algorithms: WebPkiSupportedAlgorithms,
    schemes: Vec<SignatureScheme>,
    staple: Mutex<Vec<u8>>,
    signatures: AtomicUsize,
}

impl Credulous {
    /// Offers all the schemes of `provider`, or `only` one.
    pub fn new(provider: &CryptoProvider, only: Option<SignatureScheme>) -> Self {
        let algorithms = provider.signature_verification_algorithms;
        Self {
            algorithms,
            schemes: only.map_or_else(|| algorithms.supported_schemes(), |scheme| vec![scheme]),
            staple: Mutex::default(),
            signatures: AtomicUsize::new(0),
        }
    }

    /// The OCSP response that came with the last certificate.
    pub fn staple(&self) -> Vec<u8> {
        self.staple.lock().unwrap().clone()
    }

    /// How many handshakes were signed, which a resumed one is not.
    pub fn signatures(&self) -> usize {
        self.signatures.load(Relaxed)
    }

    fn note(&self, signature: &DigitallySignedStruct) {
        assert!(self.schemes.contains(&signature.scheme));
        self.signatures.fetch_add(1, Relaxed);
    }
}

impl ServerCertVerifier for Credulous {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        staple: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        *self.staple.lock().unwrap() = staple.to_vec();
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.note(signature);
        crypto::verify_tls12_signature(message, leaf, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.note(signature);
        // webpki would refuse the critical extension in an ACME challenge's certificate.
        let (_, leaf) = x509_parser::parse_x509_certificate(leaf).unwrap();
        let key = leaf.public_key().raw.into();
        crypto::verify_tls13_signature_with_raw_key(message, &key, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.schemes.clone()
    }
}
