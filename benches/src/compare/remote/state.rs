//! A state folder, made and served by the `lurkt` command.

use std::{
    fs,
    net::SocketAddr,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use lurkt::{
    KeyKind, Mode,
    link::{Address, Credential, Identity, PrivateHalf, Session},
};
use lurkt_proto::{
    Request,
    admin::{Admin, KeySource},
    link::{Grant, Role},
};
use lurkt_testkit::Authority;
use tempfile::{NamedTempFile, TempDir};

use crate::compare::{
    bench::{Bench, progress},
    build::Program,
    cpus::Placement,
    interrupt,
    load::block_on,
    process::output,
    servers::Server,
    workload::{Workload, site_name},
};

/// It has one key, by default for [`Workload::P256`], and one Engine that may use every key.
pub(crate) struct State {
    lurkt: PathBuf,
    folder: TempDir,
}

impl State {
    pub(crate) fn new(bench: &Bench) -> Result<Self> {
        Self::with(bench, Program::LURKT, Workload::P256)
    }

    pub(crate) fn with(bench: &Bench, lurkt: Program, workload: Workload) -> Result<Self> {
        let state = Self {
            lurkt: bench.program(lurkt)?,
            folder: TempDir::new()?,
        };
        let identity = workload.identity();
        output(&mut state.lurkt("init"))?;
        output(
            state
                .lurkt("key import site --cert")
                .args([&identity.cert_path, &identity.key_path]),
        )?;
        // `Self::credential` replaces this address.
        output(&mut state.lurkt("engine add edge --keys * --address 127.0.0.1:1 --out edge.toml"))?;
        Ok(state)
    }

    /// A second folder for the same Service.
    pub(crate) fn replica(&self) -> Result<Self> {
        let folder = TempDir::new()?;
        output(
            Command::new("cp")
                .arg("-a")
                .args([&self.path("."), folder.path()]),
        )?;
        Ok(Self {
            lurkt: self.lurkt.clone(),
            folder,
        })
    }

    /// Adds P-256 keys, each with a certificate for a name of its own, and Engines, up to these totals.
    pub(crate) fn fill(&self, keys: usize, engines: usize) -> Result<()> {
        let server = self.serve(Placement::Unpinned)?;
        block_on(async {
            let mut session = self.administer(&server).await?;
            for number in 1..keys {
                interrupt::check()?;
                if number % (keys / 10) == 1 {
                    progress("adding keys", number * 10 / keys, 10);
                }
                let name = site_name(number);
                let identity = Authority::shared().issue(KeyKind::P256, &[&name]);
                let request = Admin::AddKey {
                    name: &name,
                    mode: Mode::Active,
                    tls12: false,
                    source: KeySource::Pkcs8(&identity.pkcs8),
                    chain: vec![identity.chain[0].to_vec()],
                };
                session.call(&Request::Admin(request)).await?;
            }
            for number in 1..engines {
                interrupt::check()?;
                let request = Admin::AddMember {
                    name: &format!("edge-{number}"),
                    key: Identity::generate()?.public(),
                    role: Role::Engine(Grant {
                        keys: None,
                        rate: None,
                    }),
                };
                session.call(&Request::Admin(request)).await?;
            }
            progress("adding keys", 10, 10);
            Ok(())
        })
    }

    /// Returns once the Service has answered a call.
    pub(crate) fn serve(&self, placement: Placement) -> Result<Server> {
        let server = Server::start(placement, |address, _| {
            Ok(self.lurkt(&format!("serve --metrics off --listen {address}")))
        })?;
        let request = Request::Admin(Admin::Key { name: "site" });
        block_on(async { Ok(self.administer(&server).await?.call(&request).await?) })?;
        Ok(server)
    }

    /// The Engine's credential, for the Service at `addresses`.
    pub(crate) fn credential(&self, addresses: &[SocketAddr]) -> Result<NamedTempFile> {
        let edge = load(&self.path("edge.toml"), addresses)?;
        let text = Credential::text(
            &edge.addresses,
            edge.service,
            PrivateHalf::Inline(&edge.identity),
        )?;
        let file = NamedTempFile::new()?;
        fs::write(&file, text)?;
        Ok(file)
    }

    pub(crate) async fn administer(&self, server: &Server) -> Result<Session> {
        let operator = load(&self.path("state/operator.toml"), &[server.address])?;
        Ok(Session::open(&operator).await?)
    }

    pub(super) fn lurkt(&self, args: &str) -> Command {
        self.lurkt_on("state", args)
    }

    /// The user's own `LURKT_` variables must not lead it to another Service.
    pub(super) fn lurkt_on(&self, folder: &str, args: &str) -> Command {
        let mut command = Command::new(&self.lurkt);
        command.env_clear().current_dir(&self.folder);
        command.args(["--state", folder]).args(args.split(' '));
        command
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }
}

pub(super) fn load(credential: &Path, addresses: &[SocketAddr]) -> Result<Credential> {
    let addresses = addresses
        .iter()
        .map(|address| Address::Tcp(address.to_string()));
    Ok(Credential {
        addresses: addresses.collect(),
        ..Credential::load(credential)?
    })
}
