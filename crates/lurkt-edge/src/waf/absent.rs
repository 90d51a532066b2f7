//! Stands in for the firewall in a build without it, and refuses a site that asks for one.

use std::{net::SocketAddr, process::ExitCode};

use anyhow::Result;
use hyper::{Request, StatusCode};

use crate::{
    access::Report,
    body::Body,
    config::{SiteConfig, Source},
};

pub(crate) fn run_if_loader() -> Option<ExitCode> {
    None
}

pub(crate) enum Waf {}

#[derive(Default)]
pub(crate) struct RuleSets {}

impl RuleSets {
    pub(crate) fn are_running(&self) -> bool {
        true
    }
}

impl Waf {
    pub(crate) fn of(
        site: &SiteConfig,
        source: &Source,
        _: &mut RuleSets,
        _: &RuleSets,
    ) -> Result<Option<Self>> {
        let advice = "this lurkt-edge has no firewall; build it with `--features waf`";
        (site.waf.as_ref()).map_or(Ok(None), |mode| Err(source.error(mode.span(), advice)))
    }

    pub(crate) async fn inspect(
        &self,
        _: Request<Body>,
        _: SocketAddr,
        _: &mut Report,
    ) -> Result<Request<Body>, StatusCode> {
        match *self {}
    }
}
