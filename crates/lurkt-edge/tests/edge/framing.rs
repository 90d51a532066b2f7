//! Requests that the edge and an origin could read in two ways.

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::Request;
use tokio::io::AsyncWriteExt;

use crate::support::*;

/// Each request that reached the origin: its path and its body, or `cut`. None may have trailers.
type Seen = Arc<Mutex<Vec<String>>>;

async fn recorder() -> (Origin, Seen) {
    let seen = Seen::default();
    let shared = seen.clone();
    let origin = Origin::start(move |request| {
        let (seen, (head, body)) = (shared.clone(), request.into_parts());
        async move {
            let body = match body.collect().await {
                Ok(body) if body.trailers().is_some() => "trailers".into(),
                Ok(body) => String::from_utf8_lossy(&body.to_bytes()).into_owned(),
                Err(_) => "cut".into(),
            };
            let line = match head.headers.contains_key("via") {
                true => format!("{} {body}", head.uri),
                false => "smuggled".into(),
            };
            seen.lock().unwrap().push(line);
            response(200, &[], whole(""))
        }
    });
    (origin.await, seen)
}

const INNER: &str = "GET /inner HTTP/1.1\r\nHost: site.test\r\n\r\n";

#[tokio::test]
async fn ambiguous_heads_never_reach_the_origin() {
    let (rig, (origin, _)) = (Rig::new().await, recorder().await);
    let edge = rig.front(&origin.url()).await;
    let (via, long) = (
        "Via: 1.1 lurkt-edge\r\n".repeat(8),
        format!("A: {}\r\n", "a".repeat(200_000)),
    );
    let cases = [
        ("POST /", "Content-Length: 1\r\nContent-Length: 2\r\n", 400),
        ("POST /", "Content-Length: +1\r\n", 400),
        ("POST /", "Content-Length: 1, 2\r\n", 400),
        ("POST /", "Content-Length : 1\r\n", 400),
        ("POST /", "Transfer-Encoding: chunked, identity\r\n", 400),
        ("POST /", "Transfer-Encoding: xchunked\r\n", 400),
        ("POST /", "Transfer-Encoding:\r\n chunked\r\n", 400),
        ("POST /", "A: b\rTransfer-Encoding: chunked\r\n", 400),
        ("POST /", "Transfer-Encoding: gzip, chunked\r\n", 501),
        (
            "POST /",
            "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n",
            501,
        ),
        ("GET /", "Host: other.test\r\n", 400),
        ("GET https://other.test/", "", 400),
        ("GET *", "", 400),
        ("GET site.test", "", 400),
        ("CONNECT site.test:443", "", 405),
        ("TRACE /", "", 405),
        ("GET /", &via, 508),
        ("GET /", &long, 431),
    ];
    for (line, fields, status) in cases {
        let head =
            format!("{line} HTTP/1.1\r\nHost: site.test\r\nConnection: close\r\n{fields}\r\n");
        let answer = edge.raw(&head).await;
        // A reset may overtake the answer to a head that was not read to its end.
        let reset = status == 431 && answer.is_empty();
        assert!(
            reset || answer.starts_with(&format!("HTTP/1.1 {status}")),
            "{head:.200}{answer}"
        );
    }
    for host in [
        "",
        "a@site.test",
        "site.test@site.test",
        "site.test:x",
        "site.test/a",
        "site.test:99999",
    ] {
        let answer = edge
            .raw(format!("GET / HTTP/1.0\r\nHost: {host}\r\n\r\n"))
            .await;
        assert!(answer.starts_with("HTTP/1.0 400"), "{host}: {answer}");
    }
    assert_eq!(origin.connections(), 0);
    assert_eq!(edge.get(SITE, "/").await.status(), 200);
}

#[tokio::test]
async fn a_request_in_a_body_stays_a_body() {
    let (rig, (origin, seen)) = (Rig::new().await, recorder().await);
    let edge = rig.front(&origin.url()).await;
    let len = INNER.len();
    let chunked = format!("Transfer-Encoding: chunked\r\n\r\n{len:x};a=b\r\n{INNER}\r\n0\r\n");
    let cases = [
        format!("Content-Length: {len}\r\n\r\n{INNER}"),
        format!("Connection: content-length\r\nContent-Length: {len}\r\n\r\n{INNER}"),
        format!("Connection: transfer-encoding\r\n{chunked}\r\n"),
        format!("Content-Length: 4\r\n{chunked}\r\n"),
        format!("Trailer: x-real-ip\r\n{chunked}X-Real-IP: 192.0.2.1\r\n\r\n"),
        format!("Connection: upgrade\r\nUpgrade: websocket\r\n{chunked}\r\n"),
    ];
    for method in ["GET", "HEAD", "POST"] {
        for rest in &cases {
            let start = "HTTP/1.1\r\nHost: site.test\r\nConnection: close\r\n";
            let answer = edge.raw(format!("{method} / {start}{rest}")).await;
            assert!(
                answer.starts_with("HTTP/1.1 200"),
                "{method} {rest}{answer}"
            );
            let seen = std::mem::take(&mut *seen.lock().unwrap());
            assert_eq!(seen, [format!("/ {INNER}")], "{method} {rest}");
        }
    }
}

