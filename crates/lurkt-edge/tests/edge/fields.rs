//! Hop-by-hop and forwarding fields.

use tokio::io::AsyncWriteExt;

use crate::support::*;

/// Answers with the head that it got.
async fn mirror() -> Origin {
    Origin::raw(async |mut tcp| {
        let head = read_head(&mut tcp).await;
        let answer = format!(
            "HTTP/1.1 200 OK\r\nConnection: close, x-private\r\nX-Private: 1\r\nKeep-Alive: max=5\r\n\
            Proxy-Authenticate: Basic\r\nUpgrade: h2c\r\nSet-Cookie: a=1\r\nSet-Cookie: b=2\r\n\r\n{head}"
        );
        tcp.write_all(answer.as_bytes()).await.unwrap();
    })
    .await
}

fn sorted(head: &str) -> Vec<&str> {
    let mut lines: Vec<_> = head.trim_end().lines().collect();
    lines.sort_unstable();
    lines
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn nginx_learns_the_clients_address_whatever_the_client_says() {
    let server =
        "set_real_ip_from 127.0.0.1; real_ip_header X-Forwarded-For; underscores_in_headers on;
        return 200 '$remote_addr|$http_x_real_ip|$http_x_forwarded_proto|$host';";
    let (rig, nginx) = (Rig::new().await, Nginx::start(server).await);
    let edge = rig.front(&nginx.url()).await;
    let lies = [
        ("x-forwarded-for", "192.0.2.1"),
        ("x_real_ip", "192.0.2.1"),
        ("x_forwarded_proto", "http"),
    ];
    for protocol in Protocol::ALL {
        let reply = edge.client(protocol).await.fetch("GET", "/", &lies).await;
        assert_eq!(text(&reply), "127.0.0.1||https|site.test");
    }
}

#[tokio::test]
async fn the_origin_gets_the_edges_fields_and_none_that_imitates_them() {
    let (rig, origin) = (Rig::new().await, mirror().await);
    let edge = rig.front(&origin.url()).await;
    let lies = "forwarded x-forwarded x-forwarded-for x_forwarded_for x.forwarded.host x-real-ip \
        x-forwarded-port x-forwarded-proto client-ip x-original-url proxy proxy-authorization \
        content_length content_type content_encoding transfer_encoding";
    let mut fields: Vec<_> = lies.split(' ').map(|name| (name, "lie")).collect();
    fields.extend([("cookie", "a=1"), ("cookie", "b=2"), ("x-own", "kept")]);
    for (protocol, via) in Protocol::ALL.into_iter().zip(["1.1", "2"]) {
        let mut client = edge.client(protocol).await;
        client.host = "SITE.test:8443".into();
        let reply = client.fetch("GET", "/a/../b%2f?c=%20", &fields).await;
        let expected = [
            "GET /a/../b%2f?c=%20 HTTP/1.1",
            "cookie: a=1; b=2",
            "forwarded: for=127.0.0.1;proto=https",
            "host: site.test:8443",
            &format!("via: {via} lurkt-edge"),
            "x-forwarded-for: 127.0.0.1",
            "x-forwarded-host: site.test:8443",
            "x-forwarded-proto: https",
            "x-own: kept",
        ];
        assert_eq!(sorted(text(&reply)), expected);
        for name in [
            "connection",
            "x-private",
            "keep-alive",
            "proxy-authenticate",
            "upgrade",
        ] {
            assert_eq!(reply.headers().get(name), None);
        }
        assert_eq!(reply.headers().get_all("set-cookie").iter().count(), 2);
    }
}

#[tokio::test]
async fn connection_removes_the_clients_fields_but_not_the_edges() {
    let (rig, origin) = (Rig::new().await, mirror().await);
    let config = format!(
        "[[site]]\norigin = '{}'\norigin_host = 'inner:81'",
        origin.url()
    );
    let edge = rig.configured(&config).await;
    let fields = [
        ("connection", "X-Hop, upgrade, host, x-forwarded-for"),
        ("x-hop", "1"),
        ("upgrade", "h2c"),
        ("http2-settings", "AA"),
        ("te", "trailers"),
        ("keep-alive", "1"),
        ("via", "1.1 other"),
    ];
    let reply = edge
        .client(Protocol::Http1)
        .await
        .fetch("OPTIONS", "*", &fields)
        .await;
    let expected = [
        "OPTIONS * HTTP/1.1",
        "forwarded: for=127.0.0.1;proto=https",
        "host: inner:81",
        "via: 1.1 lurkt-edge",
        "via: 1.1 other",
        "x-forwarded-for: 127.0.0.1",
        "x-forwarded-host: site.test",
        "x-forwarded-proto: https",
    ];
    assert_eq!(sorted(text(&reply)), expected);
}

#[tokio::test]
async fn old_and_absolute_forms_reach_the_origin_as_paths() {
    let (rig, origin) = (Rig::new().await, mirror().await);
    let edge = rig.front(&origin.url()).await;
    for (target, path) in [
        ("/a", "/a"),
        ("https://site.test/a", "/a"),
        ("http://site.test?q", "/?q"),
        ("//other.test/", "//other.test/"),
    ] {
        let answer = edge
            .raw(format!("GET {target} HTTP/1.0\r\nHost: site.test\r\n\r\n"))
            .await;
        assert!(
            answer.contains(&format!("\r\n\r\nGET {path} HTTP/1.1\r\n")),
            "{answer}"
        );
    }
}
