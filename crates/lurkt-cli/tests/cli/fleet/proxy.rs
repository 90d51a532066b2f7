//! A loopback proxy that can go silent, as a network does when it is cut.

use std::net::SocketAddr;

use tokio::{
    io,
    net::{TcpListener, TcpStream},
    runtime::{Builder, Runtime},
    sync::watch,
};

pub(super) struct Proxy {
    pub(super) address: SocketAddr,
    cut: watch::Sender<bool>,
    _runtime: Runtime,
}

impl Proxy {
    pub(super) fn to(target: SocketAddr) -> Self {
        let mut builder = Builder::new_multi_thread();
        let runtime = builder.worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap();
        let (cut, watched) = watch::channel(false);
        runtime.spawn(async move {
            while let Ok((near, _)) = listener.accept().await {
                tokio::spawn(carry(near, target, watched.clone()));
            }
        });
        Self {
            address,
            cut,
            _runtime: runtime,
        }
    }

    /// While it is cut, connections stay open and carry nothing. Mending it closes them.
    pub(super) fn cut(&self, cut: bool) {
        self.cut.send_replace(cut);
    }
}

async fn carry(
    mut near: TcpStream,
    target: SocketAddr,
    mut cut: watch::Receiver<bool>,
) -> io::Result<()> {
    let mut far = TcpStream::connect(target).await?;
    tokio::select! {
        biased;
        _ = cut.wait_for(|cut| *cut) => {}
        end = io::copy_bidirectional(&mut near, &mut far) => return end.map(drop),
    }
    let mended = cut.wait_for(|cut| !cut).await;
    mended.map(drop).map_err(io::Error::other)
}
