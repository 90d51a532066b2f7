//! A bare hyper server on any host, in a copy of this program. `file_server` lacks some hosts.

use std::{
    env, fmt,
    net::SocketAddr,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use clap::ValueEnum;
use lurkt::{Mode, Service};
use lurkt_testkit::TestHost;
use tokio::{net::TcpListener, runtime::Runtime};

use crate::{
    Case, Handshake, Library, Server,
    compare::{build, cpus::Placement, workload::Workload},
    https,
    server::Site,
};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Host {
    LocalKey,
    InProcess,
    Isolated,
    Plain,
    Remote,
    Rig,
    Simulator,
}

impl Host {
    /// Serves [`Workload::P256`], pinned. Only the remote host takes a credential.
    pub(crate) fn start(self, credential: Option<&Path>) -> Result<super::Server> {
        super::Server::start(Placement::Pinned, |address, folder| {
            let name = self.to_possible_value().context("the host has no name")?;
            let mut command = Command::new(env::current_exe()?);
            command
                .args(["engine", name.get_name(), &address.to_string()])
                .args(credential);
            command.env("TMPDIR", folder.path()).env_remove(SIMULATED);
            if self == Self::Simulator {
                command.env(SIMULATED, build::programs()?);
            }
            Ok(command)
        })
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::LocalKey => "stock rustls",
            Self::InProcess => "in process",
            Self::Isolated => "isolated",
            Self::Plain => "isolated, plain config",
            Self::Remote => "remote link",
            Self::Rig => "enclave's code in the rig",
            Self::Simulator => "enclave's code in Intel's simulator",
        })
    }
}

/// The command line of the copy.
#[derive(clap::Args)]
pub(crate) struct Engine {
    host: Host,
    listen: SocketAddr,
    credential: Option<PathBuf>,
}

impl Engine {
    /// Serves until a signal ends the process.
    pub(crate) fn run(&self) -> Result<()> {
        let site = self.site()?;
        let body = vec![b'x'; Workload::P256.body_len].into();
        let runtime = Runtime::new()?;
        let listener = runtime.block_on(TcpListener::bind(self.listen))?;
        let serving = runtime.spawn(https::serve(listener, site.acceptor(HANDSHAKE), body));
        Ok(runtime.block_on(serving)?)
    }

    fn site(&self) -> Result<Site> {
        let server = match self.host {
            Host::LocalKey => Server::Stock(Library::AwsLc),
            Host::InProcess => Server::Acceptor(TestHost::InProcess, Mode::Active),
            Host::Isolated => Server::Acceptor(TestHost::Isolated, Mode::Active),
            Host::Plain => Server::Plain(TestHost::Isolated, Mode::Active),
            Host::Remote => {
                let credential = self.credential.as_ref().context("no credential is given")?;
                return Ok(Site::on(Service::remote(credential)?));
            }
            #[cfg(target_arch = "x86_64")]
            Host::Rig | Host::Simulator => Server::Acceptor(TestHost::Enclave, Mode::Active),
            #[cfg(not(target_arch = "x86_64"))]
            Host::Rig | Host::Simulator => anyhow::bail!("the enclave needs x86-64"),
        };
        Ok(Site::new(Case {
            suite: Workload::P256.suite,
            handshake: HANDSHAKE,
            server,
        }))
    }
}

const HANDSHAKE: Handshake = Handshake::FullWithTickets;

/// Makes [`TestHost::Enclave`] run `usual.so` from this folder in the simulator, and not the rig.
const SIMULATED: &str = "LURKT_SIMULATED";
