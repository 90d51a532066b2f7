//! A `curl` command that reaches this server and verifies its certificate.

use std::fmt;
use std::io::{self, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use anyhow::{Context, Result};
use pem::Pem;
use tempfile::NamedTempFile;
use x509_parser::extensions::GeneralName;

/// The command works until this value is dropped, which removes the file that it names.
pub(crate) struct CurlCommand {
    trusted: NamedTempFile,
    address: SocketAddr,
    host: String,
}

impl CurlCommand {
    pub(crate) fn new(listening: SocketAddr, chain: &[Vec<u8>]) -> Result<Self> {
        let address = reachable(listening);
        let names = chain.first().and_then(|leaf| hosts(leaf));
        let names = names.unwrap_or_default();
        let own = url_host(address.ip());
        let host = match names.first() {
            Some(name) if !names.contains(&own) => name.clone(),
            _ => own,
        };
        Ok(Self {
            trusted: save(chain).context("cannot write the certificate to a temporary file")?,
            address,
            host,
        })
    }
}

impl fmt::Display for CurlCommand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let trusted = self.trusted.path().to_string_lossy();
        write!(f, "curl --cacert {}", quote(&trusted))?;
        if self.host != url_host(self.address.ip()) {
            write!(f, " --connect-to {}", quote(&format!("::{}", self.address)))?;
        }
        let url = format!("https://{}:{}/", self.host, self.address.port());
        write!(f, " {}", quote(&url))
    }
}

/// Writes the chain to a new file with a random name, which only this user can open.
fn save(chain: &[Vec<u8>]) -> io::Result<NamedTempFile> {
    let mut file = tempfile::Builder::new()
        .prefix("lurkt-")
        .suffix(".pem")
        .tempfile()?;
    for certificate in chain {
        write!(file, "{}", Pem::new("CERTIFICATE", certificate.clone()))?;
    }
    Ok(file)
}

/// The hosts for which curl accepts this certificate, as a URL spells them.
fn hosts(der: &[u8]) -> Option<Vec<String>> {
    let (_, certificate) = x509_parser::parse_x509_certificate(der).ok()?;
    let Some(alternatives) = certificate.subject_alternative_name().ok()? else {
        let common_name = certificate.subject().iter_common_name().next()?;
        return Some(vec![dns_host(common_name.as_str().ok()?)]);
    };
    let names = alternatives.value.general_names.iter();
    let hosts = names.filter_map(|name| match *name {
        GeneralName::DNSName(name) => Some(dns_host(name)),
        GeneralName::IPAddress(octets) => <[u8; 4]>::try_from(octets)
            .map(IpAddr::from)
            .or_else(|_| <[u8; 16]>::try_from(octets).map(IpAddr::from))
            .map(url_host)
            .ok(),
        _ => None,
    });
    Some(hosts.collect())
}

fn dns_host(name: &str) -> String {
    name.replacen('*', "www", 1)
}

fn url_host(ip: IpAddr) -> String {
    match ip {
        IpAddr::V4(ip) => ip.to_string(),
        IpAddr::V6(ip) => format!("[{ip}]"),
    }
}

/// Replaces "every address" with the loopback address.
fn reachable(mut address: SocketAddr) -> SocketAddr {
    match address.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
        _ => {}
    }
    address
}

/// Quotes a word for a POSIX shell, if it needs that.
fn quote(word: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "/:._-".contains(c);
    if word.chars().all(plain) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}
