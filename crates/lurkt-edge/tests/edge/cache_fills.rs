//! Requests that meet while a response is being stored, and bodies that do not arrive whole.

use std::sync::Arc;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Frame;
use tokio::{
    io::AsyncWriteExt,
    sync::{mpsc, oneshot},
    task::JoinSet,
};

use crate::{
    cache::outcome,
    support::{
        Body, Edge, Nginx, Origin, Protocol, Reply, Rig, SITE, channel, eventually, pattern,
        read_head, request, response, text, whole,
    },
};

const FRESH: (&str, &str) = ("cache-control", "max-age=3600");

/// An edge with each tier, whose largest body is 4 MiB.
async fn edges(rig: &Rig, origin: &str) -> [Edge; 2] {
    let site = format!("[[site]]\norigin = '{origin}'\norigin_timeout = '1h'");
    let memory = format!("cache.memory = '16MiB'\n{site}");
    let disk =
        format!("cache_dir = 'cache'\ncache = {{ memory = '1MiB', disk = '16MiB' }}\n{site}");
    [rig.configured(&memory).await, rig.configured(&disk).await]
}

/// Connects them all before any asks.
async fn crowd(edge: &Edge, count: usize) -> JoinSet<Reply> {
    let mut clients = Vec::new();
    for number in 0..count {
        clients.push(edge.client(Protocol::ALL[number % 2]).await);
    }
    let get = |mut client: crate::support::Client| async move { client.get("/a").await };
    clients.into_iter().map(get).collect()
}

/// An origin for each of whose requests the test gives the response.
struct Puppet {
    origin: Origin,
    asked: mpsc::UnboundedReceiver<oneshot::Sender<hyper::Response<Body>>>,
}

impl Puppet {
    async fn start() -> Self {
        let (ask, asked) = mpsc::unbounded_channel();
        let origin = Origin::start(move |_| {
            let (answer, answered) = oneshot::channel();
            ask.send(answer).unwrap();
            async { answered.await.unwrap() }
        });
        let origin = origin.await;
        Self { origin, asked }
    }

    async fn next(&mut self) -> oneshot::Sender<hyper::Response<Body>> {
        eventually(self.asked.recv()).await.unwrap()
    }

    async fn answer(&mut self, status: u16, fields: &[(&str, &str)], body: Body) {
        self.next()
            .await
            .send(response(status, fields, body))
            .unwrap();
    }
}

