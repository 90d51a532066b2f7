//! One key and one config, served by stock rustls and by the Engine.

use std::{
    cell::RefCell,
    collections::VecDeque,
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use lurkt::{AcceptError, Acceptor, KeyKind, Mode};
use lurkt_testkit::{Authority, TestHost, client_provider};
use rustls::{
    ConfigBuilder, KeyLog, NamedGroup, ServerConfig, WantsVerifier,
    server::{ClientHello, ResolvesServerCert, WebPkiClientVerifier},
    sign::{CertifiedKey, SingleCertAndKey},
    version::{TLS12, TLS13},
};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    runtime::{self, Runtime},
};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use crate::answer::{Answer, Seen};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Way {
    Stock,
    /// What stock rustls does once it no longer ranks P-384 above the client's first choice.
    StockWithoutP384,
    Acceptor,
    Plain,
}

pub(crate) struct Site {
    pub(crate) mode: Mode,
    pub(crate) tls12: bool,
    pub(crate) runtime: Runtime,
    stock: TlsAcceptor,
    without_p384: TlsAcceptor,
    acceptor: Acceptor,
    plain: TlsAcceptor,
}

impl Site {
    pub(crate) fn new(kind: KeyKind, mode: Mode, tls12: bool, asks_for_certificate: bool) -> Self {
        let identity = Authority::shared().issue(kind, &["localhost"]);
        let key = identity.key().mode(mode);
        let key = if tls12 { key.tls12() } else { key };
        let service = TestHost::InProcess.builder().key(key).start().unwrap();

        let finish = |builder: ConfigBuilder<ServerConfig, WantsVerifier>, resolver| {
            let roots = Authority::shared().roots();
            let verifier =
                WebPkiClientVerifier::builder_with_provider(roots, client_provider().into());
            let verifier = match asks_for_certificate {
                true => verifier.allow_unauthenticated().build().unwrap(),
                false => WebPkiClientVerifier::no_client_auth(),
            };
            let mut config = builder
                .with_client_cert_verifier(verifier)
                .with_cert_resolver(Arc::new(Watching(resolver)));
            config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
            config.key_log = Arc::new(Secrets);
            config
        };
        let stock = |left_out: Option<NamedGroup>| {
            let mut provider = client_provider();
            provider
                .kx_groups
                .retain(|group| Some(group.name()) != left_out);
            let key =
                CertifiedKey::from_der(identity.chain.clone(), identity.private_key(), &provider);
            let builder = ServerConfig::builder_with_provider(provider.into())
                .with_protocol_versions(&[&TLS13, &TLS12][..1 + usize::from(tls12)]);
            let resolver: Arc<dyn ResolvesServerCert> =
                Arc::new(SingleCertAndKey::from(key.unwrap()));
            TlsAcceptor::from(Arc::new(finish(builder.unwrap(), resolver)))
        };
        let ours = || finish(service.config_builder(), service.resolver());
        Self {
            mode,
            tls12,
            runtime: runtime::Builder::new_current_thread()
                .enable_time()
                .build()
                .unwrap(),
            stock: stock(None),
            without_p384: stock(Some(NamedGroup::secp384r1)),
            acceptor: service.acceptor(ours()).unwrap(),
            plain: service.plain_config(ours()).unwrap().into(),
        }
    }

    pub(crate) async fn accept<IO>(&self, way: Way, io: IO) -> Result<TlsStream<IO>, AcceptError>
    where
        IO: AsyncRead + AsyncWrite + Unpin,
    {
        let stock = match way {
            Way::Acceptor => return self.acceptor.accept(io).await,
            Way::Stock => &self.stock,
            Way::StockWithoutP384 => &self.without_p384,
            Way::Plain => &self.plain,
        };
        Ok(stock.accept(io).await?)
    }

    /// What the server makes of a client that sends these segments and then closes.
    pub(crate) fn answer(&self, way: Way, segments: Vec<Vec<u8>>) -> Answer {
        SEEN.take();
        let mut output = Vec::new();
        let io = tokio::io::join(Segments(segments.into()), &mut output);
        let error = self.runtime.block_on(self.accept(way, io)).err().unwrap();
        Answer::read(&output, SEEN.take(), error)
    }
}

thread_local! {
    static SEEN: RefCell<Seen> = RefCell::default();
}

#[derive(Debug)]
struct Watching(Arc<dyn ResolvesServerCert>);

impl ResolvesServerCert for Watching {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        SEEN.with_borrow_mut(|seen| {
            seen.name = hello.server_name().map(str::to_owned);
            seen.groups
                .push(hello.named_groups().unwrap_or_default().to_vec());
        });
        self.0.resolve(hello)
    }
}

#[derive(Debug)]
struct Secrets;

impl KeyLog for Secrets {
    fn log(&self, label: &str, _: &[u8], secret: &[u8]) {
        if label == "SERVER_HANDSHAKE_TRAFFIC_SECRET" {
            SEEN.with_borrow_mut(|seen| seen.secret = secret.to_vec());
        }
    }
}

/// Gives no more than one segment in a read.
struct Segments(VecDeque<Vec<u8>>);

impl AsyncRead for Segments {
    fn poll_read(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if let Some(segment) = self.0.front_mut() {
            let len = segment.len().min(buffer.remaining());
            buffer.put_slice(segment.drain(..len).as_slice());
        }
        self.0.pop_front_if(|segment| segment.is_empty());
        Poll::Ready(Ok(()))
    }
}
