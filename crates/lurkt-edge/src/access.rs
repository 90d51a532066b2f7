//! The access log: one JSON object for each request or TCP connection, once it has ended.

use std::{
    borrow::Cow,
    fs::{File, OpenOptions},
    io::{self, Write},
    mem,
    net::IpAddr,
    os::unix::fs::OpenOptionsExt,
    path::Path,
    pin::Pin,
    sync::{Arc, Mutex},
    task::{Context, Poll},
    thread,
    time::{Duration, Instant, SystemTime},
};

use bytes::Bytes;
use hyper::{
    Method, Request, Response, StatusCode, Uri, Version,
    body::SizeHint,
    header::{self, HeaderValue},
};
use prometheus_client::metrics::counter::Counter;
use serde::Serialize;

use crate::{
    body::{Body, BoxError, Piece},
    cache::Outcome,
    config::LogTarget,
    connection::{Connection, STREAMS},
    lock,
    shares::Shares,
    sites::Site,
    watched::Wait,
};

/// Requests never wait for it: past a limit, lines are counted as lost.
#[derive(Clone)]
pub(crate) struct AccessLog(Arc<Log>);

struct Log {
    target: LogTarget,
    lines: Mutex<Vec<u8>>,
    writing: Mutex<()>,
    lost: Counter,
}

impl AccessLog {
    pub(crate) fn start(target: &LogTarget, lost: Counter) -> io::Result<Option<Self>> {
        match target {
            LogTarget::Off => return Ok(None),
            LogTarget::Stdout => {}
            LogTarget::File(path) => drop(open(path)?),
        }
        let log = Self(Arc::new(Log {
            target: target.clone(),
            lines: Mutex::default(),
            writing: Mutex::default(),
            lost,
        }));
        let writer = log.clone();
        thread::Builder::new()
            .name("access-log".into())
            .spawn(move || {
                loop {
                    thread::sleep(INTERVAL);
                    writer.flush();
                }
            })?;
        Ok(Some(log))
    }

    /// A file is opened for each write, so another program may rotate it without a signal.
    pub(crate) fn flush(&self) {
        let _in_order = lock(&self.0.writing);
        let lines = mem::take(&mut *lock(&self.0.lines));
        let written = match &self.0.target {
            _ if lines.is_empty() => return,
            LogTarget::File(path) => open(path).and_then(|mut file| file.write_all(&lines)),
            _ => io::stdout().write_all(&lines),
        };
        if written.is_err() {
            let count = lines.iter().filter(|byte| **byte == b'\n').count();
            self.0.lost.inc_by(count as u64);
        }
    }

    fn add(&self, line: &Line<'_>) {
        let mut text = Vec::with_capacity(512);
        let mut json = serde_json::Serializer::with_formatter(&mut text, Ascii);
        line.serialize(&mut json).expect("a line is plain data");
        text.push(b'\n');
        let mut lines = lock(&self.0.lines);
        match lines.len() < BACKLOG {
            true => lines.extend_from_slice(&text),
            false => drop(self.0.lost.inc()),
        }
    }
}

fn open(path: &Path) -> io::Result<File> {
    (OpenOptions::new().append(true).create(true).mode(0o640)).open(path)
}

/// Also escapes what JSON allows but a terminal or a line splitter would act on.
struct Ascii;

impl serde_json::ser::Formatter for Ascii {
    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        to: &mut W,
        text: &str,
    ) -> io::Result<()> {
        if text.bytes().all(|byte| byte <= b'~') {
            return to.write_all(text.as_bytes());
        }
        text.encode_utf16()
            .try_for_each(|unit| match u8::try_from(unit) {
                Ok(byte @ ..=b'~') => to.write_all(&[byte]),
                _ => write!(to, "\\u{unit:04x}"),
            })
    }
}

#[derive(Serialize)]
struct Line<'a> {
    version: u8,
    time: String,
    client: IpAddr,
    site: &'a str,
    host: Option<Cow<'a, str>>,
    protocol: &'a str,
    method: Option<&'a str>,
    target: Option<&'a str>,
    status: Option<u16>,
    bytes: Option<u64>,
    cache: Option<&'a str>,
    seconds: f64,
    referer: Option<Cow<'a, str>>,
    user_agent: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    waf: Option<&'a Finding>,
}

/// What the firewall did with a request, and the ids of the rules that matched.
#[derive(Serialize)]
pub(crate) struct Finding {
    pub(crate) action: &'static str,
    pub(crate) rules: Vec<u64>,
}

