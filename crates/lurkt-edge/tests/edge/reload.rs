//! The config file, its reload, and the edge's end.

use http_body_util::BodyExt;
use rustix::process::Signal;

use crate::{
    sites::{saying, site},
    support::*,
};

async fn application() -> Origin {
    Origin::start(async |request| match request.uri().path() {
        "/ws" => websocket(request).await,
        _ => echo(request).await,
    })
    .await
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn a_reload_drops_no_connection_and_no_request() {
    let (rig, application) = (Rig::new().await, application().await);
    rig.service.operator.add_key("next", &[SITE]).await;
    rig.service.operator.add_key("new", &["new.test"]).await;
    let before = Nginx::start("expires 1h; return 200 before;").await;
    let after = Nginx::start("expires 1h; return 200 after;").await;
    let edge = rig
        .configured(&site(SITE, &application.url(), "key = 'site'"))
        .await;
    let (mut socket, mut clients, mut transfers) = (edge.websocket().await, Vec::new(), Vec::new());
    for protocol in Protocol::ALL {
        let (mut client, (sender, body)) = (edge.client(protocol).await, channel());
        let response = client.send(request("POST", "/", &[], body)).await.unwrap();
        transfers.push((sender, response.into_body(), client));
        clients.push(edge.client(protocol).await);
    }
    // Each has another origin and key for the site, and one has another site.
    let configs = [
        (site(SITE, &before.url(), "key = 'site'"), "before"),
        (
            site(SITE, &after.url(), "key = 'next'") + &site("new.test", &after.url(), ""),
            "after",
        ),
    ];
    let reloads = async {
        for (config, answer) in configs.iter().cycle().take(10) {
            rig.write("edge.toml", config);
            edge.reload().await.unwrap();
            for client in &mut clients {
                assert_eq!(text(&client.get("/").await), *answer);
            }
            let new = edge.connect(Protocol::Http1, "new.test").await;
            assert_eq!(new.is_ok(), *answer == "after");
            bounce(&mut socket, 100).await;
            for (sender, body, _) in &mut transfers {
                sender.send(piece(*answer)).await.unwrap();
                assert_eq!(next_piece(body).await, answer);
            }
        }
    };
    let newcomers = async {
        loop {
            assert_eq!(edge.get(SITE, "/").await.status(), 200);
        }
    };
    tokio::select! {
        () = reloads => {}
        () = newcomers => {}
    }
    assert_eq!(edge.metric("reloads_total", &[]).await, 10);
}

#[tokio::test]
async fn a_name_that_moves_to_another_tenant_needs_a_new_connection() {
    let (rig, origin) = (Rig::new().await, saying("hello").await);
    let buyer = rig.service.tenant("buyer").await;
    buyer.add_key("site", &[SITE]).await;
    buyer.add_engine("edge", &rig.path("buyer.toml")).await;
    let edge = rig.configured(&site(SITE, &origin.url(), "")).await;
    let mut client = edge.client(Protocol::Http1).await;
    rig.write(
        "edge.toml",
        site(SITE, &origin.url(), "service = 'buyer.toml'"),
    );
    edge.reload().await.unwrap();
    assert_eq!(client.get("/").await.status(), 421);
    until(async || client.is_closed()).await;
    assert_eq!(text(&edge.get(SITE, "/").await), "hello");
}

#[tokio::test]
async fn a_bad_file_keeps_the_old_one_and_names_its_line() {
    let (rig, origin) = (Rig::new().await, saying("old").await);
    let good = site(SITE, &origin.url(), "");
    let edge = rig.configured(&good).await;
    let mut client = edge.client(Protocol::Http2).await;
    let twice = format!(
        "[[site]]\nnames = ['SITE.test.']\norigin = '{}'",
        origin.url()
    );
    for (fault, line, advice) in [
        ("key = 'site", 4, "string"),
        ("orign = 'a'", 4, "unknown field `orign`"),
        ("key = 'absent'", 4, "no such key"),
        ("service = 'absent.toml'", 4, "absent.toml"),
        ("origin_timeout = '5'", 4, "write a time"),
        ("origin_ca = 'ca.pem'", 4, "https://"),
        ("tenant = 'a\"b'", 4, "letters"),
        ("\n[[site]]\nnames = ['a.test']", 5, "needs an `origin`"),
        ("[[site]]\norigin = 'a.test'", 5, "write the origin"),
        ("[[site]]\nnames = ['https://a.test']", 5, "DNS name"),
        ("[tenant.absent]", 4, "check the name"),
        (&twice, 5, "twice"),
    ] {
        rig.write("edge.toml", site(SITE, "http://127.0.0.1:1", fault));
        let message = edge.reload().await.unwrap_err();
        let named = message.contains(&format!("edge.toml: line {line}: "));
        assert!(named && message.contains(advice), "{fault}: {message}");
        assert_eq!(text(&client.get("/").await), "old");
    }
    rig.write("edge.toml", "");
    assert!(edge.reload().await.unwrap_err().contains("no site"));
    assert_eq!(text(&edge.get(SITE, "/").await), "old");
    assert_eq!(edge.metric("config_ok", &[]).await, 0);

    // As Windows saves it.
    let text = format!("\u{feff}{}", good.replace('\n', "\r\n"));
    let wide = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.into_bytes(), wide] {
        rig.write("edge.toml", bytes);
        edge.reload().await.unwrap();
    }
    assert_eq!(edge.metric("config_ok", &[]).await, 1);
}

#[tokio::test]
async fn a_credential_given_as_the_config_is_not_printed() {
    let rig = Rig::new().await;
    let credential = std::fs::read_to_string(rig.path("engine.toml")).unwrap();
    let message = rig.check(&credential).await.unwrap_err();
    let mut values = credential.split('"').skip(1).step_by(2).peekable();
    assert!(values.peek().is_some() && message.contains("unknown field"));
    assert!(
        values.all(|it| it.is_empty() || !message.contains(it)),
        "{message}"
    );
}

#[tokio::test]
async fn a_signal_lets_open_requests_finish_and_reach_the_log() {
    let (rig, origin) = (Rig::new().await, application().await);
    for protocol in Protocol::ALL {
        let mut edge = rig.front(&origin.url()).await;
        let (mut idle, mut busy) = (edge.client(protocol).await, edge.client(protocol).await);
        idle.get("/").await;
        let (sender, body) = channel();
        let response = busy.send(request("POST", "/", &[], body)).await.unwrap();
        edge.signal(Signal::TERM);
        until(async || idle.is_closed()).await;
        sender.send(piece("last words")).await.unwrap();
        drop(sender);
        let body = eventually(response.into_body().collect()).await.unwrap();
        assert_eq!(body.to_bytes(), "last words");
        assert!(edge.wait().await.success());
        assert_eq!(edge.accesses(2).await[1]["bytes"], 10);
    }
}
