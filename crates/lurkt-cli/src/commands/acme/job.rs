//! One look at a key's certificate, and its renewal if that is due.

use std::{
    cell::Cell,
    collections::BTreeSet,
    iter,
    ops::Range,
    path::PathBuf,
    time::{Duration, Instant},
};

use instant_acme::{CertificateIdentifier, ExternalAccountKey};
use lurkt_proto::{
    CallError, KeyInfo, KeyKind, Mode, Refusal, Reply, Request,
    admin::{Admin, KeySource},
};
use rustls::pki_types::{CertificateDer, CertificateSigningRequestDer, pem::PemObject};
use serde_json::json;

use super::{
    Acme, account, chain,
    http::Http,
    schedule::{self, Backoff, now},
    store::Store,
    waiter::Waiter,
};
use crate::{
    args::Global,
    certificate::{Summary, date_of},
    client::Client,
    commands::key::{key_call, leaf, request},
    error::{Error, Exit, Result},
    folder::Folder,
    output::complain,
};

/// It holds a link to the Service only for a step, so that the Service can restart at any time.
pub(super) struct Job<'a> {
    pub(super) args: &'a Acme,
    global: &'a Global,
    pub(super) names: BTreeSet<String>,
    pub(super) binding: Option<ExternalAccountKey>,
    pub(super) http: Http,
    pub(super) waiter: Waiter,
    account_file: PathBuf,
    /// Until the first attempt.
    force: Cell<bool>,
}

/// How a run ended, with the time to look again.
pub(super) enum Outcome {
    Good { next: u64 },
    Failed { error: Error, next: u64 },
}

/// What a CA suggests for a certificate (RFC 9773).
struct Advice {
    id: CertificateIdentifier<'static>,
    window: Range<u64>,
    /// When to ask again.
    next: u64,
}

impl<'a> Job<'a> {
    pub(super) fn new(args: &'a Acme, global: &'a Global) -> Result<Self> {
        Ok(Self {
            names: args.names()?,
            binding: account::binding(args)?,
            http: Http::new(&args.directory, args.ca.as_deref())?,
            waiter: Waiter::new()?,
            account_file: match (&args.account, &global.credential) {
                (Some(file), _) => file.clone(),
                (None, Some(credential)) => credential.with_extension("acme.json"),
                (None, None) => {
                    let folder = Folder::named(global)?;
                    folder.meta()?;
                    folder.path.join("acme.json")
                }
            },
            force: args.force.into(),
            args,
            global,
        })
    }

    /// An error is one that no waiting for the CA would mend.
    pub(super) fn run(&self) -> Result<Outcome> {
        let mut store = Store::open(&self.account_file, &self.args.directory, &self.waiter)?;
        let key = self.key(&Client::open(self.global)?)?;
        let mut backoff = self.backoff(&mut store);
        let mut advice = None;
        if let Some(leaf) = leaf(&key).filter(|leaf| chain::has_names(leaf, &self.names)) {
            let der = &key.chain[0];
            if backoff.until(now(), self.force.get()).is_none() {
                advice = self.advice(&mut store, der)?;
                backoff = self.heed(&mut store, backoff)?;
            }
            // The end of a certificate is its signature, which is as good as random.
            let seed = der.last_chunk().copied().map_or(0, u64::from_le_bytes);
            let window = advice.as_ref().map(|advice| advice.window.clone());
            let due = schedule::due(&leaf.life(), window, seed);
            if now() < due && !self.force.get() {
                self.report(&mut store, &leaf, Some(due))?;
                let sooner = advice.map(|it| it.next).or(backoff.until(now(), false));
                let next = sooner.map_or(due, |sooner| sooner.min(due));
                return Ok(Outcome::Good { next });
            }
        }
        match backoff.until(now(), self.force.get()) {
            Some(_) => Ok(failed(
                Exit::Failed.because("backing off after a failure"),
                backoff,
            )),
            None => self.attempt(&mut store, &key, advice.map(|advice| advice.id)),
        }
    }

