//! The child: loads the keys, confines itself, and serves lanes until the parent is gone.

use std::{
    io::{self, Read, Write},
    os::{fd::OwnedFd, unix::net::UnixStream},
    panic,
    sync::Arc,
    thread,
};

use lurkt_crypto::Backend;
use lurkt_proto::{Buffer, frame, limits};

use super::{Setup, Started, entry, lane, sandbox, tokens::Parent};
use crate::{Error, Host, InProcess, tokens::signer};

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
    while let Some(lane) = lane::receive(&control)? {
        // Each lane's thread holds the Service. A lane that is not served is closed, which fails its call.
        if let Some(lane) = lane.filter(|_| Arc::strong_count(&service) <= MAX_LANES) {
            let service = service.clone();
            let _ = thread::Builder::new().spawn(move || serve(&service, lane));
        }
    }
    Ok(())
}

fn start(setup: &mut UnixStream) -> Result<InProcess, Error> {
    sandbox::hide()?;
    // Otherwise `top` shows it as "exe".
    rustix::thread::set_name(c"lurkt-service").map_err(io::Error::from)?;
    let parent = Parent::accept(&*setup)?;
    let mut bytes = zeroize::Zeroizing::new(Vec::new());
    setup.read_to_end(&mut bytes)?;
    let Setup {
        settings,
        keys,
        secret,
    } = frame::decode(&bytes).map_err(io::Error::other)?;
    let mut crypto = Backend::aws_lc_rs();
    if let Some(parent) = parent {
        crypto = signer::attach(crypto, Arc::new(parent));
    }
    // The library sets up its generator on first use, for which it opens files.
    crypto.random(&mut [0; 16]).map_err(io::Error::other)?;
    let service = match secret {
        Some(secret) => InProcess::operated(crypto, settings, secret)?,
        None => InProcess::start(crypto, settings, &keys)?,
    };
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
        lane::write(&socket, &output)?;
        output.clear();
    }
}

/// A lane is a thread. An Engine needs one for each worker and each thread in a blocking call.
const MAX_LANES: usize = 1024;
