//! The config file, with the flags laid over it.

mod values;

use std::{
    collections::BTreeMap,
    fmt::Display,
    fs::File,
    io::Read,
    net::SocketAddr,
    num::{NonZeroU32, NonZeroUsize},
    ops::Range,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Error, Result, anyhow, ensure};
use hyper::http::uri::Authority;
use lurkt::attest::{Expectation, Policy, RootName};
use serde::Deserialize;
use toml::Spanned;

pub(crate) use self::values::{
    Label, LogTarget, Name, OriginUrl, Protocol, Size, Span, Text, host_name,
};
use crate::args::Args;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    pub(crate) service: Option<Spanned<PathBuf>>,
    pub(crate) cache: Quota,
    pub(crate) idle_timeout: Option<Text<Span>>,
    pub(crate) max_client_connections: Option<NonZeroU32>,
    #[serde(rename = "tenant")]
    pub(crate) tenants: BTreeMap<Spanned<String>, Quota>,
    #[serde(rename = "site")]
    pub(crate) sites: Vec<Spanned<SiteConfig>>,
    listen: Vec<SocketAddr>,
    admin: Option<SocketAddr>,
    access_log: Option<String>,
    cache_dir: Option<PathBuf>,
    workers: Option<NonZeroUsize>,
    max_connections: Option<NonZeroU32>,
    attest: Option<Text<RootName>>,
    attest_interval: Option<Spanned<u32>>,
    expect: Option<Text<Policy>>,
    policy: Option<Spanned<PathBuf>>,
    #[serde(skip)]
    pub(crate) source: Source,
}

/// Room in the cache.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Quota {
    pub(crate) memory: Option<Text<Size>>,
    pub(crate) disk: Option<Spanned<Text<Size>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SiteConfig {
    /// None makes it the site of every other name.
    pub(crate) names: Vec<Spanned<Text<Name>>>,
    pub(crate) origin: Option<Text<OriginUrl>>,
    pub(crate) key: Option<Spanned<String>>,
    pub(crate) service: Option<Spanned<PathBuf>>,
    pub(crate) tenant: Option<Text<Label>>,
    pub(crate) cache: Option<Spanned<bool>>,
    pub(crate) max_connections: Option<NonZeroU32>,
    pub(crate) origin_host: Option<Spanned<Text<Authority>>>,
    pub(crate) origin_name: Option<Spanned<String>>,
    pub(crate) origin_ca: Option<Spanned<PathBuf>>,
    pub(crate) connect_timeout: Option<Text<Span>>,
    pub(crate) origin_timeout: Option<Text<Span>>,
    pub(crate) tunnel_timeout: Option<Text<Span>>,
    pub(crate) proxy_protocol: Option<Spanned<ProxyProtocol>>,
    pub(crate) alpn: Option<Spanned<Vec<String>>>,
    pub(crate) waf: Option<Spanned<WafMode>>,
    pub(crate) waf_rules: Option<Spanned<Vec<PathBuf>>>,
    pub(crate) waf_body_limit: Option<Spanned<Text<Size>>>,
    pub(crate) waf_large_bodies: Option<Spanned<LargeBodies>>,
    pub(crate) waf_time_limit: Option<Spanned<Text<Span>>>,
}

/// What the firewall does with a request that its rules refuse.
#[derive(Clone, Copy, PartialEq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum WafMode {
    Block,
    Log,
}

/// What the firewall does with a body that is over its limit.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum LargeBodies {
    Refuse,
    InspectStart,
}

/// What tells a TCP origin who the client is.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ProxyProtocol {
    V1,
    #[default]
    V2,
    Off,
}

/// The settings that only a restart changes.
#[derive(PartialEq)]
pub(crate) struct Fixed {
    pub(crate) listen: Vec<SocketAddr>,
    pub(crate) admin: Option<SocketAddr>,
    pub(crate) access_log: LogTarget,
    pub(crate) cache_dir: Option<PathBuf>,
    pub(crate) workers: Option<NonZeroUsize>,
    pub(crate) max_connections: u32,
    /// A [`RootName`].
    pub(crate) attest: Option<String>,
    pub(crate) attest_interval: Duration,
    pub(crate) policy: Option<Policy>,
}

impl Config {
    pub(crate) fn load(args: &Args) -> Result<(Self, Fixed)> {
        let mut config = match &args.config {
            Some(path) => Self::read(path)?,
            None => Self::default(),
        };
        if let Some(service) = &args.service {
            config.service = Some(Spanned::new(FLAG, std::path::absolute(service)?));
        }
        if let Some(origin) = &args.origin {
            // The site that this replaces keeps its firewall.
            let nameless = |site: &mut Spanned<SiteConfig>| site.get_ref().names.is_empty();
            let old = config.sites.extract_if(.., nameless).last();
            let old = old.map(Spanned::into_inner).unwrap_or_default();
            let site = SiteConfig {
                origin: Some(Text(origin.clone())),
                waf: args.waf.map(|mode| Spanned::new(FLAG, mode)).or(old.waf),
                waf_rules: old.waf_rules,
                waf_body_limit: old.waf_body_limit,
                waf_large_bodies: old.waf_large_bodies,
                waf_time_limit: old.waf_time_limit,
                ..SiteConfig::default()
            };
            config.sites.push(Spanned::new(FLAG, site));
        }
        let fixed = config.fixed(args)?;
        let lacks = |what: &str| format!("{}: {what}", config.source.path.display());
        ensure!(
            !config.sites.is_empty(),
            lacks("there is no site; add a [[site]] table, or give --origin URL")
        );
        ensure!(
            !fixed.listen.is_empty(),
            lacks("there is nowhere to listen; add `listen = [\"0.0.0.0:443\"]`, or give --listen")
        );
        Ok((config, fixed))
    }

