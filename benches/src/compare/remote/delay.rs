//! A loopback proxy that delays every byte, as a long link does, and limits no bandwidth.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpStream,
        tcp::{OwnedReadHalf, OwnedWriteHalf},
    },
    runtime::{Builder, Runtime},
    sync::mpsc,
    time::{Instant, sleep_until},
};

/// It stops when this is dropped.
pub(crate) struct Delay {
    pub(crate) address: SocketAddr,
    carried: Arc<[AtomicUsize; 2]>,
    _runtime: Runtime,
}

impl Delay {
    pub(crate) fn start(target: SocketAddr, round_trip: Duration) -> io::Result<Self> {
        let runtime = Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()?;
        let listener = runtime.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))?;
        let address = listener.local_addr()?;
        let carried = Arc::<[AtomicUsize; 2]>::default();
        let counts = carried.clone();
        runtime.spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(join(socket, target, round_trip / 2, counts.clone()));
            }
        });
        Ok(Self {
            address,
            carried,
            _runtime: runtime,
        })
    }

    /// The bytes that it has taken for the target, and from it.
    pub(crate) fn carried(&self) -> [usize; 2] {
        self.carried.each_ref().map(|count| count.load(SeqCst))
    }
}

async fn join(
    near: TcpStream,
    target: SocketAddr,
    delay: Duration,
    counts: Arc<[AtomicUsize; 2]>,
) -> io::Result<((), ())> {
    let far = TcpStream::connect(target).await?;
    near.set_nodelay(true)?;
    far.set_nodelay(true)?;
    let ((from_near, to_near), (from_far, to_far)) = (near.into_split(), far.into_split());
    tokio::try_join!(
        carry(from_near, to_far, delay, &counts[0]),
        carry(from_far, to_near, delay, &counts[1])
    )
}

async fn carry(
    mut from: OwnedReadHalf,
    mut to: OwnedWriteHalf,
    delay: Duration,
    count: &AtomicUsize,
) -> io::Result<()> {
    let (sender, mut in_flight) = mpsc::unbounded_channel();
    let read = async move {
        let mut buffer = vec![0; 64 * 1024];
        while let len @ 1.. = from.read(&mut buffer).await? {
            count.fetch_add(len, SeqCst);
            let chunk = (Instant::now() + delay, buffer[..len].to_vec());
            sender.send(chunk).map_err(io::Error::other)?;
        }
        Ok(())
    };
    let write = async {
        while let Some((due, bytes)) = in_flight.recv().await {
            sleep_until(due).await;
            to.write_all(&bytes).await?;
        }
        Ok(())
    };
    tokio::try_join!(read, write).map(drop)
}
