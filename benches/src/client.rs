//! The client, which is the same for every server and checks what each one did.

use std::sync::Arc;

use lurkt_testkit::{Authority, client_provider};
use rustls::{HandshakeKind, NamedGroup, client::Resumption};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio_rustls::{TlsConnector, client::TlsStream};

use crate::{Case, Handshake, SERVER_NAME};

#[derive(Clone)]
pub(crate) struct Client {
    connector: TlsConnector,
    group: NamedGroup,
}

impl Client {
    pub(crate) fn new(case: Case) -> Self {
        let group = case.suite.group;
        let mut provider = client_provider();
        provider.kx_groups.retain(|known| known.name() == group);
        let mut config = Authority::shared().client(provider).with_no_client_auth();
        if !case.handshake.resumes() {
            config.resumption = Resumption::disabled();
        }
        Self {
            connector: Arc::new(config).into(),
            group,
        }
    }

    pub(crate) async fn connect<IO>(&self, io: IO) -> TlsStream<IO>
    where
        IO: AsyncRead + AsyncWrite + Unpin,
    {
        let name = SERVER_NAME.try_into().expect("it is a DNS name");
        let connecting = self.connector.connect(name, io);
        connecting.await.expect("the client accepts the handshake")
    }

    /// Waits for the server to close `stream`, and checks that its handshake was `expected`.
    pub(crate) async fn finish<IO>(&self, mut stream: TlsStream<IO>, expected: Handshake)
    where
        IO: AsyncRead + AsyncWrite + Unpin,
    {
        let unread = stream.read(&mut [0]).await;
        assert_eq!(unread.expect("the server closes cleanly"), 0);

        let (_, connection) = stream.get_ref();
        let kind = match expected.resumes() {
            true => HandshakeKind::Resumed,
            false => HandshakeKind::Full,
        };
        assert_eq!(connection.handshake_kind(), Some(kind));
        let group = connection.negotiated_key_exchange_group();
        assert_eq!(group.map(|group| group.name()), Some(self.group));
        let tickets = connection.tls13_tickets_received() as usize;
        assert_eq!(tickets, expected.tickets(), "tickets received");
    }
}
