//! The child: loads the keys, confines itself, and serves lanes until the parent is gone.

use std::{
    io::{self, Read, Write},
    os::{fd::OwnedFd, unix::net::UnixStream},
    panic,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
};

use lurkt_crypto::Backend;
use lurkt_proto::{Buffer, frame, limits};

use super::{Setup, Started, entry, lane, sandbox};
use crate::{Error, Host, InProcess};

pub(super) fn run(mut setup: UnixStream, control: OwnedFd) -> io::Result<()> {
    // A thread that has panicked may have left the Service half changed.
    panic::set_hook(Box::new(|_| entry::exit(true)));
    let service = start(&mut setup);
    let started: Started = service
        .as_ref()
        .map(|service| service.keys().to_vec())
        .map_err(Error::clone);
    let mut report = Buffer::default();
    frame::encode(&mut report, &started);
    setup.write_all(&report)?;
    drop(setup);

    let service = Arc::new(service.map_err(io::Error::other)?);
    static LANES: AtomicUsize = AtomicUsize::new(0);
    while let Some(lane) = lane::receive(&control)? {
        // A lane that is not served is closed, which fails its call.
        let Some(lane) = lane.filter(|_| LANES.load(Ordering::Relaxed) < MAX_LANES) else {
            continue;
        };
        let service = service.clone();
        let _ = thread::Builder::new().spawn(move || {
            LANES.fetch_add(1, Ordering::Relaxed);
            let _ = serve(&service, lane);
            LANES.fetch_sub(1, Ordering::Relaxed);
        });
    }
    Ok(())
}

fn start(setup: &mut UnixStream) -> Result<InProcess, Error> {
    sandbox::hide()?;
    let mut bytes = Vec::new();
    setup.read_to_end(&mut bytes)?;
    let Setup { settings, keys } = frame::decode(&bytes).map_err(io::Error::other)?;
    let crypto = Backend::aws_lc_rs();
    // The library sets up its generator on first use, for which it opens files.
    crypto.random(&mut [0; 16]).map_err(io::Error::other)?;
    let service = InProcess::start(crypto, settings, &keys)?;
    sandbox::confine()?;
    Ok(service)
}

fn serve(service: &InProcess, mut socket: UnixStream) -> io::Result<()> {
    let (mut input, mut output) = (Buffer::default(), Buffer::default());
    let mut reader = lane::Reader::new(limits::BATCH_BYTES);
    loop {
        reader.read(&mut socket, &mut input)?;
        service
            .exchange(&input, &mut output)
            .map_err(io::Error::other)?;
        input.clear();
        lane::write(&mut socket, &output)?;
        output.clear();
    }
}

/// A lane is a thread. An Engine needs one for each worker and each thread in a blocking call.
const MAX_LANES: usize = 1024;
