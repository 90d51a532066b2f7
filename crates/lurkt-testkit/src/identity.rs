//! Keys and certificates, made when a test runs.

use std::{
    collections::HashMap,
    fs,
    path::PathBuf,
    sync::{Arc, LazyLock, Mutex},
};

use lurkt::{Key, KeyKind};
use lurkt_crypto::Backend;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::{
    ClientConfig, ConfigBuilder, RootCertStore,
    client::WantsClientCert,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer},
};
use tempfile::TempDir;

/// Every key type of the default build.
pub const KINDS: [KeyKind; 6] = [
    KeyKind::P256,
    KeyKind::P384,
    KeyKind::Ed25519,
    KeyKind::Rsa2048,
    KeyKind::Rsa3072,
    KeyKind::Rsa4096,
];

/// A certificate authority.
pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    #[cfg(feature = "curve448")]
    params: CertificateParams,
}

impl Authority {
    /// The authority that the tests of this process share.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Authority> = LazyLock::new(|| Authority::new("lurkt test root"));
        &SHARED
    }

    /// A new authority.
    pub fn new(name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self {
            #[cfg(feature = "curve448")]
            params: params.clone(),
            issuer: CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap(),
        }
    }

    /// Its certificate as PEM.
    pub fn pem(&self) -> String {
        self.issuer.pem()
    }

    /// A store that trusts only this authority.
    pub fn roots(&self) -> Arc<RootCertStore> {
        let mut roots = RootCertStore::empty();
        roots.add(self.issuer.der().clone()).unwrap();
        Arc::new(roots)
    }

    /// Starts a config for a client that trusts this authority.
    pub fn client(&self, provider: CryptoProvider) -> ConfigBuilder<ClientConfig, WantsClientCert> {
        let builder = ClientConfig::builder_with_provider(Arc::new(provider));
        builder
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(self.roots())
    }

    /// A key and its certificate for `hosts`. RSA keys are slow to make, so each size has one.
    pub fn issue(&self, kind: KeyKind, hosts: &[&str]) -> Identity {
        static RSA: LazyLock<Mutex<HashMap<String, Vec<u8>>>> = LazyLock::new(Mutex::default);
        let generate = || Backend::aws_lc_rs().generate(kind).unwrap().to_vec();
        let pkcs8 = match kind.schemes().len() {
            1 => generate(),
            _ => RSA
                .lock()
                .unwrap()
                .entry(kind.to_string())
                .or_insert_with(generate)
                .clone(),
        };
        let hosts: Vec<_> = hosts.iter().map(|host| host.to_string()).collect();
        let leaf = CertificateParams::new(hosts).unwrap();
        let certificate = match kind {
            #[cfg(feature = "curve448")]
            KeyKind::Ed448 => {
                crate::ed448::certify(&pkcs8, &leaf, &self.params, self.issuer.key()).into()
            }
            _ => {
                let key = KeyPair::try_from(&pkcs8[..]).unwrap();
                CertificateDer::from(leaf.signed_by(&key, &self.issuer).unwrap())
            }
        };
        let folder = TempDir::new().unwrap();
        let identity = Identity {
            cert_path: folder.path().join("cert.pem"),
            key_path: folder.path().join("key.pem"),
            chain: vec![certificate],
            pkcs8,
            _folder: folder,
        };
        fs::write(&identity.cert_path, pem("CERTIFICATE", &identity.chain[0])).unwrap();
        fs::write(&identity.key_path, pem("PRIVATE KEY", &identity.pkcs8)).unwrap();
        identity
    }
}

/// A key and its certificate, in memory and in temporary files.
pub struct Identity {
    /// The certificate file.
    pub cert_path: PathBuf,
    /// The key file.
    pub key_path: PathBuf,
    /// The certificates.
    pub chain: Vec<CertificateDer<'static>>,
    /// The key.
    pub pkcs8: Vec<u8>,
    _folder: TempDir,
}

impl Identity {
    /// The files, for a Service to load.
    pub fn key(&self) -> Key {
        Key::files(&self.cert_path, &self.key_path)
    }

    /// The key, for stock rustls.
    pub fn private_key(&self) -> PrivateKeyDer<'static> {
        PrivatePkcs8KeyDer::from(self.pkcs8.clone()).into()
    }
}

/// aws-lc-rs with every group and key type that the Service has.
pub fn client_provider() -> CryptoProvider {
    CryptoProvider {
        #[cfg(feature = "curve448")]
        signature_verification_algorithms: crate::ed448::algorithms(),
        ..CryptoProvider::clone(Backend::aws_lc_rs().provider())
    }
}

fn pem(label: &str, der: &[u8]) -> String {
    let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    pem::encode_config(&pem::Pem::new(label, der), config)
}
