//! The config file of `lurkt serve`.

use std::{
    fmt::Display,
    net::SocketAddr,
    num::{NonZeroU64, NonZeroUsize},
    path::{Path, PathBuf},
    str::FromStr,
};

use lurkt::{
    attest::{Expectation, RootName},
    link::Address,
};
use lurkt_host::files;
use lurkt_proto::{admin::Settings, limits};
use serde::{Deserialize, Deserializer, de::Error as _};

use crate::{
    error::{Exit, Result},
    host::{Host, Placement},
    store::StoreChoice,
};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    #[serde(deserialize_with = "addresses")]
    pub(crate) listen: Vec<Address>,
    host: Option<Host>,
    enclave: Option<PathBuf>,
    #[serde(deserialize_with = "within::<_, 1, 1024>")]
    workers: Option<u32>,
    #[serde(deserialize_with = "parsed")]
    pub(crate) attest: Option<RootName>,
    #[serde(deserialize_with = "within::<_, 1, MAX_ATTEST_INTERVAL>")]
    pub(crate) attest_interval: Option<u32>,
    #[serde(deserialize_with = "parsed")]
    pub(crate) metrics: Option<Metrics>,
    tickets: Option<Tickets>,
    #[serde(deserialize_with = "within::<_, 0, { 1 << 26 }>")]
    ticket_capacity: Option<u32>,
    #[serde(deserialize_with = "within::<_, 1, { limits::TICKET_LIFETIME }>")]
    ticket_lifetime: Option<u32>,
    pub(crate) receipts_size: Option<NonZeroU64>,
    pub(crate) state_passphrase_file: Option<PathBuf>,
    pub(crate) token: Vec<lurkt_server::Token>,
    pub(crate) store: StoreChoice,
}

impl Config {
    /// Reads a file. Its relative file names start beside it.
    pub(crate) fn load(path: &Path) -> Result<Self> {
        let unusable = |cause: &dyn Display| Exit::Input.because(cause).about(path.display());
        let bytes = files::read_if_present(path, MAX_FILE).map_err(|error| unusable(&error))?;
        let bytes = bytes.ok_or_else(|| unusable(&"there is no such file"))?;
        let text = encoding_rs::UTF_8.decode(&bytes).0;
        // Only the line is given: the file could be a credential, named by mistake.
        let mut config: Self = toml::from_str(&text).map_err(|error| {
            let before = text.bytes().take(error.span().map_or(0, |span| span.start));
            let line = 1 + before.filter(|byte| *byte == b'\n').count();
            unusable(&format!("line {line}: {}", error.message()))
        })?;
        for file in [&mut config.enclave, &mut config.state_passphrase_file]
            .into_iter()
            .chain(config.store.files())
            .flatten()
            .chain(crate::tokens::paths(&mut config.token))
        {
            *file = path.with_file_name("").join(&file);
        }
        lurkt_server::Tokens::new(&config.token).map_err(|error| unusable(&error))?;
        if let Some(root) = &mut config.attest {
            *root = (root.within(&path.with_file_name(""))).map_err(|error| unusable(&error))?;
        }
        match (config.host, &config.enclave, &config.state_passphrase_file) {
            (Some(Host::Isolated), Some(_), _) => {
                Err(unusable(&"`enclave` needs host = \"sgx\" or \"sgx-sim\""))
            }
            (Some(Host::Sgx | Host::SgxSim), _, Some(_)) | (_, Some(_), Some(_)) => Err(unusable(
                &"an enclave seals the state itself; remove `state_passphrase_file`",
            )),
            _ => Ok(config),
        }
    }

    pub(crate) fn placement(&self) -> Placement {
        Placement {
            host: self.host,
            enclave: self.enclave.clone(),
        }
    }

    pub(crate) fn workers(&self) -> Option<NonZeroUsize> {
        NonZeroUsize::new(self.workers? as usize)
    }

    /// A replica's tickets are by default stateless, the only kind that resumes on the others.
    pub(crate) fn settings(&self, replica: bool) -> Settings {
        let default = Settings::default();
        Settings {
            ticket_capacity: self.ticket_capacity.unwrap_or(default.ticket_capacity),
            ticket_lifetime: self.ticket_lifetime.unwrap_or(default.ticket_lifetime),
            stateless_tickets: (self.tickets.as_ref())
                .map_or(replica, |it| matches!(it, Tickets::Stateless)),
        }
    }
}

/// Where metrics are served, if anywhere.
#[derive(Clone, Copy)]
pub(crate) struct Metrics(pub(crate) Option<SocketAddr>);

impl FromStr for Metrics {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        let address = (text != "off").then(|| text.parse()).transpose();
        address.map(Self).map_err(|_| "metrics take IP:PORT or off")
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Tickets {
    Stateful,
    Stateless,
}

fn addresses<'de, D: Deserializer<'de>>(input: D) -> std::result::Result<Vec<Address>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "write an address in quotes, or a list of them")]
    enum OneOrMore {
        One(String),
        More(Vec<String>),
    }
    let texts = match OneOrMore::deserialize(input)? {
        OneOrMore::One(text) => vec![text],
        OneOrMore::More(texts) => texts,
    };
    texts
        .iter()
        .map(|text| text.parse().map_err(D::Error::custom))
        .collect()
}

pub(crate) fn parsed<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(
    input: D,
) -> std::result::Result<Option<T>, D::Error> {
    String::deserialize(input)?
        .parse()
        .map(Some)
        .map_err(D::Error::custom)
}

fn within<'de, D: Deserializer<'de>, const MIN: u32, const MAX: u32>(
    input: D,
) -> std::result::Result<Option<u32>, D::Error> {
    let number = u32::deserialize(input)
        .ok()
        .filter(|n| (MIN..=MAX).contains(n));
    let advice = || {
        D::Error::custom(format!(
            "write a whole number from {MIN} to {MAX}, without quotes"
        ))
    };
    number.map(Some).ok_or_else(advice)
}

/// Half of the age that a policy accepts by default, which leaves time to try again.
pub(crate) const MAX_ATTEST_INTERVAL: u32 = Expectation::DEFAULT_MAX_AGE / 2;
const MAX_FILE: u64 = 1 << 20;
