//! The isolated host's child process.

use std::{
    env, fs,
    io::{self, BufRead, BufReader, Write},
    num::NonZeroUsize,
    os::unix::{fs::MetadataExt, process::CommandExt},
    pin::pin,
    process::{Child, Command, Stdio},
    thread,
    time::Duration,
};

use lurkt::{AcceptError, CallError, Key, KeyKind, Mode, Protection, Service};
use lurkt_proto::Request;
use lurkt_testkit::{Counted, Identity, TestHost};
use rustix::process::{Pid, Signal, geteuid, kill_process};
use rustls::{AlertDescription, HandshakeKind::*, NamedGroup};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::*;

#[test]
fn the_default_host_is_a_confined_child() {
    let identity = identity(Mode::Active);
    let service = Service::load(&identity.cert_path, &identity.key_path).unwrap();
    Way::Acceptor
        .server(&service)
        .connect(&Client::new(Mode::Active));
    let (child, own) = (pid(&service), std::process::id());
    assert_eq!(status(child, "PPid"), Some(own.to_string()));
    let filters = |id| {
        status(id, "Seccomp_filters")
            .unwrap()
            .parse::<u32>()
            .unwrap()
    };
    let threads: Vec<_> = fs::read_dir(format!("/proc/{child}/task"))
        .unwrap()
        .collect();
    assert!(threads.len() > 1);
    for thread in threads {
        let id = thread
            .unwrap()
            .file_name()
            .to_str()
            .unwrap()
            .parse()
            .unwrap();
        assert_eq!(status(id, "Seccomp").unwrap(), "2");
        assert_eq!(status(id, "NoNewPrivs").unwrap(), "1");
        // A container's own filter would be enough for the mode alone.
        assert_eq!(filters(id), filters(own) + 1);
    }
}

/// The kernel gives the `/proc` files of a non-dumpable process to root (proc(5)).
#[test]
fn the_child_of_an_ordinary_user_is_not_dumpable() {
    let parent = Parent::start();
    let owner = |pid| fs::metadata(format!("/proc/{pid}/mem")).unwrap().uid();
    assert_eq!(
        status(parent.service, "Uid"),
        status(parent.process.id(), "Uid")
    );
    assert_eq!(owner(parent.process.id()), ordinary_user());
    assert_ne!(owner(parent.service), ordinary_user());
}

#[test]
fn the_child_ends_when_its_parent_is_killed() {
    let mut parent = Parent::start();
    assert!(is_running(parent.service));
    parent.process.kill().unwrap();
    wait_until(|| !is_running(parent.service));
}

#[test]
fn the_child_ends_with_the_last_user_of_the_service() {
    for way in ways() {
        let base = with_groups(&[NamedGroup::X25519]);
        let service = start(TestHost::Isolated.builder())
            .with_base_provider(&base)
            .unwrap();
        let (child, server) = (pid(&service), way.server(&service));
        drop(service);
        let mut pair = server.connect(&Client::new(Mode::Active));
        // Neither a failed handshake nor an open connection is such a user.
        server.refuse(&Client::on(
            Mode::Active,
            with_groups(&[NamedGroup::secp256r1]),
        ));
        drop(server);
        wait_until(|| status(child, "State").is_none());
        pair.talk();
    }
}

/// The key file is a FIFO, so its reader holds it open until the test has looked.
#[test]
fn only_the_child_opens_the_key_file() {
    for (host, readers) in [(TestHost::InProcess, 1), (TestHost::Isolated, 0)] {
        let identity = identity(Mode::Active);
        let fifo = identity.key_path.with_file_name("fifo.pem");
        rustix::fs::mkfifoat(rustix::fs::CWD, &fifo, 0o600.into()).unwrap();
        let fifo = fifo.canonicalize().unwrap();
        let builder = host.builder().key(Key::files(&identity.cert_path, &fifo));
        let writer = thread::spawn(move || {
            let mut writer = fs::OpenOptions::new().write(true).open(&fifo).unwrap();
            writer
                .write_all(&fs::read(&identity.key_path).unwrap())
                .unwrap();
            wait_until(|| rustix::io::ioctl_fionread(&writer).unwrap() == 0);
            let open = fs::read_dir("/proc/self/fd").unwrap();
            let targets = open.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
            (
                targets.filter(|target| *target == fifo).count() - 1,
                identity,
            )
        });
        builder.start().unwrap();
        assert_eq!(writer.join().unwrap().0, readers, "{host:?}");
    }
}

