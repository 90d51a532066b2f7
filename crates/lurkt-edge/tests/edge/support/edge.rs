//! The edge as a child process, and the folder and Service that it runs with.

use std::{
    fs::{self, File},
    net::SocketAddr,
    path::PathBuf,
    process::{ExitStatus, Stdio},
};

use lurkt_testkit::RemoteService;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    process::{Child, Command},
};

use super::{Client, Protocol, Reply, Tls, eventually, read_all, read_head, text, until};

/// The name for which every [`Rig`] has a key.
pub(crate) const SITE: &str = "site.test";

/// A Service whose key `site` is for [`SITE`], and a folder with the credential `engine.toml` of
/// its Engine `edge`.
pub(crate) struct Rig {
    pub(crate) service: RemoteService,
    folder: TempDir,
}

impl Rig {
    pub(crate) async fn new() -> Self {
        let rig = Self {
            service: RemoteService::start().await,
            folder: TempDir::new().unwrap(),
        };
        let tenant = &rig.service.operator;
        tenant.add_key("site", &[SITE]).await;
        tenant.add_engine("edge", &rig.path("engine.toml")).await;
        rig
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    /// `lurkt-edge` in the folder, with the words of `line` and no others.
    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_lurkt-edge"));
        command.args(line.split_whitespace()).stdin(Stdio::null());
        command.current_dir(&self.folder).env_remove("LURKT_LOG");
        command.kill_on_drop(true);
        command
    }

    /// An edge with the credential, two free ports and `flags`.
    pub(crate) async fn start(&self, flags: &str) -> Edge {
        let usual = "--service engine.toml --listen 127.0.0.1:0 --admin 127.0.0.1:0";
        Edge::start(self.command(&format!("{usual} {flags}"))).await
    }

    /// An edge whose every name has this origin.
    pub(crate) async fn front(&self, origin: &str) -> Edge {
        self.start(&format!("--origin {origin}")).await
    }

    /// An edge with this text as `edge.toml`.
    pub(crate) async fn configured(&self, config: &str) -> Edge {
        self.write("edge.toml", config);
        self.start("--config edge.toml").await
    }

    /// What `--check` says against this text as `checked.toml`, if anything.
    pub(crate) async fn check(&self, config: impl AsRef<[u8]>) -> Result<(), String> {
        self.write("checked.toml", config);
        let line = "--check --config checked.toml --service engine.toml --listen 127.0.0.1:0";
        let output = eventually(self.command(line).output()).await.unwrap();
        let message = String::from_utf8_lossy(&output.stderr).into_owned();
        output.status.success().then_some(()).ok_or(message)
    }
}

/// The process is killed when this is dropped.
pub(crate) struct Edge {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Edge {
    /// Returns once the edge has printed its banner.
    pub(crate) async fn start(mut command: Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let append = |file| File::options().append(true).open(file).unwrap();
        command.stdout(append(&stdout)).stderr(append(&stderr));
        let mut edge = Self {
            child: command.spawn().unwrap(),
            stdout,
            stderr,
        };
        until(async || {
            assert_eq!(edge.child.try_wait().unwrap(), None, "it did not start");
            edge.log().contains("\nSites: ")
        })
        .await;
        edge
    }

    /// All that it has written to stderr.
    pub(crate) fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into_owned()
    }

    /// The access log, once it has at least `count` lines.
    pub(crate) async fn accesses(&self, count: usize) -> Vec<Value> {
        let read = || fs::read_to_string(&self.stdout).unwrap();
        until(async || read().matches('\n').count() >= count).await;
        let log = read();
        let lines = log.split_inclusive('\n').filter(|it| it.ends_with('\n'));
        lines.map(|it| serde_json::from_str(it).unwrap()).collect()
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.printed("Listening: ")
    }

    pub(crate) fn admin_address(&self) -> SocketAddr {
        self.printed("Admin: http://")
    }

    /// A connection for [`SITE`].
    pub(crate) async fn client(&self, protocol: Protocol) -> Client {
        self.connect(protocol, SITE).await.unwrap()
    }

    pub(crate) async fn connect(&self, protocol: Protocol, name: &str) -> std::io::Result<Client> {
        Client::connect(self.address(), protocol, name).await
    }

