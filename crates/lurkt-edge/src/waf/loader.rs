//! The firewall's processes. A loader holds one rule set, and forks an inspector for each socket
//! that the edge sends it.
//!
//! ModSecurity cannot be interrupted, so only a process can be held to a time. Its C++ also stays
//! out of the one that has the traffic keys.

use std::{
    env,
    fs::File,
    io::{self, BufReader, IoSliceMut},
    mem::MaybeUninit,
    os::{fd::AsFd, unix::net::UnixStream},
    process::ExitCode,
    time::Duration,
};

use rustix::{
    net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg},
    process::{Resource, WaitOptions, getrlimit, setrlimit, wait},
};
use tracing::level_filters::LevelFilter;

use super::{
    engine::Engine,
    message::{self, Loaded, Setup, Subject},
    system,
};

/// The name under which the edge starts itself as a loader.
pub(super) const NAME: &str = "lurkt-edge (firewall)";

/// Runs a loader, if that is what this process is.
pub(crate) fn run_if_loader() -> Option<ExitCode> {
    (env::args_os().next()? == NAME).then(|| match load() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!(%error, "a process of the firewall failed");
            ExitCode::FAILURE
        }
    })
}

fn load() -> io::Result<()> {
    system::ignore_signals();
    // A core dump would put a request on the disk.
    limit(Resource::Core, 0)?;
    let mut edge = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;

    let setup: Setup = message::receive(&mut edge)?;
    crate::start_log(match setup.debug {
        true => LevelFilter::DEBUG,
        false => LevelFilter::ERROR,
    });
    let engine = Engine::load(&setup.files);
    let loaded: Loaded = engine.as_ref().map(drop).map_err(|it| format!("{it:#}"));
    message::send(&mut edge, &loaded)?;
    let Ok(engine) = engine else { return Ok(()) };

    while let Some(socket) = next_socket(&edge)? {
        match system::fork() {
            Ok(true) => {
                drop(edge);
                return inspect(&engine, &socket);
            }
            Ok(false) => {}
            Err(error) => tracing::error!(%error, "cannot start an inspector"),
        }
    }
    // This returns once all inspectors have ended, so none becomes an orphan.
    let _ = wait(WaitOptions::empty());
    Ok(())
}

/// There is none once the edge has hung up.
fn next_socket(edge: &UnixStream) -> io::Result<Option<UnixStream>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let (mut control, mut byte) = (RecvAncillaryBuffer::new(&mut space), [0]);
    let data = &mut [IoSliceMut::new(&mut byte)];
    recvmsg(edge, data, &mut control, RecvFlags::CMSG_CLOEXEC)?;
    Ok(control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut sockets) => sockets.next().map(Into::into),
        _ => None,
    }))
}

/// Answers requests until the edge hangs up.
fn inspect(engine: &Engine, mut edge: &UnixStream) -> io::Result<()> {
    let mut requests = BufReader::new(edge);
    while let Ok(subject) = message::receive::<Subject>(&mut requests) {
        let body = message::frame(&mut requests)?;
        limit(Resource::Data, (1 << 30) + 100 * body.len() as u64)?;
        system::end_after(subject.time, subject.patience())?;
        let verdict = engine.inspect(subject, &body);
        system::end_after(Duration::ZERO, Duration::ZERO)?;
        if message::send(&mut edge, &verdict).is_err() {
            break;
        }
    }
    Ok(())
}

fn limit(resource: Resource, most: u64) -> io::Result<()> {
    let mut limits = getrlimit(resource);
    limits.current = Some(most.min(limits.maximum.unwrap_or(most)));
    Ok(setrlimit(resource, limits)?)
}
