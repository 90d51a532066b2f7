//! TLS through lurkt, or through plain rustls for comparison.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use lurkt::attest::Attester;
use lurkt::link::Credential;
use lurkt::{Key, KeyKind, Remote, Service};
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use crate::args::Args;
use crate::http;

pub(crate) struct Tls {
    pub(crate) acceptor: Acceptor,
    /// DER certificates, the server's own first.
    pub(crate) chain: Vec<Vec<u8>>,
    /// What protects the key, in words.
    pub(crate) protection: String,
}

impl Tls {
    pub(crate) fn start(args: &Args) -> Result<Self> {
        if args.local_key {
            Self::with_local_key(args)
        } else {
            Self::with_service(args)
        }
    }

    fn with_service(args: &Args) -> Result<Self> {
        let service = match &args.service {
            Some(credential) => remote_service(credential, args)?,
            None => local_service(args)?,
        };

        let mut config = service
            .config_builder()
            .with_no_client_auth()
            .with_cert_resolver(service.resolver());
        config.alpn_protocols = http::alpn_protocols();

        // A remote Service may get its first certificate only later.
        let key = service.keys().into_iter().find(|key| !key.chain.is_empty());
        let detail = match &key {
            Some(key) => format!("{} mode", key.mode),
            None => "no key has a certificate yet".to_owned(),
        };
        Ok(Self {
            acceptor: Acceptor::Lurkt(service.acceptor(config)?),
            chain: key.map(|key| key.chain).unwrap_or_default(),
            protection: format!("{} ({detail})", service.protection()),
        })
    }

    fn with_local_key(args: &Args) -> Result<Self> {
        let (chain, pkcs8) = match args.key_files() {
            Some((cert, key)) => {
                let identity = lurkt_keyfile::load_identity(cert, key)?;
                (identity.chain, identity.key.pkcs8().to_vec())
            }
            None => {
                let made = rcgen::generate_simple_self_signed(DEMO_NAMES.map(String::from))?;
                let chain = vec![made.cert.der().to_vec()];
                (chain, made.signing_key.serialize_der())
            }
        };

        let certificates = chain.iter().cloned().map(CertificateDer::from).collect();
        let mut config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .with_no_client_auth()
            .with_single_cert(certificates, PrivatePkcs8KeyDer::from(pkcs8).into())
            .context("plain rustls cannot use this key")?;
        config.alpn_protocols = http::alpn_protocols();

        Ok(Self {
            acceptor: Acceptor::Local(Arc::new(config).into()),
            chain,
            protection: "nothing (plain rustls holds the key in this process)".to_owned(),
        })
    }
}

pub(crate) enum Acceptor {
    Lurkt(lurkt::Acceptor),
    Local(TlsAcceptor),
}

impl Acceptor {
    pub(crate) async fn accept(&self, tcp: TcpStream) -> io::Result<TlsStream<TcpStream>> {
        match self {
            Self::Lurkt(acceptor) => acceptor.accept(tcp).await.map_err(Into::into),
            Self::Local(acceptor) => timeout(HANDSHAKE_DEADLINE, acceptor.accept(tcp)).await?,
        }
    }
}

/// Without attestation, `Service::remote(credential)` does all of this.
fn remote_service(credential: &Path, args: &Args) -> Result<Service> {
    let mut remote = Remote::new(Credential::load(credential)?);
    if let Some(policy) = args.policy()? {
        remote = remote.expect(policy);
    }
    if let Some(name) = &args.attest {
        remote = remote.attest(Attester::start(name.root())?);
    }
    Ok(remote.start()?)
}

fn local_service(args: &Args) -> Result<Service> {
    let key = match args.key_files() {
        Some((cert, key)) => Key::files(cert, key),
        None => Key::generate(KeyKind::P256, DEMO_NAMES),
    };
    let key = args.sealed.iter().fold(key, Key::sealed).mode(args.mode);
    let key = if args.tls12 { key.tls12() } else { key };
    let service = Service::builder().host(args.host()?).key(key).start()?;
    if let Some(name) = &args.attest {
        service.attest(name.root())?;
    }
    Ok(service)
}

const DEMO_NAMES: [&str; 2] = ["localhost", "127.0.0.1"];

/// The deadline that `lurkt::Acceptor` has built in.
const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(10);