#[test]
fn a_killed_child_is_replaced() {
    let (service, identity) = start_from_files();
    for way in ways() {
        let (server, client) = (way.server(&service), Client::new(Mode::Active));
        let mut open = server.connect(&client);
        let old = kill(&service);
        // The call waits for the new child, which has none of the old one's PSKs.
        let pair = server.connect(&client);
        assert_eq!(pair.kind(), Full);
        pair.assert_presents(&identity);
        assert_eq!(server.kind(&client), Resumed);
        wait_until(|| pid(&service) != old);
        open.talk();
    }
}

#[test]
fn a_new_child_reads_renewed_files() {
    let (service, files) = start_from_files();
    for way in ways() {
        let (server, client) = (way.server(&service), Client::new(Mode::Active));
        server.connect(&client);
        let renewed = identity(Mode::Active);
        fs::copy(&renewed.cert_path, &files.cert_path).unwrap();
        fs::copy(&renewed.key_path, &files.key_path).unwrap();
        let old = kill(&service);
        wait_until(|| pid(&service) != old);
        server.connect(&client).assert_presents(&renewed);
    }
}

#[test]
fn a_failed_restart_names_the_file_and_is_tried_again() {
    let (service, files) = start_from_files();
    let aside = files.key_path.with_file_name("aside.pem");
    fs::rename(&files.key_path, &aside).unwrap();
    let old = kill(&service);
    let is_down = || {
        service
            .host()
            .call(&Request::Keys { after: "" })
            .unwrap_err()
            != CallError::Timeout
    };
    wait_until(is_down);
    for way in ways() {
        let refused = way.server(&service).refuse(&Client::new(Mode::Active));
        let AcceptError::Service(CallError::Unavailable(text)) = refused.cause() else {
            panic!("{refused:?}");
        };
        assert!(text.contains(files.key_path.to_str().unwrap()), "{text}");
    }
    fs::rename(&aside, &files.key_path).unwrap();
    wait_until(|| {
        pid(&service) != old && service.host().call(&Request::Keys { after: "" }).is_ok()
    });
    for way in ways() {
        let pair = way.server(&service).connect(&Client::new(Mode::Active));
        pair.assert_presents(&files);
    }
}

#[tokio::test]
async fn a_stalled_child_does_not_block_the_runtime() {
    let stalled = start(TestHost::Isolated.builder());
    let (service, calls) = Counted::wrap(&stalled);
    let stopped = Stopped::new(&stalled);
    let server = Way::Acceptor.server(&service);
    let waiting = tokio::spawn(async move { server.attempt(&Client::new(Mode::Active)).await });
    while calls.take() == 0 {
        tokio::task::yield_now().await;
    }
    let other = Way::Acceptor.server(&start(TestHost::Isolated.builder()));
    other.attempt(&Client::new(Mode::Active)).await.unwrap();
    assert!(!waiting.is_finished());
    drop(stopped);
    assert_eq!(waiting.await.unwrap().unwrap().kind(), Full);
}

#[tokio::test(start_paused = true)]
async fn a_call_to_a_stalled_child_times_out() {
    let service = start(TestHost::Isolated.builder());
    let (server, client) = (Way::Acceptor.server(&service), Client::new(Mode::Active));
    let stopped = Stopped::new(&service);
    let refused = server.attempt(&client).await.unwrap_err();
    assert!(matches!(
        refused.server,
        AcceptError::Service(CallError::Timeout)
    ));
    assert_eq!(refused.alert(), Some(AlertDescription::InternalError));
    drop(stopped);
    tokio::time::resume();
    assert_eq!(server.attempt(&client).await.unwrap().kind(), Full);
}

