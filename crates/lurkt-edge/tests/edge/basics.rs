//! A site behind the edge.

use std::fs;

use tokio::io::AsyncWriteExt;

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
async fn one_worker_serves_reloads_and_stops_as_several_do() {
    let (rig, origin) = (Rig::new().await, Origin::start(echo).await);
    for workers in [1, 3] {
        let mut edge = (rig.start(&format!("--origin {} --workers {workers}", origin.url()))).await;
        for protocol in Protocol::ALL {
            let mut client = edge.client(protocol).await;
            edge.reload().await.unwrap();
            let reply = client.exchange(request("PUT", "/", &[], whole("hi"))).await;
            assert_eq!(text(&reply), "hi");
        }
        edge.signal(rustix::process::Signal::TERM);
        assert!(edge.wait().await.success());
        assert_eq!(edge.accesses(2).await.len(), 2);
    }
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

#[tokio::test]
#[ignore = "needs nginx"]
async fn files_go_up_and_come_down_whole() {
    let (rig, nginx) = (Rig::new().await, Nginx::start("dav_methods PUT;").await);
    let (edge, content) = (rig.front(&nginx.url()).await, pattern(3_000_000));
    for protocol in Protocol::ALL {
        let (mut client, (sender, unsized_body)) = (edge.client(protocol).await, channel());
        let all = piece(content.clone());
        tokio::spawn(async move { sender.send(all).await });
        for (name, body) in [("sized", whole(content.clone())), ("unsized", unsized_body)] {
            let path = format!("/{name}{protocol:?}");
            let reply = client.exchange(request("PUT", &path, &[], body)).await;
            assert_eq!(reply.status(), 201);
            assert!(fs::read(nginx.path(&path[1..])).unwrap() == content);
            assert!(*client.get(&path).await.body() == content);
            let part = client.fetch("GET", &path, &[("range", "bytes=7-99")]).await;
            assert_eq!(part.status(), 206);
            assert_eq!(*part.body(), content.slice(7..100));
        }
    }
}

#[tokio::test]
async fn each_piece_of_a_body_passes_before_the_next_exists() {
    let (rig, origin) = (Rig::new().await, Origin::start(echo).await);
    let edge = rig.front(&origin.url()).await;
    for protocol in Protocol::ALL {
        let (mut client, (sender, body)) = (edge.client(protocol).await, channel());
        let response = client.send(request("POST", "/", &[], body)).await;
        let mut body = response.unwrap().into_body();
        for word in ["one", "two", "three"] {
            sender.send(piece(word)).await.unwrap();
            assert_eq!(next_piece(&mut body).await, word);
        }
    }
}

#[tokio::test]
async fn a_client_that_waits_for_leave_to_send_gets_it() {
    let origin = Origin::start(async |request| {
        let body = http_body_util::BodyExt::collect(request.into_body()).await;
        response(200, &[], whole(body.unwrap().to_bytes()))
    });
    let (rig, origin) = (Rig::new().await, origin.await);
    let edge = rig.front(&origin.url()).await;
    let head = "POST / HTTP/1.1\r\nHost: site.test\r\nExpect: 100-continue\r\n\
        Content-Length: 5\r\nConnection: close\r\n\r\n";
    let mut tls = edge.open(head).await;
    assert!(
        eventually(read_head(&mut tls))
            .await
            .starts_with("HTTP/1.1 100")
    );
    tls.write_all(b"hello").await.unwrap();
    assert!(read_all(tls).await.ends_with("\r\n\r\nhello"));
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn a_websocket_carries_bytes_both_ways_until_it_is_closed() {
    let (rig, application) = (Rig::new().await, Origin::start(websocket).await);
    let nginx = Nginx::proxy(&application, "").await;
    let edge = rig.front(&nginx.url()).await;
    let mut socket = edge.websocket().await;
    for len in [1, 1_000_000, 5] {
        bounce(&mut socket, len).await;
    }
    assert_eq!(edge.metric("connections", &[]).await, 1);
    socket.shutdown().await.unwrap();
    assert_eq!(read_all(socket).await, "");
    assert_eq!(nginx.requests(1).await, ["GET /ws 101"]);
    until(async || edge.metric("connections", &[]).await == 0).await;
}
