//! The limits of a remote Service and its server, from both sides and under a cap on the heap.

#![cfg(target_os = "linux")]

#[allow(dead_code, reason = "the Engine's tests use the rest")]
#[path = "../../lurkt/tests/faults/meter.rs"]
mod meter;

use std::{fs, path::Path, sync::mpsc, time::Duration};

use lurkt::{
    CallError, KeyKind, Mode, Refusal,
    link::{Address, Connector, Credential, Identity, PrivateHalf, Session},
};
use lurkt_crypto::Backend;
use lurkt_host::{Host as _, InProcess, StateSecret};
use lurkt_proto::{
    Buffer, Reply, Request,
    admin::{Admin, KeySource, Settings},
    frame, limits,
    link::{PublicKey, Role},
    operate::{Operate, Stored, Turn},
};
use lurkt_server::{Host, Meta, Options, Protect, Server};
use lurkt_testkit::Authority;
use tempfile::TempDir;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    net::{TcpStream, UnixStream},
    time::advance,
};

meter::capped!(
    open_links: 48,
    members_of_a_tenant: 16,
    tenants: 32,
    keys_of_a_tenant: 48,
    strangers: 32,
    deadlines_of_links: 8,
    answers_must_be_taken: 8,
    a_closing_link_lingers: 8,
    metrics_connections: 8,
    metrics_requests: 8,
    small_files: 2,
    costs_of_a_passphrase: 8,
);

fn open_links() {
    let (host, _) = serving(&Identity::generate().unwrap());
    let open = |link| turn(&host, Operate::Link { link, input: &[] }).err();
    let most = limits::LINKS as u64;
    assert_eq!((0..most).find_map(open), None);
    assert_eq!(open(most), Some(Refusal::Busy.into()));
    host.call(&Request::Operate(Operate::Unlink(0))).unwrap();
    assert_eq!(open(most), None);
}

fn members_of_a_tenant() {
    // The operator is the first.
    assert_quota(limits::TENANT_MEMBERS - 1, |name, key| Admin::AddMember {
        name,
        key,
        role: Role::Admin,
    });
}

fn tenants() {
    assert_quota(limits::TENANTS - 1, |tenant, key| Admin::AddTenant {
        tenant,
        admin: "admin",
        key,
    });
}

fn keys_of_a_tenant() {
    assert_quota(limits::TENANT_KEYS, |name, _| Admin::AddKey {
        name,
        mode: Mode::Active,
        tls12: false,
        source: KeySource::Generate(KeyKind::P256),
        chain: Vec::new(),
    });
}

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn strangers() {
    let site = Site::start().await;
    let mut waiting = Vec::new();
    for _ in 0..Options::default().max_unauthenticated.get() {
        waiting.push(site.connect().await);
    }
    site.authenticate(waiting.pop().unwrap()).await.unwrap();
    site.authenticate(waiting.remove(0)).await.unwrap();
    for _ in 0..3 {
        waiting.push(site.connect().await);
    }
    assert_eq!(rest(&mut waiting.remove(0)).await, "");
    site.authenticate(waiting.remove(0)).await.unwrap();
    site.stop().await;
}

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn deadlines_of_links() {
    let (site, options) = (Site::start().await, Options::default());
    let (early, mut late) = (site.connect().await, site.connect().await);
    site.authenticate(site.connect().await).await.unwrap();
    advance(options.auth_timeout - MARGIN).await;
    let mut member = site.authenticate(early).await.unwrap();
    advance(2 * MARGIN).await;
    assert_eq!(rest(&mut late).await, "");

    let mut silent = site.authenticate(site.connect().await).await.unwrap();
    member.call(&Request::Status).await.unwrap();
    // Administrators take turns, so after this the server is waiting for both.
    site.authenticate(site.connect().await).await.unwrap();
    advance(options.idle_timeout - MARGIN).await;
    member.call(&Request::Status).await.unwrap();
    advance(2 * MARGIN).await;
    member.call(&Request::Status).await.unwrap();
    let error = silent.call(&Request::Status).await.err();
    assert!(
        matches!(error, Some(CallError::Unavailable(_))),
        "{error:?}"
    );
    site.stop().await;
}

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn answers_must_be_taken() {
    // Together, far more than a socket holds.
    const PAGES: usize = 64;
    const PADDING: usize = 50_000;
    let site = Site::start().await;
    let mut other = site.authenticate(site.connect().await).await.unwrap();
    let identity = Authority::shared().issue(KeyKind::P256, &["localhost"]);
    let add = Request::Admin(Admin::AddKey {
        name: "site",
        mode: Mode::Active,
        tls12: false,
        source: KeySource::Pkcs8(&identity.pkcs8),
        chain: vec![identity.chain[0].to_vec(), vec![0; PADDING]],
    });
    other.call(&add).await.unwrap();
    let (mut request, mut links) = (Buffer::default(), Vec::new());
    frame::write(&mut request, 1, &Request::Keys { after: "" });
    for _ in 0..2 {
        let mut link = site.connector.over(site.connect().await).await.unwrap();
        link.write_all(&request.repeat(PAGES)).await.unwrap();
        link.flush().await.unwrap();
        link.read_u8().await.unwrap();
        links.push(link);
    }
    // Administrators take turns, so after this the server is waiting to write to both.
    for _ in 0..PAGES {
        other.call(&Request::Status).await.unwrap();
    }
    let waits = [
        (Duration::from_secs(10) - MARGIN, true),
        (2 * MARGIN, false),
    ];
    for (link, (wait, whole)) in links.into_iter().zip(waits) {
        advance(wait).await;
        other.call(&Request::Status).await.unwrap();
        let len = (PAGES * PADDING) as u64;
        let read = tokio::io::copy(&mut link.take(len), &mut tokio::io::sink()).await;
        assert_eq!(read.ok() == Some(len), whole);
    }
    site.stop().await;
}

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn a_closing_link_lingers() {
    let site = Site::start().await;
    let mut socket = site.connect().await;
    socket.write_all(b"this is not TLS").await.unwrap();
    rest(&mut socket).await;
    for (wait, open) in [(Duration::from_secs(1) - MARGIN, true), (2 * MARGIN, false)] {
        advance(wait).await;
        // Once it has served another link, the server has seen the time.
        site.authenticate(site.connect().await).await.unwrap();
        assert_eq!(socket.write_all(b"more").await.is_ok(), open);
    }
    site.stop().await;
}

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn metrics_connections() {
    let site = Site::start().await;
    let mut open = Vec::new();
    for _ in 0..32 {
        open.push(site.metrics().await);
    }
    assert!(is_healthy(open.pop().unwrap(), 0).await);
    assert!(is_healthy(open.remove(0), 0).await);
    for _ in 0..3 {
        open.push(site.metrics().await);
    }
    assert_eq!(rest(&mut open.remove(0)).await, "");
    assert!(is_healthy(open.remove(0), 0).await);
    site.stop().await;
}

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn metrics_requests() {
    let site = Site::start().await;
    let (early, mut late) = (site.metrics().await, site.metrics().await);
    assert!(is_healthy(site.metrics().await, 16 * 1024 - 64).await);
    // hyper compares after each read, so it may take up to a read more.
    assert!(!is_healthy(site.metrics().await, 2 * 16 * 1024).await);
    advance(Duration::from_secs(5) - MARGIN).await;
    assert!(is_healthy(early, 0).await);
    advance(2 * MARGIN).await;
    assert_eq!(rest(&mut late).await, "");
    site.stop().await;
}

