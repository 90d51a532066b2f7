//! Requests to etcd, which go to one member until it fails and then to the next.

use std::{
    fmt,
    path::Path,
    sync::{Arc, Mutex},
    time::Duration,
};

use etcd_client::{
    Certificate, Client, ConnectOptions, GetOptions, GetResponse, Identity, KeyValue, KvClient,
    TlsOptions, Txn, TxnResponse,
};
use lurkt_host::files;
use tokio::time::{Instant, sleep, timeout};
use zeroize::Zeroizing;

use super::layout::{Head, Keys};
use crate::{Error, Store, lock};

pub(super) struct Etcd {
    pub(super) store: Store,
    pub(super) keys: Keys,
    /// How many connections have failed, which says whose turn it is, and the one to that member.
    current: Mutex<(usize, Option<Connection>)>,
}

/// A connection to one member.
#[derive(Clone)]
pub(super) struct Connection {
    pub(super) client: Arc<Client>,
    number: usize,
}

/// One linearizable reading of the head.
pub(super) struct Reading {
    /// From before the request.
    pub(super) asked: Instant,
    /// The store's revision.
    pub(super) revision: i64,
    /// The revision that wrote the head, or 0.
    pub(super) written: i64,
    pub(super) head: Option<Head>,
}

impl Etcd {
    pub(super) fn new(store: Store) -> Result<Self, Error> {
        // Waiting would not mend a file that cannot be read.
        options(&store, "")?;
        Ok(Self {
            keys: Keys::new(&store.url),
            store,
            current: Mutex::default(),
        })
    }

    pub(super) fn error(&self, cause: impl fmt::Display) -> Error {
        Error::Store {
            url: self.store.url.to_string(),
            cause: cause.to_string(),
        }
    }

    /// The present connection, or one attempt at a new one.
    pub(super) async fn connect(&self) -> Result<Connection, Error> {
        let number = match &*lock(&self.current) {
            (_, Some(connection)) => return Ok(connection.clone()),
            (number, None) => *number,
        };
        let (host, port) = self.member(number);
        let connect = Client::connect(
            [format!("{host}:{port}")],
            options(&self.store, host)?.into(),
        );
        let client = Arc::new(self.within(number, ANSWER, connect).await?);
        let (connection, mut current) = (Connection { client, number }, lock(&self.current));
        if current.0 == number {
            current.1 = Some(connection.clone());
        }
        Ok(connection)
    }

    /// One attempt at a request on a connection. After a failure, the next member is used.
    pub(super) async fn attempt<T>(
        &self,
        connection: &Connection,
        request: impl Future<Output = Result<T, etcd_client::Error>>,
    ) -> Result<T, Error> {
        self.within(connection.number, ANSWER, request).await
    }

    /// Gives a connection up, and says why.
    pub(super) fn abandon(&self, connection: &Connection, cause: impl fmt::Display) -> Error {
        self.fail(connection.number, cause)
    }

    /// Repeats a request on one member after another, for a few seconds. Any attempt may have
    /// taken effect.
    pub(super) async fn call<T, F: Future<Output = Result<T, etcd_client::Error>>>(
        &self,
        patience: Duration,
        mut request: impl FnMut(Connection) -> F,
    ) -> Result<T, Error> {
        let deadline = Instant::now() + RETRY;
        loop {
            let attempt = async {
                let connection = self.connect().await?;
                (self.within(connection.number, patience, request(connection))).await
            };
            match attempt.await {
                Err(_) if Instant::now() + PAUSE < deadline => sleep(PAUSE).await,
                outcome => return outcome,
            }
        }
    }

    /// It must do no harm to repeat the transaction.
    pub(super) async fn txn(&self, txn: Txn) -> Result<TxnResponse, Error> {
        let request = |connection: Connection| {
            let txn = txn.clone();
            async move { connection.kv().txn(txn).await }
        };
        self.call(ANSWER, request).await
    }

    pub(super) async fn get(&self, key: &str) -> Result<Option<KeyValue>, Error> {
        let request = |connection: Connection| async move { connection.kv().get(key, None).await };
        Ok(self.call(ANSWER, request).await?.take_kvs().pop())
    }

    pub(super) async fn head(&self) -> Result<Reading, Error> {
        let request = |connection: Connection| async move { connection.head(&self.keys).await };
        self.call(ANSWER, request).await
    }

    /// Every key under a prefix that ends with a slash, as it was at a revision. 0 is the latest.
    pub(super) async fn list(
        &self,
        prefix: &str,
        mut revision: i64,
    ) -> Result<Vec<KeyValue>, Error> {
        let end = &format!("{}0", prefix.trim_end_matches('/'));
        let mut all: Vec<KeyValue> = Vec::new();
        loop {
            let from = &all
                .last()
                .map_or(prefix.into(), |last| [last.key(), &[0]].concat());
            let request = |connection: Connection| async move {
                let options = GetOptions::new().with_range(&**end).with_limit(PAGE);
                let options = options.with_revision(revision);
                connection.kv().get(from.clone(), Some(options)).await
            };
            let mut page = self.call(LONG_ANSWER, request).await?;
            let more = page.more() && !page.kvs().is_empty();
            all.extend(page.take_kvs());
            if !more {
                return Ok(all);
            }
            if revision == 0 {
                revision = revision_of(&page);
            }
        }
    }

