//! Makes the sites of a configuration, keeping the links and caches of the one before.

use std::{num::NonZeroU32, ops::Range, path::PathBuf, sync::Arc, time::Duration};

use anyhow::Result;
use hyper::header::HeaderValue;
use lurkt::{Acceptor, Service};
use rustls::pki_types::ServerName;
use toml::Spanned;

use super::{Backend, Http, Site, Sites, links, tenants};
use crate::{
    cache::{Cache, Realm},
    config::{Config, OriginUrl, Protocol, SiteConfig, Span, Text},
    edge::Edge,
    origin::{Origins, Route},
    route::covers,
    tunnel::TcpOrigin,
    waf::Waf,
};

pub(crate) struct Builder<'a> {
    config: &'a Config,
    edge: &'a Edge,
    old: &'a Sites,
    new: Sites,
    origins: Origins,
}

impl<'a> Builder<'a> {
    pub(crate) fn new(config: &'a Config, edge: &'a Edge, old: &'a Sites) -> Self {
        Self {
            config,
            edge,
            old,
            new: Sites::default(),
            origins: Origins::default(),
        }
    }

    pub(crate) fn build(mut self) -> Result<Sites> {
        let (config, dir) = (self.config, self.edge.cache_dir.as_ref());
        let rooms = tenants::rooms(config, self.edge.fixed.cache_dir.is_some())?;
        for (tenant, &room) in &rooms {
            let old = self.old.caches.get(tenant).filter(|it| it.can_resize(room));
            let cache = match old {
                Some(cache) => cache.clone(),
                None => Cache::new(room, dir),
            };
            self.new.caches.insert(tenant.clone(), cache);
        }
        let usual = (self.edge.fixed.max_connections / 4).clamp(64, 2048);
        self.new.client_limit =
            (config.max_client_connections).map_or(usual, NonZeroU32::get) as usize;
        self.new.services = links::open(config, self.edge, &self.old.services)?;
        for spanned in &config.sites {
            let site = Arc::new(self.site(spanned)?);
            let names = spanned.get_ref().names.iter();
            let mut names: Vec<_> = names.map(|it| (&*it.get_ref().0.0, it.span())).collect();
            if names.is_empty() {
                names.push(("", spanned.span()));
            }
            for (name, span) in names {
                if self.new.by_name.insert(name.into(), site.clone()).is_some() {
                    let problem = match name {
                        "" => "only one site can be without `names`",
                        _ => "this name is given twice; keep it in one site",
                    };
                    return Err(config.source.error(span, problem));
                }
            }
            self.new.all.push(site);
        }
        tenants::settle(self.old, &self.new, &rooms);
        Ok(self.new)
    }

    fn site(&mut self, spanned: &Spanned<SiteConfig>) -> Result<Site> {
        let (site, source) = (spanned.get_ref(), &self.config.source);
        let lacks = |advice| source.error(spanned.span(), advice);
        let Text(url) =
            (site.origin.as_ref()).ok_or_else(|| lacks("the site needs an `origin`"))?;
        if let Some((span, advice)) = misplaced(site, url.protocol) {
            return Err(source.error(span, advice));
        }
        let credential = (site.service.as_ref().or(self.config.service.as_ref()))
            .ok_or_else(|| lacks("name the Service's credential, with `service` or --service"))?;
        let key = site.key.as_ref().map(|key| key.get_ref().clone());
        let signer = (source.beside(credential.get_ref()), key);
        self.check_signer(site, credential, &signer)?;
        let connect_timeout = span(&site.connect_timeout, 10);
        let origin_timeout = span(&site.origin_timeout, 60);
        let (backend, alpn) = match url.protocol {
            Protocol::Tcp => {
                let origin = TcpOrigin {
                    address: url.authority.clone(),
                    connect_timeout,
                    header: (site.proxy_protocol.as_ref())
                        .map_or_else(<_>::default, |it| *it.get_ref()),
                };
                let alpn = site.alpn.iter().flat_map(|it| it.get_ref());
                (Backend::Tcp(origin), alpn.map(|it| it.as_bytes()).collect())
            }
            _ => (
                Backend::Http(self.http(site, url, [connect_timeout, origin_timeout])?),
                vec![&b"h2"[..], b"http/1.1", b"http/1.0"],
            ),
        };
        let (label, all) = (tenants::label(site).into(), self.edge.fixed.max_connections);
        let usual = match self.config.sites.len() {
            1 => all,
            _ => all - all / 4,
        };
        Ok(Site {
            acceptor: acceptor(&self.new.services[&signer.0].service, site, &alpn)?,
            signer,
            backend,
            idle_timeout: span(&self.config.idle_timeout, 60),
            tunnel_timeout: span(&site.tunnel_timeout, 60 * 60),
            limit: site.max_connections.map_or(usual, NonZeroU32::get) as usize,
            counters: self.edge.metrics.site(&label),
            label,
        })
    }