fn small_files() {
    let (folder, identity) = (TempDir::new().unwrap(), Identity::generate().unwrap());
    let (state, credential) = (
        folder.path().join("state"),
        folder.path().join("credential"),
    );
    let key = init(&state, identity.public());
    let addresses = ["127.0.0.1:1".parse().unwrap()];
    fs::write(
        &credential,
        Credential::text(&addresses, key, PrivateHalf::Inline(&identity)).unwrap(),
    )
    .unwrap();
    let pad = |path: &Path, len| {
        let mut text = fs::read(path).unwrap();
        text.resize(len, b' ');
        fs::write(path, text).unwrap();
    };
    for over in [0, 1] {
        pad(&credential, 64 * 1024 + over);
        assert_eq!(Credential::load(&credential).is_ok(), over == 0);
        pad(&state.join("state.toml"), 64 * 1024 + over);
        assert_eq!(Meta::read(&state).is_ok(), over == 0);
    }
}

/// With other costs the passphrase gives another key, so even costs within the limits fail.
#[tokio::main(flavor = "current_thread")]
async fn costs_of_a_passphrase() {
    let folder = TempDir::new().unwrap();
    let state = folder.path().join("state");
    init(&state, PublicKey([1; 32]));
    let meta = fs::read_to_string(state.join("state.toml")).unwrap();
    let meta = meta.replace("\"nothing\"", "\"passphrase\"");
    for (memory, passes, lanes, allowed) in [
        (8, 64, 1, true),
        (8, 65, 1, false),
        (1024, 1, 64, true),
        (1024, 1, 65, false),
        (2 * 1024 * 1024 + 1, 1, 1, false),
    ] {
        let salt = "0".repeat(32);
        let costs = format!(
            "[argon2id]\nsalt = '{salt}'\nmemory_kib = {memory}\npasses = {passes}\nlanes = {lanes}\n"
        );
        fs::write(state.join("state.toml"), format!("{meta}{costs}")).unwrap();
        let protect = Protect::Passphrase(b"secret".to_vec().into());
        let Err(error) = Server::start(
            &state,
            Options {
                protect,
                ..options()
            },
        )
        .await
        else {
            panic!("the state opened");
        };
        assert_eq!(
            error.to_string().contains("out of range"),
            !allowed,
            "{error}"
        );
    }
}