    /// Waits for an exchange with the CA.
    pub(super) fn ca<T>(
        &self,
        exchange: impl Future<Output = std::result::Result<T, instant_acme::Error>>,
    ) -> Result<T> {
        self.waiter.wait(exchange)?.map_err(|error| {
            let causes = iter::successors(Some(&error as &dyn std::error::Error), |it| it.source());
            let causes: Vec<_> = causes.map(ToString::to_string).collect();
            let error = Exit::Failed.because(causes.join(": "));
            error.about(format!("the CA at {}", self.args.directory))
        })
    }

    /// Takes a step on a link of its own, outwaiting a restart so that an order is not wasted.
    pub(super) fn service<T>(&self, step: impl Fn(&Client) -> Result<T>) -> Result<T> {
        let limit = Instant::now() + RESTART;
        loop {
            match Client::open(self.global).and_then(|client| step(&client)) {
                Err(error) if error.exit == Exit::Unreachable && Instant::now() < limit => {
                    self.waiter.sleep(Duration::from_millis(500))?;
                }
                outcome => return outcome,
            }
        }
    }

    fn key(&self, client: &Client) -> Result<KeyInfo> {
        let name = &self.args.name;
        match client.call(&Request::Admin(Admin::Key { name })) {
            Ok(Reply::Key(key)) => Ok(key),
            Ok(_) => Err(CallError::BadReply.into()),
            Err(CallError::Refused(Refusal::UnknownKey)) => {
                let generate = Admin::AddKey {
                    name,
                    mode: Mode::Active,
                    tls12: false,
                    source: KeySource::Generate(KeyKind::P256),
                    chain: Vec::new(),
                };
                key_call(client, name, generate)
            }
            Err(error) => Err(error.into()),
        }
    }

    /// A CA that fails to advise does not hold up a renewal.
    fn advice(&self, store: &mut Store, leaf: &[u8]) -> Result<Option<Advice>> {
        let leaf = CertificateDer::from(leaf);
        let Ok(id) = CertificateIdentifier::try_from(&leaf) else {
            return Ok(None);
        };
        let asked = self.existing_account(store).and_then(|account| {
            let Some(account) = account else {
                return Ok(None);
            };
            self.ca(async {
                match account.renewal_info(&id).await {
                    Err(instant_acme::Error::Unsupported(_)) => Ok(None),
                    info => info.map(Some),
                }
            })
        });
        let seconds = |time: time::OffsetDateTime| time.unix_timestamp().try_into().unwrap_or(0);
        match asked {
            Ok(info) => Ok(info.map(|(info, wait)| Advice {
                id: id.into_owned(),
                window: seconds(info.suggested_window.start)..seconds(info.suggested_window.end),
                next: now() + wait.as_secs().max(60),
            })),
            Err(error) if error.exit == Exit::Input || self.waiter.is_stopped() => Err(error),
            Err(error) => {
                complain("warning", &format!("no advice on when to renew: {error}"));
                Ok(None)
            }
        }
    }

    fn attempt(
        &self,
        store: &mut Store,
        key: &KeyInfo,
        replaces: Option<CertificateIdentifier<'_>>,
    ) -> Result<Outcome> {
        let request = self.request(&Client::open(self.global)?)?;
        // It counts as a failure until it succeeds, so that a run that is killed backs off too.
        let before = self.backoff(store);
        let failing = || {
            let mut backoff = before;
            backoff.fail(now());
            backoff
        };
        self.note(store, Some(failing()))?;
        self.force.set(false);
        let issued = self.account(store).and_then(|account| {
            let pem = self.order(&account, key, &request, replaces)?;
            self.install(key, &pem)
        });
        match issued {
            Ok(leaf) => {
                self.note(store, None)?;
                self.report(store, &leaf, None)?;
                // Not at once, since a CA might call every certificate due from the start.
                let rest = leaf.life().end.saturating_sub(now()) / 3;
                let next = now() + rest.min(60 * 60);
                Ok(Outcome::Good { next })
            }
            // Nothing was ordered, and the user is about to mend it.
            Err(error) if matches!(error.exit, Exit::Usage | Exit::Input) => {
                self.note(store, Some(before))?;
                Err(error)
            }
            Err(error) => {
                let mut backoff = failing();
                backoff.refuse_until(self.http.refused_until());
                self.note(store, Some(backoff))?;
                Ok(failed(error, backoff))
            }
        }
    }

