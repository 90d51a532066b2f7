//! Origins that are verified, slow or broken, and clients that are slow.

use std::{fs, future::pending};

use http_body_util::BodyExt;
use lurkt::KeyKind;
use lurkt_testkit::Authority;
use tokio::{
    io::AsyncWriteExt,
    net::{TcpSocket, TcpStream},
};

use crate::support::*;

#[tokio::test]
#[ignore = "needs nginx"]
async fn an_https_origin_needs_the_right_name_and_authority() {
    let (rig, authority) = (Rig::new().await, Authority::new("origins"));
    let identity = authority.issue(KeyKind::P256, &["origin.test"]);
    let server = format!(
        "ssl_certificate {}; ssl_certificate_key {}; return 200 '$ssl_server_name $host $connection';",
        identity.cert_path.display(),
        identity.key_path.display()
    );
    let nginx = Nginx::listening("ssl", &server).await;
    rig.write(
        "right.pem",
        format!("\u{feff}{}", authority.pem().replace('\n', "\r\n")),
    );
    rig.write("wrong.pem", Authority::new("origins").pem());
    rig.service.operator.add_key("all", &["*.sites.test"]).await;
    let settings = [
        (
            "good",
            "origin_ca = 'right.pem'\norigin_name = 'origin.test'",
        ),
        (
            "name",
            "origin_ca = 'right.pem'\norigin_name = 'other.test'",
        ),
        ("address", "origin_ca = 'right.pem'"),
        (
            "authority",
            "origin_ca = 'wrong.pem'\norigin_name = 'origin.test'",
        ),
        ("system", "origin_name = 'origin.test'"),
    ];
    let origin = format!("origin = 'https://{}'", nginx.address);
    let site =
        |(name, more)| format!("[[site]]\nnames = ['{name}.sites.test']\n{origin}\n{more}\n");
    let edge = rig.configured(&settings.map(site).concat()).await;

    let mut client = edge
        .connect(Protocol::Http2, "good.sites.test")
        .await
        .unwrap();
    assert_eq!(
        text(&client.get("/").await),
        "origin.test good.sites.test 1"
    );
    until(async || client.get("/").await.into_body() == client.get("/").await.into_body()).await;
    // The verified connection in the pool is not theirs to use.
    for (name, _) in &settings[1..] {
        let reply = edge.get(&format!("{name}.sites.test"), "/").await;
        assert_eq!(reply.status(), 502, "{name}");
    }
    assert_eq!(edge.log().matches("invalid peer certificate").count(), 4);
}

#[tokio::test]
async fn a_broken_answer_is_a_502_or_a_broken_body() {
    let origin = Origin::raw(async |mut tcp| {
        let head = read_head(&mut tcp).await;
        let answer = match head.split(' ').nth(1).unwrap_or_default() {
            "/nothing" => "",
            "/garbage" => "SSH-2.0\r\n\r\n",
            "/lengths" => "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab",
            "/coding" => "HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip\r\n\r\nab",
            "/h2c" => "HTTP/1.1 101 OK\r\nConnection: upgrade\r\nUpgrade: h2c\r\n\r\n",
            "/unasked" => "HTTP/1.1 101 OK\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n",
            "/short" => "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nab",
            "/unended" => "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n",
            _ => {
                "HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 1\r\nConnection: close\r\n\
                Transfer-Encoding: chunked\r\n\r\n2\r\nab\r\n0\r\n\r\n"
            }
        };
        let _ = tcp.write_all(answer.as_bytes()).await;
    });
    let (rig, origin) = (Rig::new().await, origin.await);
    let edge = rig.front(&origin.url()).await;
    for protocol in Protocol::ALL {
        let mut client = edge.client(protocol).await;
        for path in [
            "/nothing", "/garbage", "/lengths", "/coding", "/h2c", "/unasked",
        ] {
            assert_eq!(client.get(path).await.status(), 502, "{path}");
        }
        assert_eq!(text(&client.get("/odd").await), "ab");
        for path in ["/short", "/unended"] {
            assert!(breaks(&edge, protocol, path).await, "{path}");
        }
    }
}

async fn breaks(edge: &Edge, protocol: Protocol, path: &str) -> bool {
    let mut client = edge.client(protocol).await;
    match client.send(request("GET", path, &[], whole(""))).await {
        Ok(response) => eventually(response.into_body().collect()).await.is_err(),
        Err(_) => true,
    }
}

#[tokio::test]
async fn a_silent_origin_is_given_up() {
    let origin = Origin::raw(async |mut tcp| {
        if read_head(&mut tcp).await.starts_with("GET /body") {
            let half = b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nab";
            tcp.write_all(half).await.unwrap();
        }
        pending().await
    });
    let (rig, origin) = (Rig::new().await, origin.await);
    // An https origin that never finishes its handshake is silent too.
    rig.write("ca.pem", Authority::shared().pem());
    for (scheme, more) in [("http", ""), ("https", "origin_ca = 'ca.pem'")] {
        let url = format!("{scheme}://{}", origin.address);
        let config = format!("[[site]]\norigin = '{url}'\norigin_timeout = '500ms'\n{more}");
        let edge = rig.configured(&config).await;
        for protocol in Protocol::ALL {
            assert_eq!(edge.client(protocol).await.get("/").await.status(), 504);
            assert!(scheme == "https" || breaks(&edge, protocol, "/body").await);
        }
    }
}

