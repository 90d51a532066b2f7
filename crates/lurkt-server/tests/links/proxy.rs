//! A loopback proxy that can be paused or cut.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use lurkt::link::Address;
use tokio::{
    io::{self, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::watch,
    task::{JoinHandle, JoinSet},
};

/// Dropping it cuts its connections, and refuses new ones.
pub(crate) struct Proxy {
    pub(crate) address: Address,
    paused: watch::Sender<bool>,
    received: Arc<AtomicUsize>,
    task: JoinHandle<()>,
}

impl Proxy {
    pub(crate) async fn to(target: &Address) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = Address::Tcp(listener.local_addr().unwrap().to_string());
        let (paused, gate) = watch::channel(false);
        let received = Arc::<AtomicUsize>::default();
        let (target, counter) = (target.to_string(), received.clone());
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((mut near, _)) = listener.accept().await {
                let (target, gate, counter) = (target.clone(), gate.clone(), counter.clone());
                connections.spawn(async move {
                    let mut far = TcpStream::connect(target).await?;
                    near.set_nodelay(true).and(far.set_nodelay(true))?;
                    let (near, far, ignored) = (near.split(), far.split(), AtomicUsize::new(0));
                    tokio::select! {
                        end = copy(near.0, far.1, gate.clone(), &counter) => end,
                        end = copy(far.0, near.1, gate, &ignored) => end,
                    }
                });
            }
        });
        Self {
            address,
            paused,
            received,
            task,
        }
    }

    /// While it is paused it takes bytes and passes none on.
    pub(crate) fn pause(&self, paused: bool) {
        self.received.store(0, SeqCst);
        self.paused.send_replace(paused);
    }

    /// How many bytes Engines have sent since it was last paused or resumed.
    pub(crate) fn received(&self) -> usize {
        self.received.load(SeqCst)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn copy(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    mut paused: watch::Receiver<bool>,
    count: &AtomicUsize,
) -> io::Result<()> {
    let mut held = Vec::with_capacity(16 * 1024);
    loop {
        tokio::select! {
            read = from.read_buf(&mut held) => match read? {
                0 => return Ok(()),
                len => count.fetch_add(len, SeqCst),
            },
            changed = paused.changed() => changed.map(|()| 0).map_err(io::Error::other)?,
        };
        if !*paused.borrow() {
            to.write_all(&held).await?;
            held.clear();
        }
    }
}
