//! The links to the Services of one configuration.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    time::SystemTime,
};

use anyhow::{Context, Result};
use lurkt::{CallError, Remote, Service, link::Credential};
use tokio::task::JoinSet;

use crate::{config::Config, edge::Edge};

/// One link serves every site that names a credential, until that file changes.
pub(crate) struct Link {
    pub(crate) service: Service,
    /// Why a tenant's Service did not answer when the configuration was read. The link keeps trying.
    pub(crate) fault: Option<CallError>,
    /// Whether this configuration opened it.
    pub(super) is_new: bool,
    /// The time and length of the credential.
    stamp: Option<(SystemTime, u64)>,
}

/// The edge's own Service must answer. Those that sites name for themselves are other people's, so
/// they get the time of one call, all at once.
pub(super) fn open(
    config: &Config,
    edge: &Edge,
    old: &HashMap<PathBuf, Link>,
) -> Result<HashMap<PathBuf, Link>> {
    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    let (mut links, mut pings) = (HashMap::new(), JoinSet::new());
    let path = |file: &toml::Spanned<PathBuf>| config.source.beside(file.get_ref());
    let own = config.service.as_ref().map(path);
    let sites = config.sites.iter().map(|site| &site.get_ref().service);
    for file in sites.filter_map(|file| file.as_ref().or(config.service.as_ref())) {
        let path = path(file);
        if links.contains_key(&path) {
            continue;
        }
        let stamp = fs::metadata(&path).and_then(|it| Ok((it.modified()?, it.len())));
        let stamp = stamp.ok();
        let kept = old.get(&path).filter(|link| link.stamp == stamp);
        let is_own = own.as_ref() == Some(&path);
        let service = match kept {
            Some(link) => link.service.clone(),
            None => (config.source).open(file, |path| connect(edge, &path, is_own))?,
        };
        if !is_own {
            let (path, service) = (path.clone(), service.clone());
            let ping = async move { (path, service.ping().await) };
            pings.spawn_on(ping, runtime.handle());
        }
        let link = Link {
            service,
            fault: None,
            is_new: kept.is_none(),
            stamp,
        };
        links.insert(path, link);
    }
    for (path, ping) in runtime.block_on(pings.join_all()) {
        links.entry(path).and_modify(|link| link.fault = ping.err());
    }
    Ok(links)
}

fn connect(edge: &Edge, credential: &Path, wait: bool) -> Result<Service> {
    let mut remote = Remote::new(Credential::load(credential)?);
    if let Some(attester) = &edge.attester {
        remote = remote.attest(attester.clone());
    }
    if let Some(policy) = &edge.fixed.policy {
        remote = remote.expect(policy.clone());
    }
    let service = if wait { remote.start() } else { remote.spawn() };
    service.with_context(|| credential.display().to_string())
}
