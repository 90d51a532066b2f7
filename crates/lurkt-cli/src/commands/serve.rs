//! `lurkt serve`.

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    path::PathBuf,
    time::Duration,
};

use lurkt::{attest::RootName, link::Address};
use lurkt_server::{
    Error::{Listen, Locked},
    Options, Server, Tokens,
};
use serde_json::json;
use tokio::{
    runtime::Builder,
    signal::unix::{Signal, SignalKind, signal},
};
use tracing::level_filters::LevelFilter;

use crate::{
    args::Global,
    config::{Config, MAX_ATTEST_INTERVAL, Metrics},
    error::{Exit, Result},
    folder::{Folder, HANDOVER, Patience},
    host::Placement,
    output::Output,
    store::{Remembered, StoreChoice},
    tokens::TokenFlags,
};

#[derive(clap::Args)]
pub(crate) struct Serve {
    /// Where to take links: HOST:PORT or unix:PATH; repeat it for more; port 0 picks a free one
    #[arg(long, value_name = "ADDR", value_delimiter = ',')]
    listen: Vec<Address>,
    #[command(flatten)]
    placement: Placement,
    #[command(flatten)]
    token: TokenFlags,
    /// Attest the Service with this root of trust: tpm, tpm:ADDRESS, sgx, tdx or snp
    #[arg(long, value_name = "ROOT")]
    attest: Option<RootName>,
    /// Seconds between its quotes [default: 600]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_ATTEST_INTERVAL)))]
    attest_interval: Option<u32>,
    /// Where to serve /metrics and /health, or off [default: 127.0.0.1:9743, or else a free port]
    #[arg(long, value_name = "ADDR")]
    metrics: Option<Metrics>,
    #[command(flatten)]
    store: StoreChoice,
    /// A TOML file of settings, which flags override
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// How much to log: off, error, warn, info, debug or trace
    #[arg(long, env = "LURKT_LOG", value_name = "LEVEL", default_value = "info")]
    log: LevelFilter,
}

impl Serve {
    pub(crate) fn run(self, global: &Global) -> Result {
        let config = self.config.as_deref().map(Config::load).transpose()?;
        let config = config.unwrap_or_default();
        let mut folder = Folder::named(global)?;
        folder.passphrase_file = folder
            .passphrase_file
            .or(config.state_passphrase_file.clone());
        let store = (self.store.or(config.store.clone())).store(folder.meta()?.store())?;

        let mut listen = [self.listen, config.listen.clone()].into_iter();
        let listen = listen.find(|listen| !listen.is_empty()).ok_or_else(|| {
            Exit::Usage
                .because("say where to take links, with --listen ADDR or `listen` in the config")
        })?;
        let placement = self
            .placement
            .or(config.placement())
            .or(folder.placement()?);
        let metrics = self.metrics.or(config.metrics);
        let attest = self.attest.or(config.attest.clone());
        let interval = self.attest_interval.or(config.attest_interval);
        if interval.is_some() && attest.is_none() {
            return Err(Exit::Usage.because("an interval between quotes needs --attest ROOT"));
        }
        let tokens = self.token.or(&config.token)?;
        let base = folder.reopening(&placement)?;
        let options = Options {
            listen,
            tokens: Tokens::new(&tokens)?,
            settings: config.settings(store.is_some()),
            store,
            workers: config.workers().unwrap_or(base.workers),
            metrics: metrics.map_or(Some(DEFAULT_METRICS), |metrics| metrics.0),
            attest: attest.as_ref().map(RootName::root),
            attest_interval: interval
                .map_or(base.attest_interval, |it| Duration::from_secs(it.into())),
            receipts_size: config.receipts_size.map_or(base.receipts_size, u64::from),
            ..base
        };

        crate::log_to_stderr(self.log);
        allow_many_links();
        options.tokens.log_in()?;
        crate::build(Builder::new_multi_thread())?.block_on(async {
            let mut signals = Signals::catch()?;
            let server = tokio::select! {
                server = start(&folder, options, metrics.is_none()) => server?,
                () = signals.next() => return Ok(()),
            };
            // A full disk must not keep the Service from serving.
            let noted = [
                folder.remember(&placement),
                folder.remember_tokens(&tokens),
                announce(global.output(), &folder, &server, attest.as_ref()),
            ];
            for error in noted.into_iter().filter_map(Result::err) {
                tracing::warn!("{error}");
            }
            signals.next().await;
            tokio::select! {
                () = server.shutdown() => {}
                () = signals.next() => {}
            }
            Ok(())
        })
    }
}

/// Waits for a command that has the folder, and for a Service that is stopping.
async fn start(
    folder: &Folder,
    mut options: Options,
    mut metrics_may_move: bool,
) -> Result<Server> {
    let turn = folder.turn().await?;
    let patience = Patience::new(HANDOVER);
    loop {
        match Server::start(&folder.path, options.clone()).await {
            Err(Locked(_)) if folder.connect(&turn).await?.is_none() && patience.pause().await => {}
            Err(Listen { address, .. })
                if metrics_may_move && address == DEFAULT_METRICS.to_string() =>
            {
                tracing::warn!(
                    "{address} is taken, so metrics are on a free port; choose one with --metrics"
                );
                options.metrics = Some(SocketAddr::new(DEFAULT_METRICS.ip(), 0));
                metrics_may_move = false;
            }
            outcome => return Ok(outcome?),
        }
    }
}

fn announce(output: Output, folder: &Folder, server: &Server, attest: Option<&RootName>) -> Result {
    let attest = attest.map(RootName::to_string);
    let listen: Vec<_> = server.addresses().iter().map(Address::to_string).collect();
    let (metrics, protection) = (server.metrics_address(), server.protection().to_string());
    let at_rest = folder.at_rest()?;
    let mut lines: Vec<_> = listen
        .iter()
        .map(|address| format!("Listening: {address}"))
        .collect();
    let meta = folder.meta()?;
    let store = meta.store().map(Remembered::of);
    lines.extend(store.as_ref().map(Remembered::line));
    lines.extend([
        metrics.map_or("Metrics: off".to_owned(), |address| {
            format!("Metrics: http://{address}/metrics")
        }),
        format!("State: {}, {at_rest}", folder.path.display()),
        format!("Attestation: {}", attest.as_deref().unwrap_or("off")),
        format!("Key protection: {protection}"),
    ]);
    let data = json!({ "listen": listen, "metrics": metrics, "at_rest": at_rest, "attest": attest, "protection": protection, "store": store });
    output.show(&data, lines)
}

/// Requests to stop.
pub(super) struct Signals(Signal, Signal);

impl Signals {
    pub(super) fn catch() -> Result<Self> {
        let catch = |kind| {
            signal(kind).map_err(|error| Exit::Failed.because(error).about("cannot catch signals"))
        };
        Ok(Self(
            catch(SignalKind::interrupt())?,
            catch(SignalKind::terminate())?,
        ))
    }

    pub(super) async fn next(&mut self) {
        tokio::select! {
            _ = self.0.recv() => {}
            _ = self.1.recv() => {}
        }
    }
}

const DEFAULT_METRICS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 9743);

/// Each link is a descriptor, and the usual soft limit of 1,024 is less than a fleet needs.
fn allow_many_links() {
    use rustix::process::{Resource::Nofile, getrlimit, setrlimit};
    let mut limit = getrlimit(Nofile);
    limit.current = limit.maximum;
    if let Err(error) = setrlimit(Nofile, limit) {
        tracing::warn!("cannot raise the limit on open files: {error}");
    }
}
