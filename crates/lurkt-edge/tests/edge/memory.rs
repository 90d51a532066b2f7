//! The edge's memory does not grow with a body. `LURKT_EDGE_BODY`, such as `10GB`, sets its size.

use std::{
    env,
    fs::File,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};

use bytes::Bytes;
use bytesize::ByteSize;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::sync::watch;

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs nginx"]
async fn a_large_body_goes_up_and_down() {
    let application = Origin::start(async |request| {
        response(
            200,
            &[],
            whole(length(request.into_body()).await.to_string()),
        )
    });
    let (rig, application) = (Rig::new().await, application.await);
    let nginx = Nginx::proxy(&application, "expires 1h;").await;
    File::create(nginx.path("large"))
        .unwrap()
        .set_len(size())
        .unwrap();
    let edge = rig.front(&nginx.url()).await;
    for protocol in Protocol::ALL {
        let mut client = edge.client(protocol).await;
        let download = client.send(request("GET", "/large", &[], whole(""))).await;
        assert_eq!(length(download.unwrap().into_body()).await, size());
        let upload = client.send_slowly(request("POST", "/", &[], large(Arc::default())));
        let counted = upload.await.unwrap().into_body().collect().await.unwrap();
        assert_eq!(counted.to_bytes(), size().to_string());
    }
    assert_bounded(&edge);
}

/// The response could be cached and has no length, so the edge cannot know how large it is.
#[tokio::test(flavor = "multi_thread")]
async fn a_slow_client_slows_the_origin() {
    let sent = Arc::<AtomicU64>::default();
    let shared = sent.clone();
    let origin = Origin::start(move |_| {
        let body = large(shared.clone());
        async { response(200, &[("cache-control", "max-age=60")], body) }
    });
    let (rig, origin) = (Rig::new().await, origin.await);
    let config = format!(
        "cache.memory = '8MiB'\n[[site]]\norigin = '{}'",
        origin.url()
    );
    let edge = rig.configured(&config).await;
    for protocol in Protocol::ALL {
        let (mut client, path) = (edge.client(protocol).await, format!("/{protocol:?}"));
        let response = client.send(request("GET", &path, &[], whole(""))).await;
        stalls(&sent).await;
        assert_eq!(length(response.unwrap().into_body()).await, size());
    }
    assert_bounded(&edge);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_slow_origin_slows_the_client() {
    let (reading, gate) = watch::channel(false);
    let origin = Origin::start(move |request| {
        let mut gate = gate.clone();
        async move {
            gate.wait_for(|open| *open).await.unwrap();
            assert_eq!(length(request.into_body()).await, size());
            response(204, &[], whole(""))
        }
    });
    let (rig, origin) = (Rig::new().await, origin.await);
    let edge = rig.front(&origin.url()).await;
    for protocol in Protocol::ALL {
        let (mut client, sent) = (edge.client(protocol).await, Arc::<AtomicU64>::default());
        reading.send_replace(false);
        let upload = client.send_slowly(request("POST", "/", &[], large(sent.clone())));
        let (response, _) = tokio::join!(upload, async {
            stalls(&sent).await;
            reading.send_replace(true)
        });
        assert_eq!(response.unwrap().status(), 204);
    }
    assert_bounded(&edge);
}

fn size() -> u64 {
    let size = env::var("LURKT_EDGE_BODY").unwrap_or("200MB".into());
    size.parse::<ByteSize>().unwrap().0
}

/// A body of [`size`], which says in `sent` how much of it has been taken.
fn large(sent: Arc<AtomicU64>) -> Body {
    let ((sender, body), size) = (channel(), size());
    sent.store(0, SeqCst);
    tokio::spawn(async move {
        let block = Bytes::from(vec![7; 1 << 18]);
        for at in (0..size).step_by(block.len()) {
            let len = (size - at).min(block.len() as u64);
            sender
                .send(piece(block.slice(..len as usize)))
                .await
                .unwrap();
            sent.store(at + len, SeqCst);
        }
    });
    body
}

async fn length(mut body: Incoming) -> u64 {
    let mut len = 0;
    while let Some(frame) = eventually(body.frame()).await {
        len += frame.unwrap().data_ref().map_or(0, Bytes::len) as u64;
    }
    len
}

/// Waits until the sender has stopped, which must be long before the end.
async fn stalls(sent: &AtomicU64) {
    until(async || {
        let before = sent.load(SeqCst);
        tokio::time::sleep(Duration::from_millis(500)).await;
        before > 0 && sent.load(SeqCst) == before
    })
    .await;
    assert!(sent.load(SeqCst) < size() / 2, "{sent:?}");
}

fn assert_bounded(edge: &Edge) {
    let peak = ByteSize(edge.peak_memory());
    println!(
        "bodies of {}: peak memory {peak}",
        ByteSize(size()).display().si()
    );
    // Half of the default body. The allocator keeps a varying part of what has been freed.
    assert!(peak < ByteSize::mb(100));
}
