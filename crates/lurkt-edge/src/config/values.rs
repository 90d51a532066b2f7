//! The values of flags and settings.

use std::{fmt::Display, path::PathBuf, str::FromStr, time::Duration};

use hyper::{Uri, http::uri::Authority};
use rustls::pki_types::ServerName;
use serde::{Deserialize, Deserializer, de::Error};

/// A setting that is written as a string.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Text<T>(pub(crate) T);

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Text<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let text = String::deserialize(input)?;
        text.trim().parse().map(Self).map_err(D::Error::custom)
    }
}

/// The server behind a site.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct OriginUrl {
    pub(crate) protocol: Protocol,
    pub(crate) authority: Authority,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Protocol {
    Http,
    Https,
    Tcp,
}

impl FromStr for OriginUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let form = "write the origin as http://HOST[:PORT], https://HOST[:PORT] or tcp://HOST:PORT";
        let uri: Uri = text.parse().map_err(|_| form)?;
        let authority = uri.authority().ok_or(form)?.clone();
        let protocol = match (uri.scheme_str().map(str::to_ascii_lowercase)).as_deref() {
            Some("http") => Protocol::Http,
            Some("https") => Protocol::Https,
            Some("tcp") if authority.port().is_some() => Protocol::Tcp,
            _ => return Err(form),
        };
        if uri.path() != "/" || uri.query().is_some() || text.contains(['@', '#']) {
            return Err("an origin takes no path, query or user; requests keep their own");
        }
        let valid = host_name(&authority).is_some() && authority.port_u16() != Some(0);
        (valid.then_some(Self {
            protocol,
            authority,
        }))
        .ok_or(form)
    }
}

/// The name or address in an authority that has no more than that and a valid port.
pub(crate) fn host_name(authority: &Authority) -> Option<ServerName<'_>> {
    let host = authority.host();
    let rest = authority.as_str().strip_prefix(host)?;
    let bare = host.strip_prefix('[').and_then(|it| it.strip_suffix(']'));
    let name = bare.unwrap_or(host.strip_suffix('.').unwrap_or(host));
    let plain = rest.is_empty() || (authority.port().is_some() && !rest.contains(['+', '@']));
    ServerName::try_from(name).ok().filter(|_| plain)
}

/// A site's name in lower case, with `*.example.com` as `.example.com`.
#[derive(Clone, Debug)]
pub(crate) struct Name(pub(crate) String);

impl FromStr for Name {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let name = text.trim_end_matches('.').to_ascii_lowercase();
        match ServerName::try_from(name.strip_prefix("*.").unwrap_or(&name)) {
            Ok(ServerName::DnsName(_)) => Ok(Self(name.trim_start_matches('*').to_owned())),
            _ => Err(
                "write a DNS name such as example.com or *.example.com, in its xn-- form if it is not ASCII",
            ),
        }
    }
}

/// A tenant's name.
#[derive(Clone, Debug)]
pub(crate) struct Label(pub(crate) String);

impl FromStr for Label {
    type Err = &'static str;

    /// It has no dot, so that it is never the name of a site, which is a tenant by default.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
        let valid = (1..=64).contains(&text.len()) && text.bytes().all(plain);
        (valid.then(|| Self(text.to_owned())))
            .ok_or("a tenant's name takes 1 to 64 letters, digits, `_` or `-`")
    }
}

/// A number of bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Size(pub(crate) u64);

impl FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let size = text.parse().ok().map(|size: bytesize::ByteSize| size.0);
        (size.filter(|size| *size <= 1 << 50).map(Self))
            .ok_or("write a size of up to 1 PiB, such as \"64MiB\" or \"10GB\"")
    }
}

/// A length of time.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span(pub(crate) Duration);

impl FromStr for Span {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let range = Duration::from_millis(100)..=Duration::from_secs(7 * 24 * 60 * 60);
        let span = humantime::parse_duration(text).ok();
        (span.filter(|span| range.contains(span)).map(Self))
            .ok_or("write a time from \"100ms\" to \"7d\", such as \"30s\"")
    }
}

/// Where the access log goes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum LogTarget {
    Off,
    Stdout,
    File(PathBuf),
}

impl From<&str> for LogTarget {
    fn from(text: &str) -> Self {
        match text {
            "off" => Self::Off,
            "stdout" | "-" => Self::Stdout,
            path => Self::File(path.into()),
        }
    }
}