    fn read(path: &Path) -> Result<Self> {
        let mut bytes = Vec::new();
        let read = File::open(path).and_then(|it| it.take(MAX_FILE + 1).read_to_end(&mut bytes));
        let len = read.with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(len as u64 <= MAX_FILE, "{} is over 16 MiB", path.display());
        let source = Source {
            path: path.to_owned(),
            text: encoding_rs::UTF_8.decode(&bytes).0.into_owned(),
        };
        // Only the line's number is given: the file could be a credential, named by mistake.
        let config = toml::from_str(&source.text)
            .map_err(|error| source.error(error.span().unwrap_or(0..1), error.message()))?;
        Ok(Self { source, ..config })
    }

    fn fixed(&self, args: &Args) -> Result<Fixed> {
        let source = &self.source;
        let policy = match (&args.expect, &args.policy, &self.expect, &self.policy) {
            (_, Some(file), ..) => Some(lurkt::attest::load_policy(file)?),
            (Some(policy), ..) | (.., Some(Text(policy)), None) => Some(policy.clone()),
            (.., None, Some(file)) => Some(source.open(file, lurkt::attest::load_policy)?),
            (.., Some(_), Some(file)) => {
                return Err(source.error(file.span(), "give only one of `expect` and `policy`"));
            }
            (.., None, None) => None,
        };
        let attest = (self.attest.as_ref()).map(|root| root.0.within(&source.beside("")));
        let flag = args.attest_interval.map(|it| Spanned::new(FLAG, it));
        let attest_interval = match flag.as_ref().or(self.attest_interval.as_ref()) {
            Some(it) if (1..=MAX_ATTEST_INTERVAL).contains(it.get_ref()) => {
                Duration::from_secs((*it.get_ref()).into())
            }
            Some(it) => {
                let advice =
                    format!("the time between quotes is 1 to {MAX_ATTEST_INTERVAL} seconds");
                return Err(source.error(it.span(), advice));
            }
            None => lurkt::attest::INTERVAL,
        };
        let access_log = match self.access_log.as_deref().map(LogTarget::from) {
            Some(LogTarget::File(path)) => LogTarget::File(source.beside(path)),
            other => other.unwrap_or(LogTarget::Stdout),
        };
        Ok(Fixed {
            listen: match args.listen.is_empty() {
                true => self.listen.clone(),
                false => args.listen.clone(),
            },
            admin: args.admin.or(self.admin),
            access_log: args.access_log.clone().unwrap_or(access_log),
            cache_dir: self.cache_dir.as_ref().map(|dir| source.beside(dir)),
            workers: args.workers.or(self.workers),
            max_connections: self.max_connections.map_or(16_384, NonZeroU32::get),
            attest: (args.attest.clone().or(attest.transpose()?)).map(|root| root.to_string()),
            attest_interval,
            policy,
        })
    }
}

/// The file's name and text, for errors.
#[derive(Default)]
pub(crate) struct Source {
    path: PathBuf,
    text: String,
}

impl Source {
    /// An error that names the line on which `span` starts.
    pub(crate) fn error(&self, span: Range<usize>, cause: impl Display) -> Error {
        if span == FLAG {
            return anyhow!("{cause:#}");
        }
        let before = self.text.bytes().take(span.start);
        let line = 1 + before.filter(|byte| *byte == b'\n').count();
        anyhow!("{}: line {line}: {cause:#}", self.path.display())
    }

    /// Relative names start beside the file.
    pub(crate) fn beside(&self, path: impl AsRef<Path>) -> PathBuf {
        self.path.with_file_name("").join(path)
    }

    /// Loads a file that a setting names.
    pub(crate) fn open<T, E: Display>(
        &self,
        file: &Spanned<PathBuf>,
        load: impl FnOnce(PathBuf) -> Result<T, E>,
    ) -> Result<T> {
        load(self.beside(file.get_ref())).map_err(|error| self.error(file.span(), error))
    }
}

/// The span of a setting that is from the command line.
const FLAG: Range<usize> = usize::MAX..usize::MAX;
/// Evidence stays young enough for the default policy if one quote is missed.
const MAX_ATTEST_INTERVAL: u32 = Expectation::DEFAULT_MAX_AGE / 2;
const MAX_FILE: u64 = 16 << 20;
