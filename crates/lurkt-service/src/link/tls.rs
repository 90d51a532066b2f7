//! The Service's end of a link's TLS.

use alloc::{sync::Arc, vec, vec::Vec};
use core::time::Duration;

use lurkt_crypto::{Backend, PrivateKey};
use lurkt_proto::{
    Block, Buffer, Refusal, Suite,
    link::{PROTOCOL, PublicKey},
};
use rustls::{
    CertificateError, DigitallySignedStruct, DistinguishedName, Error, KeyLog, NamedGroup,
    ServerConfig, SignatureScheme,
    client::danger::HandshakeSignatureValid,
    crypto::{CryptoProvider, WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key},
    pki_types::{CertificateDer, UnixTime},
    server::{
        AlwaysResolvesServerRawPublicKeys, UnbufferedServerConnection,
        danger::{ClientCertVerified, ClientCertVerifier},
    },
    sign::CertifiedKey,
    time_provider::TimeProvider,
    unbuffered::{ConnectionState, EncodeError, EncryptError, UnbufferedStatus},
};
use spin::Mutex;

use super::Channel;

/// TLS 1.3 with X25519MLKEM768, raw public keys on both sides, and no resumption.
pub(super) fn config(crypto: &Backend, identity: &PrivateKey) -> Result<ServerConfig, Refusal> {
    let mut provider = CryptoProvider::clone(crypto.provider());
    provider
        .kx_groups
        .retain(|group| group.name() == NamedGroup::X25519MLKEM768);
    let verifier = Arc::new(AnyKey(provider.signature_verification_algorithms));
    let key = CertifiedKey::new(
        vec![identity.spki().to_vec().into()],
        identity.signer().clone(),
    );
    let mut config = ServerConfig::builder_with_details(Arc::new(provider), Arc::new(NoClock))
        .with_protocol_versions(&[&rustls::version::TLS13])
        .map_err(|_| Refusal::Internal)?
        .with_client_cert_verifier(verifier)
        .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(Arc::new(
            key,
        ))));
    config.alpn_protocols = vec![PROTOCOL.to_vec()];
    config.send_tls13_tickets = 0;
    config.cert_decompressors.clear();
    Ok(config)
}

pub(super) struct Tls {
    connection: UnbufferedServerConnection,
    /// Bytes from the peer that are not yet a whole record or handshake message.
    pub(super) incoming: Buffer,
    /// rustls must not read on after an error: it may panic, or skip the bad record.
    failed: bool,
    exporter: Arc<Exporter>,
}

impl Tls {
    pub(super) fn new(config: &ServerConfig) -> Result<Self, Refusal> {
        let (mut config, exporter) = (config.clone(), Arc::new(Exporter::default()));
        config.key_log = exporter.clone();
        Ok(Self {
            exporter,
            connection: UnbufferedServerConnection::new(config.into())
                .map_err(|_| Refusal::Internal)?,
            incoming: Buffer::default(),
            failed: false,
        })
    }

    /// The key that the peer has proved to hold, once the handshake is over.
    pub(super) fn peer(&self) -> Option<PublicKey> {
        let key = self
            .connection
            .peer_certificates()
            .filter(|_| !self.connection.is_handshaking());
        PublicKey::from_spki(key?.first()?)
    }

    /// What binds evidence to this link. It works once, after the handshake.
    pub(super) fn channel(&self) -> Result<Channel, Refusal> {
        let suite = self.connection.negotiated_cipher_suite();
        let suite = suite.and_then(|suite| Suite::from_code(suite.suite().into()));
        let mut secret = self.exporter.0.lock();
        let channel = suite
            .zip(secret.as_ref())
            .map(|(suite, secret)| Channel::new(suite, secret));
        *secret = None;
        channel.ok_or(Refusal::Internal)
    }

    /// Decrypts what has come in to `received`, and encrypts `send` to `output`.
    ///
    /// Returns whether the peer is still there.
    pub(super) fn pump(
        &mut self,
        received: &mut Buffer,
        send: &[u8],
        output: &mut Vec<u8>,
    ) -> Result<bool, Refusal> {
        // After an error, rustls gives out the alert that it has queued before it reads.
        while !self.failed || self.connection.wants_write() {
            let UnbufferedStatus { discard, state } =
                self.connection.process_tls_records(&mut self.incoming);
            let end = match state {
                Ok(ConnectionState::EncodeTlsData(mut record)) => {
                    append(output, |room| match record.encode(room) {
                        Err(EncodeError::InsufficientSize(size)) => Err(Some(size.required_size)),
                        other => other.map_err(|_| None),
                    })?;
                    None
                }
                _ if self.failed => break,
                Ok(ConnectionState::TransmitTlsData(records)) => {
                    records.done();
                    None
                }
                Ok(ConnectionState::ReadTraffic(mut traffic)) => {
                    while let Some(Ok(record)) = traffic.next_record() {
                        received.extend(record.payload);
                    }
                    None
                }
                Ok(ConnectionState::WriteTraffic(mut traffic)) if !send.is_empty() => {
                    append(output, |room| match traffic.encrypt(send, room) {
                        Err(EncryptError::InsufficientSize(size)) => Err(Some(size.required_size)),
                        other => other.map_err(|_| None),
                    })?;
                    Some(Ok(true))
                }
                Ok(ConnectionState::WriteTraffic(_) | ConnectionState::BlockedHandshake) => {
                    Some(Ok(true))
                }
                Ok(_) => Some(Ok(false)),
                Err(_) => {
                    self.failed = true;
                    None
                }
            };
            self.incoming.discard(discard);
            if let Some(end) = end {
                return end;
            }
        }
        Err(Refusal::BadLink)
    }
}

/// Appends what `write` writes. Given no room, it fails with the room that it needs.
fn append(
    output: &mut Vec<u8>,
    mut write: impl FnMut(&mut [u8]) -> Result<usize, Option<usize>>,
) -> Result<(), Refusal> {
    let start = output.len();
    output.resize(
        start + write(&mut []).err().flatten().ok_or(Refusal::Internal)?,
        0,
    );
    let len = write(&mut output[start..]).map_err(|_| Refusal::Internal)?;
    output.truncate(start + len);
    Ok(())
}

/// Catches a link's exporter master secret, as rustls's unbuffered connections have no exporter.
#[derive(Debug, Default)]
struct Exporter(Mutex<Option<Block>>);

impl KeyLog for Exporter {
    fn will_log(&self, label: &str) -> bool {
        label == "EXPORTER_SECRET"
    }

    fn log(&self, label: &str, _: &[u8], secret: &[u8]) {
        if self.will_log(label) {
            *self.0.lock() = Block::new(secret);
        }
    }
}

/// Takes any Ed25519 key that the peer proves to hold. Whose it is, is looked up afterwards, so
/// that a stranger can be told why it is refused.
#[derive(Debug)]
struct AnyKey(WebPkiSupportedAlgorithms);

impl ClientCertVerifier for AnyKey {
    fn verify_client_cert(
        &self,
        key: &CertificateDer<'_>,
        more: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        // rustls would keep any further entries for as long as the link lasts.
        let alone = PublicKey::from_spki(key).filter(|_| more.is_empty());
        alone.ok_or(CertificateError::BadEncoding)?;
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        key: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature_with_raw_key(message, &key.as_ref().into(), signature, &self.0)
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

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }
}

/// Raw keys do not expire, so nothing on a link depends on the time.
#[derive(Debug)]
struct NoClock;

impl TimeProvider for NoClock {
    fn current_time(&self) -> Option<UnixTime> {
        Some(UnixTime::since_unix_epoch(Duration::ZERO))
    }
}
