//! `lurkt check`: a full and a resumed handshake, as a visitor makes them.

use std::{
    io,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use lurkt::attest::{ConnectError, Connector, Verified};
use rustls::{
    AlertDescription, CertificateError, ClientConfig, HandshakeKind, ProtocolVersion,
    crypto::aws_lc_rs, pki_types::ServerName,
};
use serde::Serialize;
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};
use tokio_rustls::{TlsConnector, client::TlsStream};

use crate::{
    args::Global,
    certificate::Summary,
    claims::Shown,
    error::{Exit, Result},
    trust::Trust,
};

#[derive(clap::Args)]
pub(crate) struct Check {
    /// The server to visit
    #[arg(value_name = "HOST:PORT", value_parser = target)]
    target: Target,
    /// Trust the certificates in this file [default: the system's roots]
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
    /// The name to ask for and verify [default: HOST]
    #[arg(long, value_parser = server_name)]
    name: Option<ServerName<'static>>,
}

impl Check {
    pub(crate) fn run(self, global: &Global) -> Result {
        let output = global.output();
        let provider = Arc::new(aws_lc_rs::default_provider());
        let trust = Trust::new(self.ca.as_deref(), provider.clone())?;
        let config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| Exit::Failed.because(error))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(trust))
            .with_no_client_auth();
        let visitor = match global.policy()? {
            Some(policy) => Visitor::Verifying(Connector::new(config, policy)),
            None => Visitor::Plain(Arc::new(config).into()),
        };
        let runtime = crate::runtime()?;
        let outcome = runtime.block_on(self.visit(&visitor));
        // A name lookup that missed the deadline may still be running.
        runtime.shutdown_background();
        match outcome {
            Ok(report) => output.show(&report, report.lines()),
            Err(reason) => {
                output.show(&json!({ "ok": false, "reason": reason }), [])?;
                Err(Exit::Failed.because(reason).about(self.target.address))
            }
        }
    }

    async fn visit(&self, visitor: &Visitor) -> std::result::Result<Report, String> {
        let full = self.handshake(visitor).await;
        let (mut stream, verified, full_ms) =
            full.map_err(|cause| format!("the full handshake failed: {cause}"))?;
        let connection = stream.get_ref().1;
        let tls13 = connection.protocol_version() == Some(ProtocolVersion::TLSv1_3);
        let suite = connection.negotiated_cipher_suite();
        let group = connection.negotiated_key_exchange_group();
        let chain = connection.peer_certificates().unwrap_or_default();
        let leaf = chain.first().and_then(|leaf| Summary::of(leaf));
        let leaf = leaf.ok_or("the server sent no certificate")?;
        if tls13 {
            let ticket = timeout(DEADLINE, ticket(&mut stream)).await;
            ticket.unwrap_or_else(|_| Err(NO_TICKET.to_owned()))?;
        }
        close(stream).await;

        let resumed = self.handshake(visitor).await;
        let (stream, _, resumed_ms) =
            resumed.map_err(|cause| format!("the resumed handshake failed: {cause}"))?;
        if stream.get_ref().1.handshake_kind() != Some(HandshakeKind::Resumed) {
            return Err("the server did not resume: the second handshake was a full one".into());
        }
        close(stream).await;
        Ok(Report {
            ok: true,
            version: if tls13 { "1.3" } else { "1.2" },
            suite: suite.and_then(|s| s.suite().as_str()).unwrap_or("unknown"),
            group: group.and_then(|g| g.name().as_str()).unwrap_or("unknown"),
            expires: leaf.expires(),
            names: leaf.names,
            full_ms,
            resumed_ms,
            accountable: verified.as_ref().map(Verified::is_accountable),
            claims: verified.map(|verified| Shown::of(verified.claims())),
        })
    }

    /// A new connection, what its Service has proved, and the milliseconds that its handshake took.
    async fn handshake(
        &self,
        visitor: &Visitor,
    ) -> std::result::Result<(TlsStream<TcpStream>, Option<Verified>, u128), String> {
        let name = self.name.as_ref().unwrap_or(&self.target.host).clone();
        let attempt = async {
            let socket = TcpStream::connect(&self.target.address).await;
            let socket = socket.map_err(|error| format!("cannot connect: {error}"))?;
            let _ = socket.set_nodelay(true);
            let start = Instant::now();
            let (stream, verified) = match visitor {
                Visitor::Plain(tls) => (tls.connect(name, socket).await.map_err(explain)?, None),
                Visitor::Verifying(connector) => match connector.connect(name, socket).await {
                    Ok((stream, verified)) => (stream, Some(verified)),
                    Err(ConnectError::Io(error)) => return Err(explain(error)),
                    Err(refused) => return Err(refused.to_string()),
                },
            };
            Ok((stream, verified, start.elapsed().as_millis()))
        };
        let late = |_| format!("no answer within {} seconds", DEADLINE.as_secs());
        timeout(DEADLINE, attempt).await.map_err(late)?
    }
}