    fn http(&mut self, site: &SiteConfig, url: &OriginUrl, times: [Duration; 2]) -> Result<Http> {
        let source = &self.config.source;
        let name = site.origin_name.as_ref().map(|name| {
            let parsed = ServerName::try_from(name.get_ref().clone());
            parsed.map_err(|_| source.error(name.span(), "write a DNS name or an IP address"))
        });
        let route = Route {
            url: url.clone(),
            name: name.transpose()?,
            ca: (site.origin_ca.as_ref()).map(|file| source.beside(file.get_ref())),
            connect_timeout: times[0],
            timeout: times[1],
        };
        let host = site.origin_host.as_ref().map(|it| it.get_ref().0.as_str());
        let service = site.service.as_ref().or(self.config.service.as_ref());
        let owner = (
            service.map(Spanned::get_ref),
            site.key.as_ref().map(Spanned::get_ref),
        );
        let realm = Realm::of((owner, &route.url, &route.name, &route.ca, host));
        let origin = match &site.origin_ca {
            Some(file) => source.open(file, |_| self.origins.get(route))?,
            None => self.origins.get(route)?,
        };
        Ok(Http {
            origin,
            host: host.map(HeaderValue::from_str).transpose()?,
            cache: tenants::tenant(site).and_then(|it| self.new.caches.get(&it).cloned()),
            waf: Waf::of(site, source, &mut self.new.rule_sets, &self.old.rule_sets)?.map(Box::new),
            realm,
        })
    }

    /// What a tenant does with its own Service must not stop a start or a reload for the others, so
    /// that is only a warning. It is an error if the edit itself would take a site down.
    fn check_signer(
        &self,
        site: &SiteConfig,
        credential: &Spanned<PathBuf>,
        signer: &(PathBuf, Option<String>),
    ) -> Result<()> {
        let link = &self.new.services[&signer.0];
        let checked = match (&link.fault, &site.key) {
            (Some(fault), _) => Err(self.config.source.error(credential.span(), fault)),
            (None, Some(key)) => self.check_key(&link.service, site, key),
            (None, None) => Ok(()),
        };
        let names = site.names.iter().map(|name| &*name.get_ref().0.0);
        let mut names = names.chain(site.names.is_empty().then_some(""));
        let edited = |old: &Arc<Site>| link.is_new || old.signer != *signer;
        let replaces = names.any(|name| self.old.by_name.get(name).is_some_and(edited));
        match checked {
            Err(error) if site.service.is_some() && !replaces => {
                tracing::warn!("{error}; this site's handshakes fail until that is mended");
                Ok(())
            }
            other => other,
        }
    }

    /// A certificate may come or be renewed later, so what it lacks today is only a warning.
    fn check_key(&self, service: &Service, site: &SiteConfig, key: &Spanned<String>) -> Result<()> {
        let (source, name) = (&self.config.source, key.get_ref());
        let Some(certified) = service.certified_key(name) else {
            let known = service.keys().iter().any(|key| key.name == *name);
            let advice = "the Service gives this edge no such key; see `lurkt engine show`";
            return (known.then_some(())).ok_or_else(|| source.error(key.span(), advice));
        };
        for name in &site.names {
            let host = match &name.get_ref().0.0 {
                wildcard if wildcard.starts_with('.') => format!("any{wildcard}"),
                exact => exact.clone(),
            };
            if !ServerName::try_from(host).is_ok_and(|host| covers(&certified, &host)) {
                let problem = "the key's certificate lacks this name, so its requests get 421";
                tracing::warn!("{}", source.error(name.span(), problem));
            }
        }
        Ok(())
    }
}

fn acceptor(service: &Service, site: &SiteConfig, alpn: &[&[u8]]) -> Result<Acceptor> {
    let resolver = match &site.key {
        Some(key) => service.resolver_for(key.get_ref()),
        None => service.resolver(),
    };
    let builder = service.config_builder().with_no_client_auth();
    let mut config = builder.with_cert_resolver(resolver);
    config.alpn_protocols = alpn.iter().map(|protocol| protocol.to_vec()).collect();
    Ok(service.acceptor(config)?)
}

/// A setting that would do nothing for this kind of origin.
fn misplaced(site: &SiteConfig, protocol: Protocol) -> Option<(Range<usize>, &'static str)> {
    fn at<T>(setting: &Option<Spanned<T>>) -> Option<Range<usize>> {
        setting.as_ref().map(Spanned::span)
    }
    let (tcp, https) = (protocol == Protocol::Tcp, protocol == Protocol::Https);
    let valid = |protocol: &String| (1..=255).contains(&protocol.len());
    let bad_alpn = (site.alpn.as_ref()).filter(|alpn| !alpn.get_ref().iter().all(valid));
    [
        (
            at(&site.proxy_protocol).or(at(&site.alpn)).filter(|_| !tcp),
            "this setting is for a tcp:// origin",
        ),
        (
            at(&site.origin_ca)
                .or(at(&site.origin_name))
                .filter(|_| !https),
            "this setting is for an https:// origin",
        ),
        (
            at(&site.cache)
                .or(at(&site.origin_host))
                .or(at(&site.waf))
                .filter(|_| tcp),
            "this setting is for an http:// or https:// origin",
        ),
        (
            (at(&site.waf_rules).or(at(&site.waf_body_limit)))
                .or(at(&site.waf_large_bodies))
                .or(at(&site.waf_time_limit))
                .filter(|_| site.waf.is_none()),
            "this setting needs `waf = \"block\"` or `waf = \"log\"`",
        ),
        (
            bad_alpn.map(Spanned::span),
            "a protocol's name has 1 to 255 bytes",
        ),
    ]
    .into_iter()
    .find_map(|(span, advice)| Some((span?, advice)))
}

fn span(setting: &Option<Text<Span>>, default: u64) -> Duration {
    (setting.as_ref()).map_or(Duration::from_secs(default), |span| span.0.0)
}
