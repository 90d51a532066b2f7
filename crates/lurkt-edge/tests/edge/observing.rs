//! The access log and the admin port.

use std::fs;

use serde_json::json;

use crate::support::*;

#[tokio::test]
#[ignore = "needs nginx"]
async fn each_request_is_logged_and_counted() {
    let (rig, nginx) = (Rig::new().await, Nginx::start("expires 1h;").await);
    nginx.write("a", "hello");
    let config = format!("[[site]]\nnames = ['{SITE}']\norigin = '{}'", nginx.url());
    let edge = rig.configured(&config).await;
    let cases = [
        (Protocol::Http1, "HTTP/1.1", "miss"),
        (Protocol::Http2, "HTTP/2", "hit"),
    ];
    for (at, (protocol, name, cache)) in cases.into_iter().enumerate() {
        let fields = [("user-agent", "a test"), ("authorization-hint", "secret")];
        edge.client(protocol)
            .await
            .fetch("GET", "/a?b", &fields)
            .await;
        let mut line = edge.accesses(at + 1).await.remove(at);
        humantime::parse_rfc3339(line["time"].take().as_str().unwrap()).unwrap();
        assert!(line["seconds"].take().is_f64());
        let expected = json!({
            "version": 1, "time": null, "seconds": null, "client": "127.0.0.1", "site": SITE,
            "host": SITE, "protocol": name, "method": "GET", "target": "/a?b", "status": 200,
            "bytes": 5, "cache": cache, "referer": null, "user_agent": "a test",
        });
        assert_eq!(line, expected);
        assert_eq!(
            edge.metric("requests_total", &[SITE, "2xx", cache]).await,
            1
        );
    }
    assert_eq!(edge.metric("response_bytes_total", &[SITE]).await, 10);
    assert_eq!(edge.get(SITE, "/absent").await.status(), 404);
    until(async || edge.metric("requests_total", &["4xx"]).await == 1).await;
    assert!(edge.connect(Protocol::Http1, "unknown.test").await.is_err());
    until(async || edge.metric("handshake_failures_total", &["client"]).await == 1).await;
    assert!(text(&edge.admin("GET", "/metrics").await).ends_with("# EOF\n"));
}

#[tokio::test]
async fn hostile_text_stays_text_in_a_log_that_can_be_rotated() {
    let (rig, origin) = (Rig::new().await, Origin::start(echo).await);
    let edge = rig
        .start(&format!("--origin {} --access-log log", origin.url()))
        .await;
    let hostile = "\",\"status\":1}\\n\t\u{9b}2J\u{85}\u{2028}\u{202e}\u{1f600}";
    let head = format!("GET /\"}}\\ HTTP/1.0\r\nHost: \"{{\r\nUser-Agent: {hostile}\r\nReferer: ");
    for _ in 0..2 {
        edge.raw([head.as_bytes(), b"\xff\r\n\r\n"].concat()).await;
        let read = || fs::read_to_string(rig.path("log")).unwrap_or_default();
        until(async || read().ends_with('\n')).await;
        // A terminal or a line splitter finds nothing in it to act on.
        assert!(
            read()
                .trim_end()
                .bytes()
                .all(|it| (b' '..=b'~').contains(&it)),
            "{:?}",
            read()
        );
        let line: serde_json::Value = serde_json::from_str(&read()).unwrap();
        let fields = ["status", "target", "host", "user_agent", "referer"].map(|it| &line[it]);
        assert_eq!(
            json!(fields),
            json!([400, "/\"}\\", "\"{", hostile, "\u{fffd}"])
        );
        fs::rename(rig.path("log"), rig.path("log.1")).unwrap();
    }
}

#[tokio::test]
async fn a_site_does_not_open_the_admin_port() {
    let (rig, origin) = (Rig::new().await, Origin::start(echo).await);
    let config = |url: &str| format!("[[site]]\norigin = '{url}'");
    let edge = rig.configured(&config(&origin.url())).await;
    rig.write(
        "edge.toml",
        config(&format!("http://{}", edge.admin_address())),
    );
    edge.reload().await.unwrap();
    let mut client = edge.client(Protocol::Http1).await;
    for (method, path) in [("GET", "/metrics"), ("PURGE", "/site.test/*")] {
        let reply = client.fetch(method, path, &[("connection", "via")]).await;
        assert_eq!(reply.status(), 403);
        assert_eq!(edge.admin(method, path).await.status(), 200);
    }
}