    async fn within<T>(
        &self,
        number: usize,
        patience: Duration,
        request: impl Future<Output = Result<T, etcd_client::Error>>,
    ) -> Result<T, Error> {
        match timeout(patience, request).await {
            Ok(outcome) => outcome.map_err(|error| self.fail(number, explain(&error))),
            Err(_) => Err(self.fail(number, "no answer")),
        }
    }

    fn fail(&self, number: usize, cause: impl fmt::Display) -> Error {
        let mut current = lock(&self.current);
        if current.0 == number {
            *current = (number.wrapping_add(1), None);
        }
        let (host, port) = self.member(number);
        self.error(format_args!(
            "{host}:{port}: {cause}; check that etcd is up there, and the TLS files and credentials"
        ))
    }

    fn member(&self, number: usize) -> &(String, u16) {
        // An address has at least one.
        let members = &self.store.url.members;
        &members[number % members.len()]
    }
}

impl Connection {
    pub(super) async fn head(&self, keys: &Keys) -> Result<Reading, etcd_client::Error> {
        let asked = Instant::now();
        let answer = self.kv().get(keys.head(), None).await?;
        let found = answer.kvs().first();
        Ok(Reading {
            asked,
            revision: revision_of(&answer),
            written: found.map_or(0, KeyValue::mod_revision),
            head: found.and_then(|head| Head::decode(head.value())),
        })
    }

    pub(super) fn kv(&self) -> KvClient {
        (self.client.kv_client()).max_decoding_message_size(MAX_MESSAGE)
    }
}

/// The innermost cause, which is the one that says most. It comes from outside, so it is escaped.
pub(super) fn explain(error: &etcd_client::Error) -> String {
    let mut cause: &dyn std::error::Error = match error {
        etcd_client::Error::GRpcStatus(status) => match std::error::Error::source(status) {
            Some(source) => source,
            None => return status.message().escape_debug().to_string(),
        },
        etcd_client::Error::TransportError(error) => error,
        other => other,
    };
    while let Some(source) = cause.source() {
        cause = source;
    }
    cause.to_string().escape_debug().to_string()
}

fn revision_of(answer: &GetResponse) -> i64 {
    answer.header().map_or(0, |header| header.revision())
}

fn options(store: &Store, host: &str) -> Result<ConnectOptions, Error> {
    // A member that has lost the others ends its watches, and answers nothing from its own copy.
    let mut options = ConnectOptions::new()
        .with_require_leader(true)
        .with_auto_token_refresh(true);
    if store.uses_tls() {
        let mut tls = TlsOptions::new().domain_name(host.trim_matches(['[', ']']));
        tls = match &store.ca {
            Some(ca) => tls.ca_certificate(Certificate::from_pem(read(ca)?)),
            None => tls.with_native_roots(),
        };
        if let Some((cert, key)) = store.cert.as_ref().zip(store.key.as_ref()) {
            tls = tls.identity(Identity::from_pem(read(cert)?, read(key)?));
        }
        options = options.with_tls(tls);
    }
    if let Some((user, file)) = store.url.user.as_ref().zip(store.password_file.as_ref()) {
        let text = read(file)?;
        let password = text.trim_end_matches(['\r', '\n']);
        if password.is_empty() || password.contains(char::is_control) {
            return Err(Error::Options(
                "the store's password file must hold the password as one line of UTF-8",
            ));
        }
        options = options.with_user(user, password);
    }
    Ok(options)
}

/// A text file, without any byte order mark.
fn read(path: &Path) -> Result<Zeroizing<String>, Error> {
    let read = || {
        let bytes = files::read_if_present(path, 1 << 20)?;
        let bytes = Zeroizing::new(bytes.ok_or(std::io::ErrorKind::NotFound)?);
        let text =
            str::from_utf8(&bytes).map_err(|_| std::io::Error::other("it is not UTF-8 text"))?;
        Ok(text.trim_start_matches('\u{feff}').to_owned().into())
    };
    read().map_err(Error::file(path))
}

/// How long a member has to answer. An election takes one to two seconds.
pub(super) const ANSWER: Duration = Duration::from_secs(2);
/// The same for a page of records.
const LONG_ANSWER: Duration = Duration::from_secs(10);
/// For how long new attempts are started.
const RETRY: Duration = Duration::from_millis(4500);
const PAUSE: Duration = Duration::from_millis(100);
const PAGE: i64 = 1000;
/// A page, or a watch's batch, of records of the largest size.
pub(super) const MAX_MESSAGE: usize = 256 << 20;
