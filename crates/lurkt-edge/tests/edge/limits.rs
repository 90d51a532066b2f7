//! One client or site cannot take all that the edge has.

use std::sync::{Arc, Mutex};

use hyper::{Response, body::Incoming};

use crate::support::{Client, Edge, Origin, Rig, SITE, channel, request, response, until, whole};

#[tokio::test]
async fn a_client_with_its_most_connections_is_refused_and_others_are_not() {
    let (_rig, _origin, edge) = start("max_client_connections = 2", "").await;
    let first = edge.connect_from(2, SITE).await.unwrap();
    let _second = edge.connect_from(2, OTHER).await.unwrap();
    assert!(edge.connect_from(2, SITE).await.is_err());
    assert!(edge.connect_from(3, SITE).await.is_ok());
    let refused = edge.metric("handshake_failures_total", &["client_limit"]);
    assert_eq!(refused.await, 1);
    assert!(edge.log().contains("`max_client_connections`"));
    drop(first);
    until(async || edge.connect_from(2, SITE).await.is_ok()).await;
}

#[tokio::test]
async fn a_site_leaves_room_for_the_others_and_keeps_its_count_over_a_reload() {
    let (_rig, _origin, edge) = start("max_connections = 8", "").await;
    let mut open = Vec::new();
    for host in 1..=6 {
        open.push(edge.connect_from(host, SITE).await.unwrap());
    }
    edge.reload().await.unwrap();
    assert!(edge.connect_from(7, SITE).await.is_err());
    assert!(edge.log().contains("the site site.test has too many"));
    let mut other = edge.connect_from(7, OTHER).await.unwrap();
    assert_eq!(other.get("/page").await.status(), 200);
    open.pop();
    until(async || edge.connect_from(7, SITE).await.is_ok()).await;
}

#[tokio::test]
async fn streams_that_hold_the_origin_count_too_and_hits_do_not() {
    let global = "max_client_connections = 3\nmax_connections = 132";
    let (_rig, _origin, edge) = start(global, "max_connections = 130").await;
    let mut first = edge.connect_from(1, SITE).await.unwrap();
    let mut second = edge.connect_from(2, SITE).await.unwrap();
    let mut third = edge.connect_from(3, OTHER).await.unwrap();
    first.get("/page").await;

    // One connection's streams always fit.
    let (mut open, mut again) = (Vec::new(), edge.connect_from(1, SITE).await.unwrap());
    let mut fill = async |client: &mut Client, count| {
        for _ in 0..count {
            open.push(endless(client).await);
            assert_eq!(open.last().unwrap().status(), 200);
        }
    };
    fill(&mut again, 128).await;
    assert_eq!(endless(&mut first).await.status(), 429);
    for client in [&mut second, &mut third] {
        fill(client, 2).await;
        assert_eq!(endless(client).await.status(), 503);
    }
    let hit = first.get("/page").await;
    assert_eq!(hit.headers()["cache-status"], "lurkt-edge; hit");
    open.remove(0);
    until(async || endless(&mut first).await.status() == 200).await;
}

/// Two sites. `own` is for [`SITE`]. Only the body of `/page` ever ends.
async fn start(global: &str, own: &str) -> (Rig, Origin, Edge) {
    let (rig, senders) = (Rig::new().await, Arc::new(Mutex::new(Vec::new())));
    rig.service.operator.add_key("other", &[OTHER]).await;
    let origin = Origin::start(move |request| {
        let (sender, endless) = channel();
        senders.lock().unwrap().push(sender);
        std::future::ready(match request.uri().path() {
            "/page" => response(200, &[("cache-control", "max-age=600")], whole("page")),
            _ => response(200, &[], endless),
        })
    });
    let origin = origin.await;
    let site = |name| format!("[[site]]\nnames = ['{name}']\norigin = '{}'", origin.url());
    let config = [global, &site(OTHER), &site(SITE), own].join("\n");
    let edge = rig.configured(&config).await;
    (rig, origin, edge)
}

async fn endless(client: &mut Client) -> Response<Incoming> {
    let request = request("GET", "/endless", &[], whole(""));
    client.send(request).await.unwrap()
}

const OTHER: &str = "other.test";
