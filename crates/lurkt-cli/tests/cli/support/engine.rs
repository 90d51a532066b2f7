//! TLS servers in this process, which answer a handshake and nothing else.

use std::{io, net::SocketAddr, path::Path, sync::Arc};

use lurkt::{Remote, link::Credential};
use rustls::ServerConfig;
use tokio::{
    net::{TcpListener, TcpStream},
    runtime::{Builder, Runtime},
};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

pub(crate) struct Engine {
    pub(crate) address: SocketAddr,
    _runtime: Runtime,
}

impl Engine {
    pub(crate) fn start(credential: &Path) -> Self {
        Self::of(Self::remote(credential))
    }

    pub(crate) fn remote(credential: &Path) -> Remote {
        Remote::new(Credential::load(credential).unwrap())
    }

    pub(crate) fn of(remote: Remote) -> Self {
        let service = remote.start().unwrap();
        let config = service.config_builder().with_no_client_auth();
        let acceptor = service
            .acceptor(config.with_cert_resolver(service.resolver()))
            .unwrap();
        Self::serve(move |socket| {
            let accept = acceptor.accept(socket);
            async { Ok(accept.await?) }
        })
    }

    /// A server that holds its own key.
    pub(crate) fn plain(config: ServerConfig) -> Self {
        let acceptor = TlsAcceptor::from(Arc::new(config));
        Self::serve(move |socket| acceptor.accept(socket))
    }

    pub(crate) fn serve<F>(accept: impl Fn(TcpStream) -> F + Send + 'static) -> Self
    where
        F: Future<Output = io::Result<TlsStream<TcpStream>>> + Send + 'static,
    {
        let mut builder = Builder::new_multi_thread();
        let runtime = builder.worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap();
        runtime.spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let accept = accept(socket);
                tokio::spawn(async {
                    tokio::io::copy(&mut accept.await?, &mut tokio::io::sink()).await
                });
            }
        });
        Self {
            address,
            _runtime: runtime,
        }
    }
}
