//! What all connections share, and its reload.

use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use arc_swap::ArcSwap;
use lurkt::attest::{Attester, RootName};
use tokio_util::sync::CancellationToken;

use crate::{
    access::AccessLog,
    args::Args,
    cache::Folder,
    config::{Config, Fixed},
    lock,
    metrics::Metrics,
    shares::Holders,
    sites::{Builder, Sites},
};

pub(crate) struct Edge {
    pub(crate) sites: ArcSwap<Sites>,
    pub(crate) fixed: Fixed,
    pub(crate) metrics: Metrics,
    pub(crate) connections: Holders,
    /// Requests that wait for an origin, a disk or the firewall. One connection may have many.
    pub(crate) requests: Holders,
    pub(crate) cache_dir: Option<Arc<Folder>>,
    pub(crate) log: Option<AccessLog>,
    /// Cancelled when the edge is to stop.
    pub(crate) stopping: CancellationToken,
    pub(crate) attester: Option<Attester>,
    args: Args,
    reloading: Mutex<()>,
}

impl Edge {
    /// Blocks until the Services have listed their keys, or have had their time.
    pub(crate) fn start(args: Args) -> Result<Self> {
        let (config, fixed) = Config::load(&args)?;
        let attester = match &fixed.attest {
            Some(root) => {
                let root = root.parse::<RootName>()?.root();
                Some(Attester::start_every(root, fixed.attest_interval)?)
            }
            None => None,
        };
        let metrics = Metrics::new();
        // A check must not touch the folder of an edge that is running.
        let cache_dir = fixed.cache_dir.as_deref().filter(|_| !args.check);
        let edge = Self {
            cache_dir: cache_dir.map(Folder::open).transpose()?.map(Arc::new),
            log: AccessLog::start(&fixed.access_log, metrics.log_lost.clone())
                .context("cannot open the access log")?,
            sites: ArcSwap::default(),
            fixed,
            metrics,
            connections: Holders::default(),
            requests: Holders::default(),
            stopping: CancellationToken::new(),
            args,
            attester,
            reloading: Mutex::default(),
        };
        edge.install(&config)?;
        Ok(edge)
    }

    /// Reads the config file again. If any of it fails, nothing changes. It blocks.
    pub(crate) fn reload(&self) {
        let _alone = lock(&self.reloading);
        let loaded = Config::load(&self.args);
        match loaded.and_then(|(config, fixed)| self.install(&config).map(|()| fixed)) {
            Ok(fixed) => {
                if fixed != self.fixed {
                    tracing::warn!(
                        "listen, admin, access_log, cache_dir, workers, max_connections, attest, attest_interval, expect and policy change only with a restart"
                    );
                }
                self.metrics.config_ok.set(1);
                self.metrics.reloads.inc();
                tracing::info!(sites = self.sites.load().all.len(), "reloaded");
            }
            Err(error) => {
                self.metrics.config_ok.set(0);
                tracing::error!("keeping the old configuration: {error:#}");
            }
        }
    }

    fn install(&self, config: &Config) -> Result<()> {
        let old = self.sites.load_full();
        let sites = Builder::new(config, self, &old).build()?;
        self.sites.store(Arc::new(sites));
        Ok(())
    }
}