#[tokio::test]
async fn waiting_calls_travel_as_one_batch() {
    let service = start(TestHost::Isolated.builder().workers(NonZeroUsize::MIN));
    let acceptor = service.acceptor(config(&service)).unwrap();
    let mut handshakes = Vec::new();
    for _ in 0..32 {
        let (mut near, far) = pipe(ROOMY);
        near.write_all(&Client::new(Mode::Active).hello())
            .await
            .unwrap();
        handshakes.push((near, Box::pin(acceptor.accept(far))));
    }
    let first = service.host().submit(&Request::Keys { after: "" });
    let mut answered = || {
        let answered = handshakes.iter_mut().map(|(near, accept)| {
            assert!(poll_once(accept.as_mut()).is_pending());
            usize::from(poll_once(pin!(near.read_u8())).is_ready())
        });
        answered.sum::<usize>()
    };
    assert_eq!(answered(), 0);
    first.await.unwrap();
    assert_eq!(answered(), 32);
}

/// The program of a [`Parent`].
#[test]
#[ignore = "other tests run it in a process of its own"]
fn parent_process() {
    let key = Key::generate(KeyKind::P256, ["a.test"]);
    let service = TestHost::Isolated.builder().key(key).start().unwrap();
    assert!(is_running(pid(&service)));
    if env::var_os(Parent::MARKER).is_some() {
        eprintln!("{}", pid(&service));
        io::stdin().read_line(&mut String::new()).unwrap();
    }
}

/// An ordinary user's process that has an isolated Service.
struct Parent {
    process: Child,
    service: u32,
}

impl Parent {
    const MARKER: &str = "LURKT_TEST_PARENT";

    fn start() -> Self {
        let mut process = Command::new("/proc/self/exe")
            .args([
                "isolated::parent_process",
                "--exact",
                "--ignored",
                "--nocapture",
            ])
            .env(Self::MARKER, "1")
            .uid(ordinary_user())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(process.stderr.take().unwrap()).lines();
        let line = lines.next().unwrap().unwrap();
        let Ok(service) = line.parse() else {
            panic!("{line} {:?}", lines.collect::<Vec<_>>());
        };
        Self { process, service }
    }
}

impl Drop for Parent {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// Keeps a Service's child stopped.
struct Stopped(u32);

impl Stopped {
    fn new(service: &Service) -> Self {
        let stopped = Self(pid(service));
        signal(stopped.0, Signal::STOP);
        wait_until(|| status(stopped.0, "State").unwrap().starts_with('T'));
        stopped
    }
}

impl Drop for Stopped {
    fn drop(&mut self) {
        signal(self.0, Signal::CONT);
    }
}

/// A Service whose files stay, for its next child to read.
fn start_from_files() -> (Service, Identity) {
    let identity = identity(Mode::Active);
    let service = TestHost::Isolated.builder().key(identity.key()).start();
    (service.unwrap(), identity)
}

fn pid(service: &Service) -> u32 {
    match service.protection() {
        Protection::Process(pid) => pid,
        other => panic!("the key is protected by {other}"),
    }
}

/// Kills the Service's child, waits until it is gone, and returns its id.
fn kill(service: &Service) -> u32 {
    let child = pid(service);
    signal(child, Signal::KILL);
    wait_until(|| status(child, "State").is_none());
    child
}

fn signal(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid.try_into().unwrap()).unwrap(), signal).unwrap();
}

fn is_running(pid: u32) -> bool {
    status(pid, "State").is_some_and(|state| !state.starts_with(['Z', 'X']))
}

/// A field of a process's or a thread's status, if it exists.
fn status(id: u32, field: &str) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{id}/status")).ok()?;
    let mut fields = status.lines().filter_map(|line| line.split_once(':'));
    Some(fields.find(|(name, _)| *name == field)?.1.trim().to_owned())
}

/// This process's user, or `nobody` in place of root.
fn ordinary_user() -> u32 {
    match geteuid().as_raw() {
        0 => 65534,
        user => user,
    }
}

/// The limit only keeps a broken test from hanging.
#[track_caller]
fn wait_until(condition: impl Fn() -> bool) {
    for _ in 0..6000 {
        if condition() {
            return;
        }
        thread::sleep(Duration::from_millis(5));
    }
    panic!("the condition never came true");
}
