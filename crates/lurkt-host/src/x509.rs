//! Certificates and certificate requests for keys that only the Service can sign with.

use std::cell::Cell;

use lurkt_proto::{CallError, KeyInfo, KeyKind, Reply, Request, admin::Admin};
use rcgen::{
    CertificateParams, CustomExtension, DistinguishedName, DnType, ExtendedKeyUsagePurpose,
    SignatureAlgorithm,
};
use time::{Duration, OffsetDateTime};

use crate::keys::Call;

/// Why a certificate could not be made.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The Service did not sign.
    #[error(transparent)]
    Call(#[from] CallError),
    /// A name is not valid in a certificate.
    #[error("`{0}` is not a DNS name or IP address; write international names in their xn-- form")]
    Name(String),
    /// The certificate could not be encoded.
    #[error("cannot encode the certificate: {0}")]
    Encoding(#[from] rcgen::Error),
    /// The certificate library has no Ed448.
    #[error("certificates cannot be made for Ed448 keys; load such a key from a file")]
    Ed448,
}

/// A DER certificate for `hosts` that `key` signs for itself. It lasts a year and is no CA.
pub fn self_signed(key: &KeyInfo, hosts: &[String], call: &Call<'_>) -> Result<Vec<u8>, Error> {
    let mut params = params(hosts)?;
    params.not_before = OffsetDateTime::now_utc() - Duration::hours(1);
    params.not_after = params.not_before + Duration::days(365);
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    Signer::run(key, call, |signer| {
        Ok(params.self_signed(signer)?.der().to_vec())
    })
}

/// The DER certificate that answers a TLS-ALPN-01 challenge for `host` (RFC 8737, 3), given the
/// SHA-256 digest of its key authorization.
pub fn challenge(
    key: &KeyInfo,
    host: &str,
    digest: &[u8; 32],
    call: &Call<'_>,
) -> Result<Vec<u8>, Error> {
    let mut params = params(&[host.to_owned()])?;
    params.not_before = OffsetDateTime::now_utc() - Duration::hours(1);
    params.not_after = params.not_before + Duration::days(1);
    params.custom_extensions = vec![CustomExtension::new_acme_identifier(digest)];
    Signer::run(key, call, |signer| {
        Ok(params.self_signed(signer)?.der().to_vec())
    })
}

/// A PEM certificate request for `hosts`, signed by `key`.
pub fn request(key: &KeyInfo, hosts: &[String], call: &Call<'_>) -> Result<String, Error> {
    let params = params(hosts)?;
    Signer::run(key, call, |signer| params.serialize_request(signer)?.pem())
}

fn params(hosts: &[String]) -> Result<CertificateParams, Error> {
    for host in hosts {
        let name = host.strip_prefix("*.").unwrap_or(host);
        rustls::pki_types::ServerName::try_from(name).map_err(|_| Error::Name(host.clone()))?;
    }
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name = DistinguishedName::new();
    // A common name has at most 64 characters (RFC 5280, appendix A.1).
    if let Some(host) = hosts.iter().find(|host| host.len() <= 64) {
        params.distinguished_name.push(DnType::CommonName, host);
    }
    Ok(params)
}

struct Signer<'a> {
    key: &'a KeyInfo,
    call: &'a Call<'a>,
    algorithm: &'static SignatureAlgorithm,
    /// How many bytes of the SubjectPublicKeyInfo come before the key itself.
    header: usize,
    failure: Cell<Option<CallError>>,
}

impl<'a> Signer<'a> {
    fn run<T>(
        key: &'a KeyInfo,
        call: &'a Call<'a>,
        f: impl FnOnce(&Self) -> Result<T, rcgen::Error>,
    ) -> Result<T, Error> {
        let (algorithm, header) = match key.kind {
            KeyKind::P256 => (&rcgen::PKCS_ECDSA_P256_SHA256, 26),
            KeyKind::P384 => (&rcgen::PKCS_ECDSA_P384_SHA384, 23),
            KeyKind::Ed25519 => (&rcgen::PKCS_ED25519, 12),
            KeyKind::Rsa2048 | KeyKind::Rsa3072 | KeyKind::Rsa4096 => (&rcgen::PKCS_RSA_SHA256, 24),
            KeyKind::Ed448 => return Err(Error::Ed448),
        };
        let signer = Self {
            key,
            call,
            algorithm,
            header,
            failure: Cell::new(None),
        };
        f(&signer).map_err(|error| signer.failure.take().map_or(error.into(), Error::Call))
    }
}

impl rcgen::PublicKeyData for Signer<'_> {
    fn der_bytes(&self) -> &[u8] {
        self.key.spki.get(self.header..).unwrap_or_default()
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        self.algorithm
    }
}

impl rcgen::SigningKey for Signer<'_> {
    fn sign(&self, body: &[u8]) -> Result<Vec<u8>, rcgen::Error> {
        let name = &self.key.name;
        let failure = match (self.call)(&Request::Admin(Admin::SignX509 { name, body })) {
            Ok(Reply::Bytes(signature)) => return Ok(signature.into_vec()),
            Ok(_) => CallError::BadReply,
            Err(error) => error,
        };
        self.failure.set(Some(failure));
        Err(rcgen::Error::RemoteKeyError)
    }
}