/// What is known of a request so far. It is counted and logged when this is dropped.
pub(crate) struct Report {
    pub(crate) site: Arc<Site>,
    pub(crate) cache: Outcome,
    pub(crate) waf: Option<Box<Finding>>,
    connection: Arc<Connection>,
    admission: Option<Box<Shares>>,
    started: Instant,
    request: Option<(Method, Uri, Version)>,
    /// `Host`, `Referer` and `User-Agent`.
    fields: [Option<HeaderValue>; 3],
    /// None if the client left first.
    status: Option<StatusCode>,
    bytes: u64,
}

impl Report {
    pub(crate) fn tcp(connection: Arc<Connection>, name: Option<&str>) -> Self {
        Self {
            site: connection.site.clone(),
            cache: Outcome::Bypass,
            waf: None,
            connection,
            admission: None,
            started: Instant::now(),
            request: None,
            fields: [name.and_then(|name| name.parse().ok()), None, None],
            status: None,
            bytes: 0,
        }
    }

    pub(crate) fn http<B>(connection: Arc<Connection>, request: &Request<B>) -> Self {
        let mut report = Self::tcp(connection, None);
        if report.connection.edge.log.is_some() {
            let (method, uri) = (request.method().clone(), request.uri().clone());
            report.request = Some((method, uri, request.version()));
            report.fields = [header::HOST, header::REFERER, header::USER_AGENT]
                .map(|name| request.headers().get(name).cloned());
        }
        report
    }

    /// Counts the request against the limits until its response has been sent, if they allow it.
    pub(crate) fn admit(&mut self) -> Result<(), StatusCode> {
        if self.admission.is_none() {
            let (edge, site) = (&self.connection.edge, &self.site);
            // There may be as many as connections, and always as many as one connection carries.
            let limits = [
                edge.sites.load().client_limit,
                site.limit,
                edge.fixed.max_connections as usize,
            ];
            let limits = limits.map(|limit| limit.max(STREAMS as usize));
            let client = self.connection.client.address.ip().into();
            self.admission = Some(edge.requests.take(client, &site.label, 1, limits)?.into());
        }
        Ok(())
    }

    /// Stays with a response until its body has been sent or given up.
    pub(crate) fn follow(mut self, response: Response<Body>) -> Response<Reported> {
        self.status = Some(response.status());
        response.map(|body| Reported {
            body,
            report: self,
            waiting: None,
        })
    }
}

impl Drop for Report {
    fn drop(&mut self) {
        if let Some(status) = self.status {
            self.site.counters.count(status, self.cache, self.bytes);
        }
        if let Some(finding) = &self.waf {
            (self.connection.edge.metrics).firewall(&self.site.label, finding.action);
        }
        let Some(log) = &self.connection.edge.log else {
            return;
        };
        let [host, referer, user_agent] = (self.fields.each_ref())
            .map(|value| Some(String::from_utf8_lossy(value.as_ref()?.as_bytes())));
        let request = self.request.as_ref();
        let authority = request.and_then(|(_, uri, _)| uri.authority());
        log.add(&Line {
            version: 1,
            time: humantime::format_rfc3339_millis(SystemTime::now()).to_string(),
            client: self.connection.client.address.ip(),
            site: &self.site.label,
            host: host.or(authority.map(|it| it.as_str().into())),
            protocol: match request {
                None => "tcp",
                Some((.., Version::HTTP_2)) => "HTTP/2",
                Some((.., Version::HTTP_10)) => "HTTP/1.0",
                Some(_) => "HTTP/1.1",
            },
            method: request.map(|(method, ..)| method.as_str()),
            target: request.and_then(|(_, uri, _)| Some(uri.path_and_query()?.as_str())),
            status: self.status.map(|status| status.as_u16()),
            bytes: request.map(|_| self.bytes),
            cache: request.map(|_| self.cache.name()),
            seconds: self.started.elapsed().as_micros() as f64 / 1e6,
            referer,
            user_agent,
            waf: self.waf.as_deref(),
        });
    }
}

/// A response's body, with its report.
pub(crate) struct Reported {
    body: Body,
    report: Report,
    /// While it is the origin that is slow, and not the client.
    waiting: Option<Wait>,
}

impl hyper::body::Body for Reported {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Piece> {
        let piece = Pin::new(&mut self.body).poll_frame(cx);
        self.waiting = (piece.is_pending()).then(|| self.report.connection.progress.wait());
        if let Poll::Ready(Some(Ok(frame))) = &piece {
            self.report.bytes += frame.data_ref().map_or(0, Bytes::len) as u64;
        }
        piece
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

const INTERVAL: Duration = Duration::from_millis(100);

/// The most bytes that wait to be written.
const BACKLOG: usize = 16 << 20;
