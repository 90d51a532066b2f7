//! Keeps one client or one site from taking all that the edge has.

use std::{
    collections::HashMap,
    hash::Hash,
    net::{IpAddr, Ipv6Addr},
    sync::{Arc, Mutex},
};

use hyper::StatusCode;

use crate::lock;

/// Who holds how much of something. Those who hold none take no room.
pub(crate) struct Tally<K>(Arc<Mutex<HashMap<K, usize>>>);

impl<K> Default for Tally<K> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<K: Clone + Eq + Hash> Tally<K> {
    /// Gives `holder` this much more, unless it would then have over `limit`.
    pub(crate) fn take(&self, holder: K, amount: usize, limit: usize) -> Option<Share<K>> {
        let mut all = lock(&self.0);
        let sum = all.get(&holder).unwrap_or(&0).checked_add(amount);
        all.insert(holder.clone(), sum.filter(|sum| *sum <= limit)?);
        Some(Share {
            tally: Self(self.0.clone()),
            holder,
            amount,
        })
    }
}

/// It is given back when this is dropped.
pub(crate) struct Share<K: Eq + Hash> {
    tally: Tally<K>,
    holder: K,
    amount: usize,
}

impl<K: Eq + Hash> Drop for Share<K> {
    fn drop(&mut self) {
        let mut all = lock(&self.tally.0);
        match all.get_mut(&self.holder) {
            Some(held) if *held > self.amount => *held -= self.amount,
            _ => drop(all.remove(&self.holder)),
        }
    }
}

/// What counts as one client: an IPv4 address, or the /64 that an IPv6 host has to itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Network(IpAddr);

impl From<IpAddr> for Network {
    fn from(address: IpAddr) -> Self {
        Self(match address.to_canonical() {
            IpAddr::V6(ip) => Ipv6Addr::from_bits(ip.to_bits() >> 64 << 64).into(),
            ip => ip,
        })
    }
}

/// The tallies of one thing. They outlive a reload.
#[derive(Default)]
pub(crate) struct Holders {
    pub(crate) clients: Tally<Network>,
    /// By [`crate::sites::Site::label`].
    pub(crate) sites: Tally<Arc<str>>,
    all: Tally<()>,
}

/// The same amount, counted for a client, for a site and for the edge.
pub(crate) type Shares = (Share<Network>, Share<Arc<str>>, Share<()>);

impl Holders {
    /// Takes `amount` within the limits for a client, a site and all, or gives the refusal's status.
    pub(crate) fn take(
        &self,
        client: Network,
        site: &Arc<str>,
        amount: usize,
        [for_client, for_site, for_all]: [usize; 3],
    ) -> Result<Shares, StatusCode> {
        let (greedy, busy) = (
            StatusCode::TOO_MANY_REQUESTS,
            StatusCode::SERVICE_UNAVAILABLE,
        );
        Ok((
            self.clients
                .take(client, amount, for_client)
                .ok_or(greedy)?,
            self.sites
                .take(site.clone(), amount, for_site)
                .ok_or(busy)?,
            self.all.take((), amount, for_all).ok_or(busy)?,
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_holder_gets_up_to_its_limit_and_leaves_nothing_behind() {
        let (mut rng, tally) = (fastrand::Rng::with_seed(1), Tally::default());
        let mut shares = Vec::<Share<u8>>::new();
        for _ in 0..5000 {
            let (holder, amount) = (rng.u8(..3), rng.usize(1..8));
            let own = shares.iter().filter(|share| share.holder == holder);
            let fits = own.map(|share| share.amount).sum::<usize>() + amount <= 10;
            let share = tally.take(holder, amount, 10);
            assert_eq!(share.is_some(), fits);
            shares.extend(share);
            shares.retain(|_| rng.u8(..8) > 0);
        }
        drop(shares);
        assert!(tally.take(9, 11, 10).is_none());
        assert!(lock(&tally.0).is_empty());
    }

    #[test]
    fn a_client_is_an_ipv4_address_or_an_ipv6_network() {
        let of = |text: &str| Network::from(text.parse::<IpAddr>().unwrap());
        assert_eq!(of("2001:db8::1"), of("2001:db8::ffff:0:0:2"));
        assert_ne!(of("2001:db8::1"), of("2001:db8:0:1::1"));
        assert_eq!(of("::ffff:192.0.2.1"), of("192.0.2.1"));
        assert_ne!(of("::ffff:192.0.2.1"), of("::ffff:192.0.2.2"));
    }
}
