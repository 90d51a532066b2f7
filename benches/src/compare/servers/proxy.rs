//! The caching proxies, pinned, with no access log.

use std::{fmt::Write, fs, process::Command};

use anyhow::Result;

use super::{
    Origin, Server,
    nginx::{Content, Nginx, Site},
};
use crate::compare::{
    bench::Bench,
    build::Program,
    cpus::Placement,
    remote::State,
    workload::{Workload, site_name},
};

#[derive(Clone, Copy)]
pub(crate) enum Proxy<'a> {
    /// With a local key.
    Nginx,
    /// `lurkt-edge`, and a `lurkt serve` on a state that has the keys of the workload's sites.
    Edge(&'a State),
}

impl Proxy<'_> {
    pub(crate) fn start(
        self,
        bench: &Bench,
        origin: &Origin,
        workload: Workload,
    ) -> Result<Server> {
        match self {
            Self::Nginx => nginx(bench, origin, workload),
            Self::Edge(state) => edge(bench, origin, workload, state),
        }
    }
}

fn nginx(bench: &Bench, origin: &Origin, workload: Workload) -> Result<Server> {
    let (nginx, identity) = (Nginx(&bench.args.nginx), workload.identity());
    bench.note_version("nginx", nginx.version()?);
    Server::start(Placement::Pinned, |address, folder| {
        let site = Site {
            address,
            workers: 1,
            folder: folder.path(),
            content: Content::Cached(origin.address),
            identity: &identity,
        };
        nginx.command(&site, identity.key_path.display())
    })
}

fn edge(bench: &Bench, origin: &Origin, workload: Workload, state: &State) -> Result<Server> {
    let service = state.serve(Placement::Pinned)?;
    let credential = state.credential(&[service.address])?;
    let (mut config, origin) = (String::new(), origin.address);
    for number in 0..workload.sites {
        let name = site_name(number);
        let key = if number == 0 { "site" } else { &name };
        writeln!(
            config,
            "[[site]]\nnames = ['{name}']\nkey = '{key}'\norigin = 'http://{origin}'\n\
             [tenant.'{name}']\nmemory = '64 MiB'"
        )?;
    }
    let edge = Server::start(Placement::Pinned, |address, folder| {
        let file = folder.path().join("edge.toml");
        fs::write(&file, config)?;
        let mut command = Command::new(bench.program(Program::EDGE)?);
        command.args(["--access-log", "off", "--listen", &address.to_string()]);
        command.arg("--service").arg(credential.path());
        command.arg("--config").arg(file);
        Ok(command)
    })?;
    Ok(edge.with_service(service))
}