    fn request(&self, client: &Client) -> Result<CertificateSigningRequestDer<'static>> {
        if client.is_private() && self.args.dns_hook.is_none() {
            return Err(Exit::Unreachable.because(
                "the Service is not running, so no Engine can answer the CA; start `lurkt serve` and an Engine, or give --dns-hook",
            ));
        }
        let names: Vec<_> = self.names.iter().cloned().collect();
        let pem = request(client, &self.args.name, &names)?;
        PemObject::from_pem_slice(pem.as_bytes()).map_err(|error| Exit::Failed.because(error))
    }

    fn install(&self, key: &KeyInfo, pem: &str) -> Result<Summary> {
        let refused = |why: &str| Exit::Failed.because(why).about("the CA's chain is refused");
        let (chain, leaf) = chain::check(pem, &key.spki, &self.names).map_err(refused)?;
        // The CA's clock may be a little ahead.
        if let early @ 1..=60 = leaf.life().start.saturating_sub(now()) {
            self.waiter.sleep(Duration::from_secs(early))?;
        }
        if let Some(problem) = leaf.out_of_date() {
            return Err(refused(&problem));
        }
        let name = &key.name;
        self.service(|client| {
            let chain = chain.clone();
            key_call(client, name, Admin::InstallChain { name, chain })
        })?;
        Ok(leaf)
    }

    /// Without `due`, the certificate is new.
    fn report(&self, store: &mut Store, leaf: &Summary, due: Option<u64>) -> Result {
        let (name, expires, due) = (&self.args.name, leaf.expires(), due.map(date_of));
        let account = store.entry().account.as_ref().map(|account| &account.url);
        let mut lines = vec![
            match &due {
                Some(due) => format!("Key {name}: its certificate is not due until {due}"),
                None => format!("Key {name}: installed a new certificate"),
            },
            format!("Certificate: {}, until {expires}", leaf.names.join(", ")),
        ];
        lines.extend(account.map(|url| format!("Account: {url}")));
        let data = json!({ "name": name, "renewed": due.is_none(), "names": leaf.names, "expires": expires, "due": due, "account": account });
        self.global.output().show(&data, lines)
    }

    fn backoff(&self, store: &mut Store) -> Backoff {
        let noted = store.entry().attempts.get(&self.subject());
        noted.copied().unwrap_or_default()
    }

    /// Notes a Retry-After that came in place of advice.
    fn heed(&self, store: &mut Store, mut backoff: Backoff) -> Result<Backoff> {
        if self.http.refused_until() > now() {
            backoff.refuse_until(self.http.refused_until());
            self.note(store, Some(backoff))?;
        }
        Ok(backoff)
    }

    fn note(&self, store: &mut Store, backoff: Option<Backoff>) -> Result {
        let attempts = &mut store.entry().attempts;
        match backoff {
            Some(backoff) => attempts.insert(self.subject(), backoff),
            None => attempts.remove(&self.subject()),
        };
        store.save()
    }

    /// What attempts are counted for.
    fn subject(&self) -> String {
        let words = iter::once(&self.args.name).chain(&self.names);
        words.cloned().collect::<Vec<_>>().join(" ")
    }
}

fn failed(error: Error, backoff: Backoff) -> Outcome {
    let next = backoff.until(now(), false).unwrap_or_else(now);
    let sooner = match backoff.until(now(), true) {
        Some(_) => "as the CA asked for a pause",
        None => "or sooner with --force",
    };
    let error = error.advise(format!("try again at {}, {sooner}", date_of(next)));
    Outcome::Failed { error, next }
}

/// How long a Service may be away in the middle of an order.
const RESTART: Duration = Duration::from_secs(60);