    /// An HTTP/2 connection from `127.0.0.HOST`.
    pub(crate) async fn connect_from(&self, host: u8, name: &str) -> std::io::Result<Client> {
        let tls = Protocol::Http2.tls_from([127, 0, 0, host], self.address(), name);
        Ok(Client::over(tls.await?, Protocol::Http2, name).await)
    }

    /// One request on a new HTTP/1.1 connection.
    pub(crate) async fn get(&self, name: &str, path: &str) -> Reply {
        let client = self.connect(Protocol::Http1, name).await;
        client.unwrap().get(path).await
    }

    /// Sends these bytes on a new HTTP/1.1 connection for [`SITE`].
    pub(crate) async fn open(&self, bytes: impl AsRef<[u8]>) -> Tls {
        let mut tls = Protocol::Http1.tls(self.address(), SITE).await.unwrap();
        // The edge may hang up before it has read all.
        let _ = tls.write_all(bytes.as_ref()).await;
        tls
    }

    /// All that it answers to these bytes, until it closes the connection.
    pub(crate) async fn raw(&self, bytes: impl AsRef<[u8]>) -> String {
        read_all(self.open(bytes).await).await
    }

    /// A WebSocket that has had the first message of [`websocket`](super::websocket).
    pub(crate) async fn websocket(&self) -> Tls {
        let head = "GET /ws HTTP/1.1\r\nHost: site.test\r\nConnection: keep-alive, Upgrade\r\n\
            Upgrade: WebSocket\r\nSec-WebSocket-Version: 13\r\n\
            Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\r\n";
        let mut tls = self.open(head).await;
        let head = eventually(read_head(&mut tls)).await;
        assert!(head.starts_with("HTTP/1.1 101"), "{head}");
        // RFC 6455, 1.3.
        assert!(head.contains("s3pPLMBiTxaQ9kYGzzhZRbK+xOo="), "{head}");
        let first = eventually(tls.read_u32()).await.unwrap();
        assert_eq!(&first.to_be_bytes(), b"\x81\x02hi");
        tls
    }

    /// A request to the admin port, such as `admin("PURGE", "/site.test/a")`.
    pub(crate) async fn admin(&self, method: &str, path: &str) -> Reply {
        let tcp = TcpStream::connect(self.admin_address()).await.unwrap();
        let mut client = Client::over(tcp, Protocol::Http1, "localhost").await;
        client.fetch(method, path, &[]).await
    }

    /// The sum of the series of `lurkt_edge_NAME` that have all of `labels`, such as `site="a"`.
    pub(crate) async fn metric(&self, name: &str, labels: &[&str]) -> u64 {
        let (metrics, name) = (
            self.admin("GET", "/metrics").await,
            format!("lurkt_edge_{name}"),
        );
        let series = text(&metrics).lines().filter(|line| {
            line.split(['{', ' ']).next() == Some(&name)
                && labels.iter().all(|it| line.contains(it))
        });
        let value = |line: &str| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap();
        series.map(value).sum()
    }

    /// Has it read its config file again, and gives the complaint if it keeps the old one.
    pub(crate) async fn reload(&self) -> Result<(), String> {
        let before = self.log().len();
        self.signal(Signal::HUP);
        let (mut new, bad) = (String::new(), "keeping the old configuration");
        until(async || {
            new = self.log().split_off(before);
            new.ends_with('\n') && (new.contains("reloaded") || new.contains(bad))
        })
        .await;
        (!new.contains(bad)).then_some(()).ok_or(new)
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.pid().cast_signed()).unwrap(), signal).unwrap();
    }

    pub(crate) async fn wait(&mut self) -> ExitStatus {
        eventually(self.child.wait()).await.unwrap()
    }

    /// The most bytes that it has had in memory.
    pub(crate) fn peak_memory(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let mut words = status.split_whitespace().skip_while(|it| *it != "VmHWM:");
        words.nth(1).unwrap().parse::<u64>().unwrap() << 10
    }

    pub(crate) fn pid(&self) -> u32 {
        self.child.id().unwrap()
    }

    fn printed(&self, label: &str) -> SocketAddr {
        let log = self.log();
        let rest = log.lines().find_map(|line| line.strip_prefix(label));
        rest.unwrap().parse().unwrap()
    }
}

impl Drop for Edge {
    fn drop(&mut self) {
        match std::thread::panicking() {
            true => eprintln!("The edge's log:\n{}", self.log()),
            false => assert!(!self.log().contains("panicked"), "{}", self.log()),
        }
    }
}
