//! Which servers `lurkt check` trusts.

use std::{path::Path, sync::Arc};

use rustls::{
    CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_name,
    },
    crypto::CryptoProvider,
    pki_types::{CertificateDer, ServerName, UnixTime},
};

use crate::{
    certificate::Summary,
    error::{Exit, Result},
};

/// The usual verifier, which also takes a server's own certificate if that is in the CA file.
///
/// webpki alone refuses one that is marked as a CA, as those of `openssl req -x509` are.
#[derive(Debug)]
pub(crate) struct Trust {
    usual: Arc<WebPkiServerVerifier>,
    listed: Vec<CertificateDer<'static>>,
}

impl Trust {
    /// Trusts the certificates in `ca`, or else the system's roots.
    pub(crate) fn new(ca: Option<&Path>, provider: Arc<CryptoProvider>) -> Result<Self> {
        let listed = ca.map(lurkt_keyfile::load_certificates).transpose()?;
        let listed: Vec<_> = listed.into_iter().flatten().map(Into::into).collect();
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match ca {
            Some(_) => listed.clone(),
            None => rustls_native_certs::load_native_certs().certs,
        });
        let usual = WebPkiServerVerifier::builder_with_provider(roots.into(), provider).build();
        let usual = usual.map_err(|_| {
            Exit::Input.because("found no usable root certificate; name one with --ca FILE")
        })?;
        Ok(Self { usual, listed })
    }
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        issuers: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> std::result::Result<ServerCertVerified, Error> {
        let summary = Summary::of(leaf).ok_or(CertificateError::BadEncoding)?;
        if let Some(problem) = summary.out_of_date() {
            return Err(Error::General(problem));
        }
        if !self.listed.contains(leaf) {
            return self
                .usual
                .verify_server_cert(leaf, issuers, name, ocsp, now);
        }
        verify_server_name(&leaf.try_into()?, name)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> std::result::Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls12_signature(message, leaf, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> std::result::Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls13_signature(message, leaf, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}