enum Visitor {
    Plain(TlsConnector),
    Verifying(Connector),
}

#[derive(Serialize)]
struct Report {
    ok: bool,
    version: &'static str,
    suite: &'static str,
    group: &'static str,
    names: Vec<String>,
    expires: String,
    full_ms: u128,
    resumed_ms: u128,
    claims: Option<Shown>,
    accountable: Option<bool>,
}

impl Report {
    fn lines(&self) -> Vec<String> {
        let mut lines = vec![
            format!("Full handshake: ok in {} ms", self.full_ms),
            format!("Resumed handshake: ok in {} ms", self.resumed_ms),
            format!("TLS {}: {}, {}", self.version, self.suite, self.group),
            format!(
                "Certificate: {}, until {}",
                self.names.join(", "),
                self.expires
            ),
        ];
        if let Some(claims) = &self.claims {
            lines.push("Attestation: the Service met the policy on both connections".to_owned());
            lines.extend(claims.lines());
        }
        if self.accountable == Some(true) {
            lines
                .push("Accountable: the key's owner can get these connections' secrets".to_owned());
        }
        lines
    }
}

#[derive(Clone)]
struct Target {
    address: String,
    host: ServerName<'static>,
}

fn target(text: &str) -> std::result::Result<Target, &'static str> {
    let host = text.rsplit_once(':').and_then(|(host, port)| {
        port.parse::<u16>().ok()?;
        server_name(host.trim_matches(['[', ']'])).ok()
    });
    Ok(Target {
        address: text.to_owned(),
        host: host.ok_or("write HOST:PORT, as in example.com:443")?,
    })
}

fn server_name(text: &str) -> std::result::Result<ServerName<'static>, &'static str> {
    ServerName::try_from(text.to_owned()).map_err(|_| "write a DNS name or an IP address")
}

/// Waits for a ticket, which TLS 1.3 sends after the handshake (RFC 8446, 4.6.1).
async fn ticket(stream: &mut TlsStream<TcpStream>) -> std::result::Result<(), String> {
    let mut ignored = [0; 4096];
    loop {
        // A ticket does not end a read, so each read is cut short.
        let read = timeout(Duration::from_millis(10), stream.read(&mut ignored)).await;
        match read {
            _ if stream.get_ref().1.tls13_tickets_received() > 0 => return Ok(()),
            Ok(Ok(0)) => return Err(NO_TICKET.to_owned()),
            Ok(Err(error)) => return Err(format!("{NO_TICKET}: {}", explain(error))),
            _ => {}
        }
    }
}

async fn close(mut stream: TlsStream<TcpStream>) {
    let _ = timeout(DEADLINE, stream.shutdown()).await;
}

fn explain(error: io::Error) -> String {
    use rustls::Error::{AlertReceived, General, InvalidCertificate, InvalidMessage};
    match error.downcast() {
        Ok(InvalidCertificate(CertificateError::UnknownIssuer)) => {
            "the certificate's issuer is unknown; install the whole chain, or name a private CA with --ca FILE".into()
        }
        Ok(InvalidCertificate(CertificateError::Other(_))) => {
            "the certificate is not a valid one for a server; if it is self-signed, name it with --ca FILE".into()
        }
        Ok(InvalidCertificate(CertificateError::NotValidForNameContext { expected, .. })) => {
            format!("the certificate is not for {}; choose the site with --name NAME", expected.to_str())
        }
        Ok(AlertReceived(AlertDescription::InternalError)) => {
            "the server reported an internal error, as an Engine does when it is revoked, over its rate or cut off from its Service; see its log".into()
        }
        Ok(AlertReceived(alert)) => {
            format!("the server refused it with the alert {}", alert.as_str().unwrap_or("unknown"))
        }
        Ok(InvalidMessage(_)) => "the answer is not TLS; check the port".into(),
        Ok(General(problem)) => problem,
        Ok(other) => other.to_string(),
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
            "the server closed the connection".into()
        }
        Err(error) => error.to_string(),
    }
}

/// For each handshake, and for the ticket between them.
const DEADLINE: Duration = Duration::from_secs(8);
const NO_TICKET: &str = "cannot resume, because the server sent no ticket";
