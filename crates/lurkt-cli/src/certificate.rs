//! What an operator wants to know of a certificate.

use std::net::IpAddr;

use time::{OffsetDateTime, format_description::well_known::Rfc3339};
use x509_parser::extensions::GeneralName;

/// A certificate's names and dates.
pub(crate) struct Summary {
    pub(crate) names: Vec<String>,
    not_before: OffsetDateTime,
    not_after: OffsetDateTime,
}

impl Summary {
    pub(crate) fn of(der: &[u8]) -> Option<Self> {
        let (_, certificate) = x509_parser::parse_x509_certificate(der).ok()?;
        let alternatives = certificate.subject_alternative_name().ok().flatten();
        let names = alternatives.iter().flat_map(|all| &all.value.general_names);
        Some(Self {
            names: names.filter_map(host).collect(),
            not_before: certificate.validity().not_before.to_datetime(),
            not_after: certificate.validity().not_after.to_datetime(),
        })
    }

    /// The expiry, as RFC 3339 writes it.
    pub(crate) fn expires(&self) -> String {
        date(self.not_after)
    }

    /// When it is valid, in seconds since the Unix epoch.
    #[cfg(feature = "acme")]
    pub(crate) fn life(&self) -> std::ops::Range<u64> {
        let seconds = |time: OffsetDateTime| time.unix_timestamp().try_into().unwrap_or(0);
        seconds(self.not_before)..seconds(self.not_after)
    }

    /// Why clients refuse the certificate at this time, if they do.
    pub(crate) fn out_of_date(&self) -> Option<String> {
        let now = OffsetDateTime::now_utc();
        if now > self.not_after {
            Some(format!("the certificate expired at {}", self.expires()))
        } else if now < self.not_before {
            let start = date(self.not_before);
            Some(format!("the certificate is not valid before {start}"))
        } else {
            None
        }
    }
}

fn host(name: &GeneralName<'_>) -> Option<String> {
    match *name {
        GeneralName::DNSName(name) => Some(name.to_owned()),
        GeneralName::IPAddress(octets) => <[u8; 4]>::try_from(octets)
            .map(IpAddr::from)
            .or_else(|_| <[u8; 16]>::try_from(octets).map(IpAddr::from))
            .map(|address| address.to_string())
            .ok(),
        _ => None,
    }
}

/// A time in seconds since the Unix epoch, as RFC 3339 writes it.
pub(crate) fn date_of(seconds: u64) -> String {
    let time = i64::try_from(seconds).map(OffsetDateTime::from_unix_timestamp);
    (time.ok().and_then(Result::ok)).map_or_else(|| seconds.to_string(), date)
}

fn date(time: OffsetDateTime) -> String {
    time.format(&Rfc3339).unwrap_or_else(|_| time.to_string())
}
