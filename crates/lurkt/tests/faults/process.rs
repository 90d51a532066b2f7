//! The isolated host when its child is killed or stalls, or its parent lacks something.

use std::{
    fs::File,
    num::NonZeroUsize,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use lurkt::{AcceptError, CallError, Mode, Protection, Service};
use lurkt_host::queue::TIMEOUT;
use lurkt_proto::Request;
use lurkt_testkit::{Identity, TestHost};
use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process, setrlimit};
use tokio::{runtime, time::timeout};

use crate::{
    meter::{Held, capped, eventually},
    support::*,
};

capped!(descriptors_may_run_out: 8, the_service_may_be_killed_under_load: 16);

fn descriptors_may_run_out() {
    let files = identity(Mode::Active);
    warm_up(&files);
    let before = Held::now();
    let service = isolated(&files);
    let servers = [Way::Acceptor, Way::Plain].map(|way| way.server(&service));
    let client = || Client::new(Mode::Active);
    let why_not = |server: &Server| match server.refuse(&client()).cause() {
        AcceptError::Service(CallError::Unavailable(text)) => text.clone(),
        other => panic!("{other}"),
    };
    let current = Some(64);
    setrlimit(
        Resource::Nofile,
        Rlimit {
            current,
            ..getrlimit(Resource::Nofile)
        },
    )
    .unwrap();

    // The first lane cannot be opened.
    let taken = take_descriptors();
    for server in &servers {
        let text = why_not(server);
        assert!(
            text.contains("cannot open a socket") && text.contains("os error 24"),
            "{text}"
        );
    }
    drop(taken);
    servers
        .iter()
        .for_each(|server| drop(server.connect(&client())));

    // A lane that is open serves every worker.
    let mut taken = take_descriptors();
    for server in servers.iter().cycle().take(4 * WORKERS.get()) {
        server.connect(&client());
    }

    // The child cannot be replaced.
    let old = pid(&service);
    kill_process(old, Signal::KILL).unwrap();
    assert!(eventually(|| has_ended(old)));
    for server in &servers {
        assert!(eventually(|| {
            let text = why_not(server);
            taken.extend(take_descriptors());
            text.contains("cannot start the Service") && text.contains("os error 24")
        }));
    }
    drop(taken);
    for server in &servers {
        assert!(eventually(|| block_on(server.attempt(&client())).is_ok()));
    }
    assert_ne!(pid(&service), old);

    drop((servers, service));
    block_on(tokio::task::yield_now());
    before.assert_regained(4096);
}

fn the_service_may_be_killed_under_load() {
    let files = identity(Mode::Active);
    warm_up(&files);
    let before = Held::now();
    let service = isolated(&files);
    let runtime = runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build()
        .unwrap();
    let (stop, served) = (
        Arc::new(AtomicBool::new(false)),
        Arc::new(AtomicUsize::new(0)),
    );
    let load = |way: Way| {
        let (server, stop, served) = (way.server(&service), stop.clone(), served.clone());
        runtime.spawn(async move {
            let (client, mut failures) = (Client::new(Mode::Active), 0);
            while !stop.load(SeqCst) {
                match server.attempt(&client).await {
                    Ok(_) => _ = served.fetch_add(1, SeqCst),
                    Err(refused) => {
                        let lost = matches!(
                            refused.server,
                            AcceptError::Service(CallError::Unavailable(_))
                        );
                        assert!(lost || way == Way::Plain, "{refused:?}");
                        failures += 1;
                    }
                }
                tokio::task::yield_now().await;
            }
            failures
        })
    };
    let tasks: Vec<_> = [Way::Acceptor; 15]
        .into_iter()
        .chain([Way::Plain])
        .map(load)
        .collect();
    let serve_more = || {
        let enough = served.load(SeqCst) + 100;
        assert!(eventually(|| served.load(SeqCst) >= enough));
    };
    for _ in 0..KILLS {
        serve_more();
        let old = pid(&service);
        kill_process(old, Signal::KILL).unwrap();
        assert!(eventually(|| has_ended(old) && pid(&service) != old));
    }
    serve_more();
    stop.store(true, SeqCst);
    for task in tasks {
        // A call may be written to each lane that the dying child has not closed yet.
        assert!(runtime.block_on(task).unwrap() <= KILLS * (WORKERS.get() + 1));
    }

    let last = pid(&service);
    drop((service, runtime));
    assert!(eventually(|| has_ended(last)));
    before.assert_regained(16 * 1024);
}

#[tokio::test(start_paused = true)]
async fn a_call_waits_four_seconds() {
    let service = isolated(&identity(Mode::Active));
    let child = pid(&service);
    kill_process(child, Signal::STOP).unwrap();
    let state = || std::fs::read_to_string(format!("/proc/{}/status", child.as_raw_pid())).unwrap();
    assert!(eventually(|| state().contains("(stopped)")));
    let (mut call, margin) = (
        service.host().submit(&Request::Keys { after: "" }),
        Duration::from_millis(5),
    );
    let early = timeout(TIMEOUT - margin, &mut call).await;
    let late = timeout(2 * margin, &mut call).await;
    kill_process(child, Signal::CONT).unwrap();
    assert!(early.is_err());
    assert_eq!(late.unwrap().err(), Some(CallError::Timeout));
}

#[test]
fn a_runtime_without_io_is_named() {
    let service = isolated(&identity(Mode::Active));
    let (server, client) = (Way::Acceptor.server(&service), Client::new(Mode::Active));
    let runtime = runtime::Builder::new_current_thread()
        .enable_time()
        .build()
        .unwrap();
    for _ in 0..=WORKERS.get() {
        let refused = runtime.block_on(server.attempt(&client)).unwrap_err();
        assert!(
            refused.server.to_string().contains("`enable_io`"),
            "{refused:?}"
        );
    }
    server.connect(&client);
}

fn isolated(files: &Identity) -> Service {
    let builder = TestHost::Isolated.builder().workers(WORKERS);
    builder.key(files.key()).start().unwrap()
}

/// Sets up what a process keeps after its first handshake.
fn warm_up(files: &Identity) {
    let service = TestHost::InProcess
        .builder()
        .ticket_capacity(8)
        .key(files.key())
        .start();
    Way::Acceptor
        .server(&service.unwrap())
        .connect(&Client::new(Mode::Active));
}

fn pid(service: &Service) -> Pid {
    match service.protection() {
        Protection::Process(pid) => Pid::from_raw(pid.try_into().unwrap()).unwrap(),
        other => panic!("the key is protected by {other}"),
    }
}

/// Whether it is gone, and not even a zombie. Asking takes no descriptor.
fn has_ended(pid: Pid) -> bool {
    !Path::new(&format!("/proc/{}", pid.as_raw_pid())).exists()
}

fn take_descriptors() -> Vec<File> {
    std::iter::from_fn(|| File::open("/dev/null").ok()).collect()
}

const WORKERS: NonZeroUsize = NonZeroUsize::new(4).unwrap();
const KILLS: usize = 4;
