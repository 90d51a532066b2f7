//! Attestation: knowing what holds the key, on each connection.
//!
//! A server needs nothing but a Service with evidence: see [`Service::attest`](crate::Service::attest),
//! or `lurkt serve --attest`. Its [`Acceptor`](crate::Acceptor) then answers the clients that ask,
//! and serves all others as before. A client asks with a [`Connector`]:
//!
//! ```no_run
//! # async fn connect(config: rustls::ClientConfig, expect: &str) -> Result<(), Box<dyn std::error::Error>> {
//! use lurkt::attest::Connector;
//!
//! let connector = Connector::new(config, expect.parse()?); // "sgx:" and 64 digits
//! let socket = tokio::net::TcpStream::connect("example.com:443").await?;
//! let (stream, service) = connector.connect("example.com".try_into()?, socket).await?;
//! # Ok(())
//! # }
//! ```
//!
//! What is attested is the Service, which made the key share and ran the key schedule. The Engine,
//! which also has the connection's traffic keys, is not.

mod attester;
mod connector;
mod endorse;
pub(crate) mod preamble;
mod presenter;
mod verifier;

pub use lurkt_attest::*;
pub use lurkt_evidence::{
    AttestationKey, BadPolicy, Claim, Claims, Evidence, Expectation, Kind, Measured, Policy, Quote,
    Refused, Subject, Tcb,
};

pub use self::{
    attester::Attester,
    connector::{AttestingConnector, ConnectError, Connector},
    endorse::{INTERVAL, endorse},
    verifier::{Verified, Verifier},
};
pub(crate) use self::{endorse::repeat, presenter::Presenter};

/// The value that ties a proof in `role` to a connection whose handshake is over.
pub(crate) fn binding<Side>(
    connection: &rustls::ConnectionCommon<Side>,
    role: lurkt_evidence::Role,
) -> Result<lurkt_evidence::Binding, Refused> {
    // Without the extended master secret, TLS 1.2 lets a relay give two connections one exporter.
    if connection.protocol_version() != Some(rustls::ProtocolVersion::TLSv1_3) {
        return Err(Claim::Missing.because("attestation needs TLS 1.3"));
    }
    let exported = connection.export_keying_material([0; 32], role.label(), None);
    exported.map_err(|error| Claim::Binding.because(error))
}

/// Seconds since the Unix epoch.
fn now() -> u64 {
    lurkt_host::now() / 1000
}
