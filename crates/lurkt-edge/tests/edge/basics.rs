//! A site behind the edge.

use crate::support::*;

#[tokio::test]
#[ignore = "needs nginx"]
async fn three_flags_serve_and_cache_a_site_on_both_protocols() {
    let (rig, nginx) = (Rig::new().await, Nginx::start("expires 1h;").await);
    nginx.write("index.html", "hello");
    let line = format!(
        "--service engine.toml --listen 127.0.0.1:0 --origin {}",
        nginx.url()
    );
    let edge = Edge::start(rig.command(&line)).await;
    assert!(edge.log().contains("Key protection: a remote"));
    for protocol in Protocol::ALL {
        let mut client = edge.client(protocol).await;
        let reply = client.get("/").await;
        assert_eq!((reply.status().as_u16(), text(&reply)), (200, "hello"));
        assert_eq!(reply.headers()["content-type"], "text/html");
        let head = client.fetch("HEAD", "/", &[]).await;
        assert_eq!(head.headers()["content-length"], "5");
        assert_eq!(text(&head), "");
    }
    assert_eq!(edge.get(SITE, "/absent").await.status(), 404);
    assert_eq!(nginx.requests(2).await, ["GET / 200", "GET /absent 404"]);
}

#[tokio::test]
async fn origin_connections_are_pooled_across_clients() {
    let origin = Origin::start(async |_| response(200, &[], whole("hello"))).await;
    let rig = Rig::new().await;
    let edge = rig.front(&origin.url()).await;
    for protocol in Protocol::ALL.repeat(10) {
        assert_eq!(text(&edge.client(protocol).await.get("/").await), "hello");
    }
    assert_eq!(origin.requests(), 20);
    assert!(origin.connections() < 5, "{}", origin.connections());
    assert_eq!(edge.metric("requests_total", &["2xx"]).await, 20);
}