/// Gives requests that were sent the time to reach the cache. No result depends on it.
async fn settle() {
    tokio::time::sleep(std::time::Duration::from_millis(200)).await;
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn concurrent_misses_make_one_fetch() {
    let (rig, nginx) = tokio::join!(Rig::new(), Nginx::start("expires 1h; limit_rate 400k;"));
    nginx.write("a", pattern(500_000));
    for (round, edge) in edges(&rig, &nginx.url()).await.iter().enumerate() {
        let replies = crowd(edge, 16).await.join_all().await;
        let body = pattern(500_000);
        assert!(replies.iter().all(|it| *it.body() == body));
        assert_eq!(replies.iter().filter(|it| outcome(it) == "hit").count(), 15);
        assert_eq!(nginx.requests(round + 1).await.len(), round + 1);
    }
}

#[tokio::test]
async fn concurrent_stale_hits_make_one_fetch() {
    let (rig, mut puppet) = tokio::join!(Rig::new(), Puppet::start());
    let edge = rig.front(&puppet.origin.url()).await;
    let stale = [FRESH, ("etag", "\"1\""), ("age", "3600")];
    tokio::join!(
        edge.get(SITE, "/a"),
        puppet.answer(200, &stale, whole("one"))
    );
    let replies = crowd(&edge, 16).await;
    settle().await;
    puppet.answer(304, &stale[..2], whole("")).await;
    assert!(replies.join_all().await.iter().all(|it| text(it) == "one"));
    assert_eq!(puppet.origin.requests(), 2);
}

#[tokio::test]
async fn a_304_about_another_response_renews_nothing() {
    let (rig, mut puppet) = tokio::join!(Rig::new(), Puppet::start());
    let edge = rig.front(&puppet.origin.url()).await;
    let origin = async {
        puppet.answer(200, &[("etag", "\"1\"")], whole("one")).await;
        puppet
            .answer(304, &[FRESH, ("etag", "\"2\"")], whole(""))
            .await;
        puppet.answer(200, &[FRESH], whole("two")).await;
    };
    let client = async {
        for expected in ["one", "two", "two"] {
            assert_eq!(text(&edge.get(SITE, "/a").await), expected);
        }
    };
    tokio::join!(origin, client);
}

#[tokio::test]
async fn those_who_waited_for_a_private_response_each_get_their_own() {
    let (rig, mut puppet) = tokio::join!(Rig::new(), Puppet::start());
    let edge = rig.front(&puppet.origin.url()).await;
    let (replies, private) = (
        crowd(&edge, 8).await,
        [("cache-control", "private, max-age=60")],
    );
    settle().await;
    puppet.answer(200, &private, whole("0")).await;
    // All are asked for before any is answered, so none waits for another.
    let mut asked = Vec::new();
    for number in 1..8 {
        asked.push((puppet.next().await, whole(number.to_string())));
    }
    for (answer, body) in asked {
        answer.send(response(200, &private, body)).unwrap();
    }
    let replies = replies.join_all().await;
    let mut bodies: Vec<_> = replies.iter().map(text).collect();
    bodies.sort_unstable();
    assert_eq!(bodies.concat(), "01234567");
}

#[tokio::test]
async fn what_was_on_its_way_during_a_purge_or_a_change_is_not_stored() {
    let (rig, mut puppet) = tokio::join!(Rig::new(), Puppet::start());
    let edge = rig.front(&puppet.origin.url()).await;
    for purges in [true, false] {
        edge.admin("PURGE", "/site.test/*").await;
        let first = crowd(&edge, 1).await;
        let late = puppet.next().await;
        if purges {
            edge.admin("PURGE", "/site.test/a").await;
        } else {
            let mut client = edge.client(Protocol::Http1).await;
            tokio::join!(
                client.fetch("POST", "/a", &[]),
                puppet.answer(204, &[], whole(""))
            );
        }
        tokio::join!(
            edge.get(SITE, "/a"),
            puppet.answer(200, &[FRESH], whole("new"))
        );
        late.send(response(200, &[FRESH], whole("old"))).unwrap();
        assert_eq!(text(&first.join_all().await[0]), "old");
        assert_eq!(text(&edge.get(SITE, "/a").await), "new");
    }
}

#[tokio::test]
async fn a_client_that_stalls_or_leaves_holds_up_no_other() {
    let all = pattern(4 << 20);
    let body = all.clone();
    let origin =
        Origin::start(move |_| std::future::ready(response(200, &[FRESH], whole(body.clone()))));
    let (rig, origin) = tokio::join!(Rig::new(), origin);
    for edge in edges(&rig, &origin.url()).await {
        for (path, leaves) in [("/stalls", false), ("/leaves", true)] {
            // Its window is smaller than the body.
            let mut client = edge.client(Protocol::Http2).await;
            let first = client.send(request("GET", path, &[], whole(""))).await;
            let first = first.ok().filter(|_| !leaves);
            let second = edge.get(SITE, path).await;
            assert!(outcome(&second) == "hit" && *second.body() == all);
            if let Some(first) = first {
                assert!(first.collect().await.unwrap().to_bytes() == all);
            }
        }
    }
    assert_eq!(origin.requests(), 4);
}

#[tokio::test]
async fn a_stream_reaches_its_client_and_keeps_no_other_waiting() {
    let (rig, mut puppet) = tokio::join!(Rig::new(), Puppet::start());
    let [edge, _] = edges(&rig, &puppet.origin.url()).await;
    let (mut client, (events, stream)) = (edge.client(Protocol::Http1).await, channel());
    let asking = client.send(request("GET", "/a", &[], whole("")));
    let mut first = tokio::join!(asking, puppet.answer(200, &[FRESH], stream))
        .0
        .unwrap();
    events.send(Ok(Frame::data("event".into()))).await.unwrap();
    let frame = eventually(first.frame()).await.unwrap().unwrap();
    assert_eq!(frame.into_data().unwrap(), "event");
    let (second, ()) = tokio::join!(edge.get(SITE, "/a"), puppet.answer(200, &[], whole("own")));
    assert_eq!(text(&second), "own");
    // Nor does it go on for nobody.
    drop((first, client));
    eventually(events.closed()).await;
}

#[tokio::test]
async fn a_body_of_unknown_length_arrives_whole_whether_or_not_it_fits() {
    let all = Arc::new(pattern(5 << 20));
    let source = all.clone();
    let origin = Origin::start(move |request| {
        let mut rest = source.slice(..request.uri().path()[1..].parse::<usize>().unwrap());
        let ((pieces, body), mut rng) = (channel(), fastrand::Rng::with_seed(5));
        tokio::spawn(async move {
            while !rest.is_empty() {
                let piece: Bytes = rest.split_to(rng.usize(1..100_000).min(rest.len()));
                pieces.send(Ok(Frame::data(piece))).await.unwrap();
            }
        });
        async { response(200, &[FRESH], body) }
    });
    let (rig, origin) = tokio::join!(Rig::new(), origin);
    for edge in edges(&rig, &origin.url()).await {
        let mut client = edge.client(Protocol::Http1).await;
        for len in [0, 65_535, 65_536, 65_537, 4 << 20, (4 << 20) + 1, 5 << 20] {
            for expected in ["miss", if len <= 4 << 20 { "hit" } else { "miss" }] {
                let reply = client.get(&format!("/{len}")).await;
                assert_eq!(outcome(&reply), expected, "{len}");
                assert!(*reply.body() == all[..len], "{len}");
            }
        }
    }
}

#[tokio::test]
async fn a_body_that_may_have_been_cut_is_not_stored() {
    let origin = Origin::raw(async |mut tcp| {
        let rest = match read_head(&mut tcp).await.split(' ').nth(1) {
            Some("/length") => "content-length: 10\r\n\r\nhalf",
            Some("/chunks") => "transfer-encoding: chunked\r\n\r\n4\r\nhalf\r\n",
            Some("/close") => "\r\nhalf",
            _ => "content-length: 4\r\n\r\nfull",
        };
        let head = "HTTP/1.1 200 OK\r\nconnection: close\r\ncache-control: max-age=3600\r\n";
        tcp.write_all([head, rest].concat().as_bytes())
            .await
            .unwrap();
    });
    let (rig, origin) = tokio::join!(Rig::new(), origin);
    for edge in edges(&rig, &origin.url()).await {
        let before = origin.connections();
        for protocol in Protocol::ALL {
            for (path, ends) in [
                ("/length", false),
                ("/chunks", false),
                ("/close", true),
                ("/full", true),
            ] {
                let mut client = edge.client(protocol).await;
                let ended = match client.send(request("GET", path, &[], whole(""))).await {
                    Ok(reply) => eventually(reply.collect()).await.is_ok(),
                    Err(_) => false,
                };
                assert_eq!(ended, ends, "{path}");
            }
        }
        assert_eq!(origin.connections(), before + 7);
    }
}