#[tokio::test]
async fn http2_cannot_give_the_origin_a_false_length() {
    let (rig, (origin, seen)) = (Rig::new().await, recorder().await);
    let edge = rig.front(&origin.url()).await;
    let len = INNER.len().to_string();
    let send = async |method, lengths: &[&str], body: &'static str| {
        let tls = Protocol::Http2.tls(edge.address(), SITE).await.unwrap();
        let (mut client, connection) = h2::client::handshake(tls).await.unwrap();
        tokio::spawn(connection);
        let head = Request::builder().method(method).uri("https://site.test/");
        let head = (lengths.iter()).fold(head, |head, len| head.header("content-length", *len));
        let (response, mut stream) = client
            .send_request(head.body(()).unwrap(), body.is_empty())
            .unwrap();
        if !body.is_empty() {
            stream.send_data(Bytes::from(body), true).unwrap();
        }
        eventually(response)
            .await
            .is_ok_and(|it| it.status() == 200)
    };
    for method in ["GET", "HEAD", "POST"] {
        for lengths in [
            &["0"][..],
            &["99"],
            &[&len, "0"],
            &["0", &len],
            &[&len, "99"],
        ] {
            assert!(!send(method, lengths, INNER).await, "{method} {lengths:?}");
        }
        for lengths in [&["9"][..], &["0", "9"]] {
            assert!(!send(method, lengths, "").await, "{method} {lengths:?}");
        }
        assert!(send(method, &[&len], INNER).await && send(method, &[], INNER).await);
    }
    let mut seen = seen.lock().unwrap();
    seen.retain(|it| it != "/ cut");
    assert_eq!(*seen, vec![format!("/ {INNER}"); 6]);
}

#[tokio::test]
async fn an_upload_that_breaks_off_does_so_at_the_origin_which_is_not_blamed() {
    let (rig, (origin, seen)) = (Rig::new().await, recorder().await);
    let edge = rig.front(&origin.url()).await;
    for (count, protocol) in (1..).zip(Protocol::ALL) {
        let (mut client, (sender, body)) = (edge.client(protocol).await, channel());
        let break_off = async {
            sender.send(piece("half")).await.unwrap();
            until(async || origin.requests() == count).await;
            sender
                .send(Err(std::io::Error::other("gone")))
                .await
                .unwrap();
        };
        let (sent, ()) = tokio::join!(client.send(request("POST", "/", &[], body)), break_off);
        assert!(sent.is_err());
        until(async || seen.lock().unwrap().len() == count).await;
    }
    assert_eq!(*seen.lock().unwrap(), ["/ cut"; 2]);
    let malformed =
        "POST / HTTP/1.1\r\nHost: site.test\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nab\r\n";
    let answer = edge.raw(malformed).await;
    assert!(answer.starts_with("HTTP/1.1 400"), "{answer}");
    assert!(!edge.log().contains("the origin failed"));
}

#[tokio::test]
async fn mutated_requests_smuggle_nothing_and_crash_nothing() {
    let (rig, (origin, seen)) = (Rig::new().await, recorder().await);
    let config = format!(
        "idle_timeout = '200ms'\n[[site]]\norigin = '{}'",
        origin.url()
    );
    let (edge, mut random) = (rig.configured(&config).await, fastrand::Rng::with_seed(9));
    let (start, len) = ("POST /a?b HTTP/1.1\r\nHost: site.test:443\r\n", INNER.len());
    let samples = [
        format!("{start}Cookie: a\r\nCookie: b\r\nContent-Length: {len}\r\n\r\n{INNER}"),
        format!(
            "{start}Connection: te\r\nTransfer-Encoding: chunked\r\n\r\n{len:x}\r\n{INNER}\r\n0\r\n\r\n"
        ),
    ];
    let mut answers = tokio::task::JoinSet::new();
    for sample in samples.iter().cycle().take(200) {
        let mut bytes = sample.clone().into_bytes();
        for _ in 0..random.usize(..3) {
            let (at, byte) = (
                random.usize(..bytes.len()),
                *random.choice(b"\0\t\n\r ,09:;@[%\xff").unwrap(),
            );
            match random.u8(..3) {
                0 => bytes[at] = byte,
                1 => bytes.insert(at, byte),
                _ => drop(bytes.remove(at)),
            }
        }
        let mut tls = edge.open(bytes).await;
        let _ = tls.flush().await;
        answers.spawn(read_all(tls));
    }
    answers.join_all().await;
    let seen = seen.lock().unwrap();
    assert!(
        seen.len() > 20 && !seen.iter().any(|it| it == "smuggled"),
        "{seen:?}"
    );
}
