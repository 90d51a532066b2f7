//! Divides the cache among the tenants.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;

use super::{Backend, Http, Sites};
use crate::{
    cache::Room,
    config::{Config, Protocol, Quota, SiteConfig},
};

/// The name of a site for logs: its first, or `*` for the site of all other names.
pub(super) fn label(site: &SiteConfig) -> String {
    let name = site.names.first().map_or("", |name| &name.get_ref().0.0);
    match name.is_empty() || name.starts_with('.') {
        true => format!("*{name}"),
        false => name.to_owned(),
    }
}

/// The tenant whose cache a site uses, if it uses one. By default each site is a tenant.
pub(super) fn tenant(site: &SiteConfig) -> Option<String> {
    let tcp = (site.origin.as_ref()).is_some_and(|origin| origin.0.protocol == Protocol::Tcp);
    let caches = !tcp && site.cache.as_ref().is_none_or(|cache| *cache.get_ref());
    caches.then(|| (site.tenant.as_ref()).map_or_else(|| label(site), |it| it.0.0.clone()))
}

/// Each tenant's room: what its table says, or an equal share of what `[cache]` says.
pub(super) fn rooms(config: &Config, has_dir: bool) -> Result<HashMap<String, Room>> {
    let sites = config.sites.iter().map(|site| site.get_ref());
    let names: BTreeSet<_> = sites.filter_map(tenant).collect();
    if let Some(unused) = (config.tenants.keys()).find(|name| !names.contains(name.get_ref())) {
        let advice = "no site that caches has this tenant; check the name";
        return Err(config.source.error(unused.span(), advice));
    }
    let quotas = config.tenants.values().chain([&config.cache]);
    if let Some(disk) = quotas.filter_map(|it| it.disk.as_ref()).find(|_| !has_dir) {
        let advice = "the disk tier needs `cache_dir`, from the edge's start";
        return Err(config.source.error(disk.span(), advice));
    }
    let divide = |size: fn(&Quota) -> Option<u64>, default: u64| {
        let sharing = names.len() - config.tenants.values().filter_map(size).count();
        let share = size(&config.cache).unwrap_or(default) / sharing.max(1) as u64;
        move |name: &str| config.tenants.get(name).and_then(size).unwrap_or(share)
    };
    let memory = divide(|quota| Some(quota.memory.as_ref()?.0.0), MEMORY);
    let disk = divide(
        |quota| Some(quota.disk.as_ref()?.get_ref().0.0),
        if has_dir { DISK } else { 0 },
    );
    let room = |name: &String| Room {
        memory: memory(name),
        disk: disk(name),
    };
    Ok(names.iter().map(|it| (it.clone(), room(it))).collect())
}

/// Fits the caches to a configuration that has been accepted. What a cache has of a
/// name that it no longer serves goes: purges would miss it, and the name may come back.
pub(super) fn settle(old: &Sites, sites: &Sites, rooms: &HashMap<String, Room>) {
    for (tenant, cache) in &old.caches {
        // A connection from before the reload would keep it, and its files.
        if !(sites.caches.get(tenant)).is_some_and(|kept| kept.is(cache)) {
            cache.resize(Room { memory: 0, disk: 0 });
        }
    }
    for (tenant, cache) in &sites.caches {
        cache.purge(
            |key| match sites.find(key.parts().0).map(|it| &it.backend) {
                Some(Backend::Http(Http {
                    cache: Some(own),
                    realm,
                    ..
                })) => !own.is(cache) || *realm != key.realm,
                _ => true,
            },
        );
        cache.resize(rooms[tenant]);
    }
}

const MEMORY: u64 = 512 << 20;
const DISK: u64 = 10 << 30;