#[tokio::test]
async fn a_client_that_stalls_is_given_up() {
    let origin = Origin::start(async |request| match request.uri().path() {
        "/ws" => websocket(request).await,
        "/large" => response(200, &[], whole(vec![0; 64 << 20])),
        _ => {
            let _ = request.into_body().collect().await;
            response(200, &[], whole(""))
        }
    });
    let (rig, origin) = (Rig::new().await, origin.await);
    let config = format!(
        "idle_timeout = '1s'\n[[site]]\norigin = '{}'\ntunnel_timeout = '1s'",
        origin.url()
    );
    let edge = rig.configured(&config).await;

    let idle = edge.open("").await;
    let upload = edge
        .open("POST / HTTP/1.1\r\nHost: site.test\r\nContent-Length: 9\r\n\r\nab")
        .await;
    let socket = edge.websocket().await;
    let mut unread = Vec::new();
    for protocol in Protocol::ALL {
        let mut client = edge.client(protocol).await;
        let response = client.send(request("GET", "/large", &[], whole(""))).await;
        unread.push((response.unwrap(), client));
    }
    // Bytes that never become a request are no progress.
    let mut dribble = edge.open("GET / HTTP/1.1\r\nA: ").await;
    until(async || {
        dribble
            .write_all(b"a")
            .await
            .and(dribble.flush().await)
            .is_err()
    })
    .await;

    until(async || edge.metric("connections", &[]).await == 0).await;
    assert_eq!(read_all(idle).await + &read_all(socket).await, "");
    assert!(read_all(upload).await.starts_with("HTTP/1.1 408"));
    for (response, _) in unread {
        assert!(eventually(response.into_body().collect()).await.is_err());
    }
}

#[tokio::test]
async fn a_client_that_waits_for_its_origin_is_not_idle() {
    let origin = Origin::start(async |_| {
        let (pause, (sender, body)) = (std::time::Duration::from_secs(2), channel());
        tokio::time::sleep(pause).await;
        tokio::spawn(async move {
            tokio::time::sleep(pause).await;
            sender.send(piece("late")).await
        });
        response(200, &[("cache-control", "no-store")], body)
    });
    let (rig, origin) = (Rig::new().await, origin.await);
    let config = format!("idle_timeout = '1s'\n[[site]]\norigin = '{}'", origin.url());
    let edge = rig.configured(&config).await;
    let get = async |protocol, path| edge.client(protocol).await.get(path).await.into_body();
    let bodies = tokio::join!(get(Protocol::Http1, "/1"), get(Protocol::Http2, "/2"));
    assert_eq!(bodies, ("late".into(), "late".into()));
}

#[tokio::test]
async fn past_max_connections_a_client_waits_for_a_seat() {
    let (rig, origin) = (Rig::new().await, Origin::start(echo).await);
    let config = format!("max_connections = 1\n[[site]]\norigin = '{}'", origin.url());
    let edge = rig.configured(&config).await;
    let mut first = edge.client(Protocol::Http1).await;
    let second = tokio::spawn(Client::connect(edge.address(), Protocol::Http1, SITE));
    for _ in 0..20 {
        assert_eq!(first.get("/").await.status(), 200);
    }
    assert!(!second.is_finished());
    drop(first);
    assert_eq!(second.await.unwrap().unwrap().get("/").await.status(), 200);
}

#[tokio::test]
async fn an_origin_that_takes_no_connection_is_a_502_or_a_504() {
    let (rig, socket) = (Rig::new().await, TcpSocket::new_v4().unwrap());
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = socket.local_addr().unwrap();
    let times = "connect_timeout = '300ms'\norigin_timeout = '1h'";
    let edge = rig
        .configured(&format!("[[site]]\norigin = 'http://{address}'\n{times}"))
        .await;
    assert_eq!(edge.get(SITE, "/").await.status(), 502);

    // Its queue has room for one, and the system ignores any more.
    let _listener = socket.listen(0).unwrap();
    let _queued = TcpStream::connect(address).await.unwrap();
    assert_eq!(edge.get(SITE, "/").await.status(), 504);
}

#[tokio::test]
async fn an_origin_cannot_keep_a_descriptor_by_leaving_an_upload_unread() {
    let origin = Origin::raw(async |mut tcp| {
        read_head(&mut tcp).await;
        tcp.write_all(b"HTTP/1.1 204 No Content\r\n\r\n")
            .await
            .unwrap();
        pending().await
    });
    let (rig, origin) = (Rig::new().await, origin.await);
    let times = "connect_timeout = '1s'\norigin_timeout = '1s'";
    let edge = rig
        .configured(&format!("[[site]]\norigin = '{}'\n{times}", origin.url()))
        .await;
    let descriptors = || {
        fs::read_dir(format!("/proc/{}/fd", edge.pid()))
            .unwrap()
            .count()
    };
    let before = descriptors();
    let mut client = edge.client(Protocol::Http1).await;
    let upload = request("POST", "/", &[], whole(vec![0; 64 << 20]));
    assert_eq!(client.send(upload).await.unwrap().status(), 204);
    until(async || descriptors() <= before).await;
}
