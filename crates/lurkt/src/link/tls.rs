//! A member's end of the link's TLS.

use std::{io, sync::Arc};

use lurkt_crypto::Backend;
use lurkt_proto::link::{PROTOCOL, PublicKey};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, NamedGroup, SignatureScheme,
    client::{
        AlwaysResolvesClientRawPublicKeys, Resumption,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::{CryptoProvider, WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key},
    pki_types::{CertificateDer, ServerName, UnixTime},
    sign::CertifiedKey,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};
use tokio_rustls::{TlsConnector, client::TlsStream};

use super::{Address, Identity};

/// An open link, which carries frames.
pub type Stream = TlsStream<Box<dyn Socket>>;

/// What a link runs over.
pub trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

/// Opens links to one Service, as one member.
#[derive(Clone)]
pub struct Connector(TlsConnector);

impl Connector {
    /// TLS 1.3 with X25519MLKEM768, raw public keys on both sides, and no resumption.
    pub fn new(service: PublicKey, identity: &Identity) -> Self {
        let mut provider = CryptoProvider::clone(Backend::aws_lc_rs().provider());
        provider
            .kx_groups
            .retain(|group| group.name() == NamedGroup::X25519MLKEM768);
        let verifier = Pinned(service, provider.signature_verification_algorithms);
        let key = CertifiedKey::new(
            vec![identity.key.spki().to_vec().into()],
            identity.key.signer().clone(),
        );
        let mut config = ClientConfig::builder_with_provider(Arc::new(provider))
            .with_protocol_versions(&[&rustls::version::TLS13])
            .expect("aws-lc-rs has TLS 1.3 and X25519MLKEM768")
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier))
            .with_client_cert_resolver(Arc::new(AlwaysResolvesClientRawPublicKeys::new(Arc::new(
                key,
            ))));
        config.alpn_protocols = vec![PROTOCOL.to_vec()];
        config.resumption = Resumption::disabled();
        config.enable_sni = false;
        config.cert_compressors.clear();
        Self(Arc::new(config).into())
    }

    /// Opens a link to `address`. It sets no deadline.
    pub async fn connect(&self, address: &Address) -> io::Result<Stream> {
        match address {
            Address::Tcp(address) => {
                let socket = TcpStream::connect(address).await?;
                socket.set_nodelay(true)?;
                self.over(socket).await
            }
            #[cfg(unix)]
            Address::Unix(path) => {
                self.over(tokio::net::UnixStream::connect(path).await?)
                    .await
            }
            #[cfg(not(unix))]
            Address::Unix(_) => Err(io::ErrorKind::Unsupported.into()),
        }
    }

    /// Opens a link over a connection of one's own.
    pub async fn over(&self, socket: impl Socket + 'static) -> io::Result<Stream> {
        let unused = ServerName::from(std::net::Ipv4Addr::UNSPECIFIED);
        self.0
            .connect(unused, Box::new(socket) as _)
            .await
            .map_err(|error| match error.downcast() {
                Ok(Error::InvalidCertificate(_)) => io::Error::other(
                    "its key is not the one in the credential, so it is another Service",
                ),
                Ok(error) => io::Error::other(format!("it does not speak lurkt's link ({error})")),
                Err(error) => error,
            })
    }
}

/// Accepts one raw public key.
#[derive(Debug)]
struct Pinned(PublicKey, WebPkiSupportedAlgorithms);

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        key: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match PublicKey::from_spki(key) {
            Some(key) if key == self.0 => Ok(ServerCertVerified::assertion()),
            _ => Err(CertificateError::UnknownIssuer.into()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        key: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature_with_raw_key(message, &key.as_ref().into(), signature, &self.1)
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Err(CertificateError::BadSignature.into())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        vec![SignatureScheme::ED25519]
    }

    fn requires_raw_public_keys(&self) -> bool {
        true
    }
}
