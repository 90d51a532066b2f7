//! The five servers that are compared with each other.

use std::fmt;

use anyhow::{Context, Result};
use clap::ValueEnum;
use lurkt_testkit::Identity;
use rustls::NamedGroup;

use super::{
    Server, file_server,
    nginx::{Content, Nginx, Site},
    softhsm,
};
use crate::compare::{bench::Bench, build::Program, cpus::Placement, workload::Workload};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Peer {
    /// file_server --local-key: hyper and stock rustls on aws-lc-rs
    Rustls,
    /// file_server: the isolated host in active mode
    Lurkt,
    /// The same, built with the feature multi-buffer
    MultiBuffer,
    /// nginx with a local key
    Nginx,
    /// nginx with its key in SoftHSM
    Softhsm,
}

impl Peer {
    /// Builds it, or checks that it is installed.
    pub(crate) fn prepare(self, bench: &Bench) -> Result<()> {
        let args = &bench.args;
        match self {
            Self::Rustls | Self::Lurkt => bench.program(Program::FILE_SERVER).map(drop),
            Self::MultiBuffer => bench.program(Program::MULTI_BUFFER).map(drop).context(
                "the feature multi-buffer needs Intel's crypto_mb; docs/multi-buffer.md says how to \
                 install it. Or pass --without multi-buffer",
            ),
            Self::Nginx => Nginx(&args.nginx).check_current().context(
                "no current nginx. Run `micromamba create --prefix DIR --channel conda-forge nginx` \
                 and pass --nginx DIR/bin/nginx, or pass --without nginx",
            ),
            Self::Softhsm => softhsm::version(args).map(drop).context(
                "no nginx with SoftHSM. Run `apt-get install nginx-light softhsm2 \
                 libengine-pkcs11-openssl`, or pass --without softhsm",
            ),
        }
    }

    /// The OpenSSL that has the pkcs11 engine has no ML-KEM.
    pub(crate) fn supports(self, workload: Workload) -> bool {
        self != Self::Softhsm || workload.suite.group != NamedGroup::X25519MLKEM768
    }

    pub(crate) fn start(
        self,
        bench: &Bench,
        identity: &Identity,
        placement: Placement,
    ) -> Result<Server> {
        let args = &bench.args;
        let workers = placement.server()?.count();
        let server = Server::start(placement, |address, folder| {
            let with_key = |program, flags: &[&str]| {
                let mut command = file_server(bench, program, address, folder)?;
                command.args(flags).arg("--cert").arg(&identity.cert_path);
                command.arg("--key").arg(&identity.key_path);
                Ok(command)
            };
            let site = Site {
                address,
                workers,
                folder: folder.path(),
                content: Content::Files(bench.root()),
                identity,
            };
            match self {
                Self::Rustls => with_key(Program::FILE_SERVER, &["--local-key"]),
                Self::Lurkt => with_key(Program::FILE_SERVER, &[]),
                Self::MultiBuffer => with_key(Program::MULTI_BUFFER, &[]),
                Self::Nginx => {
                    let nginx = Nginx(&args.nginx);
                    bench.note_version("nginx", nginx.version()?);
                    nginx.command(&site, identity.key_path.display())
                }
                Self::Softhsm => {
                    bench.note_version("nginx for SoftHSM", softhsm::version(args)?);
                    softhsm::command(args, &site)
                }
            }
        });
        server.with_context(|| format!("cannot start {self}"))
    }
}

impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Rustls => "stock rustls",
            Self::Lurkt => "lurkt",
            Self::MultiBuffer => "multi-buffer",
            Self::Nginx => "nginx",
            Self::Softhsm => "nginx + SoftHSM",
        })
    }
}
