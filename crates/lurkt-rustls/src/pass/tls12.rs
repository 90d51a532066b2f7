//! TLS 1.2, in which the Engine does everything but sign.

use std::{
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use lurkt_proto::{Group, Nonce, Request, Tls12};
use rustls::{
    NamedGroup,
    crypto::{ActiveKeyExchange, SharedSecret, SupportedKxGroup},
};

use super::{Notes, Pass};
use crate::AcceptError;

/// The Engine's side of a TLS 1.2 key exchange.
pub(crate) struct Exchange {
    share: Vec<u8>,
    /// The scout's ephemeral key, until the real connection takes it.
    key: Option<Box<dyn ActiveKeyExchange>>,
}

impl Pass {
    /// Whether the chosen key serves TLS 1.2. If not, the log says how to allow it.
    pub(crate) fn allows_tls12(&self) -> bool {
        let Some(choice) = self
            .notes
            .choice
            .as_ref()
            .filter(|choice| !choice.info.tls12)
        else {
            return true;
        };
        if is_news(&choice.info.name) {
            tracing::warn!("{}", AcceptError::Tls12(choice.info.name.clone()));
        }
        false
    }

    /// The ephemeral key. Only the real connection gets its private half.
    pub(crate) fn start_tls12(
        &mut self,
        group: Group,
        base: &dyn SupportedKxGroup,
    ) -> Result<Box<dyn ActiveKeyExchange>, AcceptError> {
        self.notes.choice.as_ref().ok_or(AcceptError::ForeignKey)?;
        if let Some(exchange) = &mut self.notes.tls12 {
            return exchange.key.take().ok_or(AcceptError::Mismatch);
        }
        let key = base.start()?;
        let share = key.pub_key().to_vec();
        let (kept, given) = match self.is_scout() {
            true => (
                Some(key),
                Box::new(PublicHalf(base.name(), share.clone())) as _,
            ),
            false => (None, key),
        };
        self.notes.group = Some(group);
        self.notes.tls12 = Some(Exchange { share, key: kept });
        Ok(given)
    }
}

impl Notes {
    /// The request for the signature, if this is TLS 1.2.
    pub(crate) fn tls12_request(&self, nonce: &Nonce) -> Option<Request<'_>> {
        Some(Request::Tls12(Tls12 {
            share: &self.tls12.as_ref()?.share,
            key: &self.choice.as_ref()?.info.name,
            nonce: nonce.clone(),
            hello: &self.hello,
            group: self.group?,
            scheme: self.scheme?,
        }))
    }
}

/// Whether to log a refusal for this key. Scanners try TLS 1.2 all day, and must not fill the log.
fn is_news(key: &str) -> bool {
    static RECENT: Mutex<Vec<(String, Instant)>> = Mutex::new(Vec::new());
    let mut recent = RECENT.lock().unwrap_or_else(PoisonError::into_inner);
    recent.retain(|(_, at)| at.elapsed() < Duration::from_secs(10));
    let news = recent.len() < 16 && recent.iter().all(|(other, _)| other != key);
    if news {
        recent.push((key.to_owned(), Instant::now()));
    }
    news
}

struct PublicHalf(NamedGroup, Vec<u8>);

impl ActiveKeyExchange for PublicHalf {
    fn complete(self: Box<Self>, _: &[u8]) -> Result<SharedSecret, rustls::Error> {
        Err(rustls::Error::HandshakeNotComplete)
    }

    fn pub_key(&self) -> &[u8] {
        &self.1
    }

    fn group(&self) -> NamedGroup {
        self.0
    }
}

#[cfg(test)]
mod tests {
    use super::is_news;

    #[test]
    fn sixteen_keys_are_warned_of_once_each() {
        for number in 0..=16 {
            let key = number.to_string();
            assert_eq!([is_news(&key), is_news(&key)], [number < 16, false]);
        }
    }
}