/// Asserts that an operator can make `most` additions and no more. Each has a new name and key.
#[tokio::main(flavor = "current_thread")]
async fn assert_quota(most: usize, addition: fn(&str, PublicKey) -> Admin<'_>) {
    let operator = Identity::generate().unwrap();
    let (host, service) = serving(&operator);
    let (near, mut far) = tokio::io::duplex(limits::LINK_INPUT);
    // The records are stored nowhere.
    tokio::spawn(async move {
        let (mut input, mut more) = (vec![0; limits::LINK_INPUT], false);
        loop {
            let len = if more {
                0
            } else {
                far.read(&mut input).await.unwrap()
            };
            let mut next = turn(
                &host,
                Operate::Link {
                    link: 0,
                    input: &input[..len],
                },
            )
            .unwrap();
            if next.store.is_some() {
                far.write_all(&next.output).await.unwrap();
                next = turn(&host, Operate::Stored(Stored::Durably)).unwrap();
            }
            far.write_all(&next.output).await.unwrap();
            more = next.more;
        }
    });
    let mut session = Session::over(Connector::new(service, &operator).over(near).await.unwrap());
    for number in 0..=most {
        let mut key = PublicKey([1; 32]);
        key.0[..size_of::<usize>()].copy_from_slice(&number.to_le_bytes());
        let outcome = session
            .call(&Request::Admin(addition(&number.to_string(), key)))
            .await;
        assert_eq!(
            outcome.err(),
            (number == most).then(|| Refusal::Quota.into())
        );
    }
}

/// A Service with a new state, and its public key.
fn serving(operator: &Identity) -> (InProcess, PublicKey) {
    let _uncapped = meter::Uncapped::new();
    let secret = StateSecret([7; 32].into());
    let host = InProcess::operated(Backend::aws_lc_rs(), options().settings, secret).unwrap();
    let operate = |request| host.call(&Request::Operate(request)).unwrap();
    let Reply::Created(created) = operate(Operate::Init(operator.public())) else {
        panic!("no state was made");
    };
    operate(Operate::Unseal(&created.root));
    operate(Operate::Load(vec![created.record.bytes]));
    operate(Operate::Serve { protection: "" });
    (host, created.service)
}

fn turn(host: &InProcess, request: Operate<'_>) -> Result<Turn, CallError> {
    match host.call(&Request::Operate(request))? {
        Reply::Turn(turn) => Ok(turn),
        _ => Err(CallError::BadReply),
    }
}

fn init(state: &Path, operator: PublicKey) -> PublicKey {
    let _uncapped = meter::Uncapped::new();
    lurkt_server::init(state, &Protect::Nothing, operator).unwrap()
}

fn options() -> Options {
    let settings = Settings {
        ticket_capacity: 0,
        ..Settings::default()
    };
    Options {
        host: Host::InProcess,
        settings,
        ..Options::default()
    }
}

/// A server whose paused clock moves only when the test moves it.
struct Site {
    server: Server,
    connector: Connector,
    folder: TempDir,
    clock: mpsc::Sender<()>,
}

impl Site {
    async fn start() -> Self {
        let _uncapped = meter::Uncapped::new();
        // tokio does not move a paused clock by itself while a blocking task runs.
        let (clock, held) = mpsc::channel();
        tokio::task::spawn_blocking(move || held.recv_timeout(Duration::from_secs(60)));
        let (folder, operator) = (TempDir::new().unwrap(), Identity::generate().unwrap());
        let state = folder.path().join("state");
        let key = init(&state, operator.public());
        let options = Options {
            listen: vec![Address::Unix(folder.path().join("link"))],
            metrics: Some("127.0.0.1:0".parse().unwrap()),
            ..options()
        };
        Self {
            server: Server::start(&state, options).await.unwrap(),
            connector: Connector::new(key, &operator),
            folder,
            clock,
        }
    }

    async fn connect(&self) -> UnixStream {
        UnixStream::connect(self.folder.path().join("link"))
            .await
            .unwrap()
    }

    async fn authenticate(&self, socket: UnixStream) -> Result<Session, CallError> {
        let mut session = Session::over(self.connector.over(socket).await.unwrap());
        session.call(&Request::Status).await.map(|_| session)
    }

    async fn metrics(&self) -> TcpStream {
        TcpStream::connect(self.server.metrics_address().unwrap())
            .await
            .unwrap()
    }

    async fn stop(self) {
        self.clock
            .send(())
            .expect("the test hung until the clock was let go");
        self.server.shutdown().await;
    }
}

async fn is_healthy(mut stream: TcpStream, padding: usize) -> bool {
    let request = format!("GET /health HTTP/1.1\r\nx: {}\r\n\r\n", "x".repeat(padding));
    stream.write_all(request.as_bytes()).await.is_ok()
        && rest(&mut stream).await.starts_with("HTTP/1.1 200")
}

/// What comes until the server closes or resets the connection.
async fn rest(stream: &mut (impl AsyncRead + Unpin)) -> String {
    let mut bytes = Vec::new();
    let _ = stream.read_to_end(&mut bytes).await;
    String::from_utf8_lossy(&bytes).into_owned()
}

const MARGIN: Duration = Duration::from_millis(5);
