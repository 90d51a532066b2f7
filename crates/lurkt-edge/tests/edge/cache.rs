//! What the cache stores, for how long, and what makes it forget.

use crate::support::{Client, Edge, Nginx, Protocol, Reply, Rig, SITE, pattern, text, until};

/// What `Cache-Status` says that the cache did.
pub(crate) fn outcome(reply: &Reply) -> &str {
    let status = field(reply, "cache-status").strip_prefix("lurkt-edge; ");
    status
        .unwrap()
        .trim_start_matches("fwd=")
        .split(';')
        .next()
        .unwrap()
}

fn field<'a>(reply: &'a Reply, name: &str) -> &'a str {
    reply.headers()[name].to_str().unwrap()
}

/// A location whose every response is new, and fresh for an hour.
pub(crate) const UNIQUE: &str = "location / { expires 1h; return 200 $request_id; }";

async fn start(server: &str) -> (Rig, Nginx, Edge, Client) {
    let (rig, nginx) = tokio::join!(Rig::new(), Nginx::start(server));
    let edge = rig.front(&nginx.url()).await;
    let client = edge.client(Protocol::Http1).await;
    (rig, nginx, edge, client)
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn a_stored_response_answers_get_head_and_conditions() {
    let (_rig, nginx, edge, _) = start("expires 1h; location /none { return 204; }").await;
    for protocol in Protocol::ALL {
        let mut client = edge.client(protocol).await;
        for len in [0, 1, 300_000] {
            let path = format!("/{protocol:?}-{len}");
            nginx.write(&path[1..], pattern(len));
            for (method, expected) in [
                ("HEAD", "miss"),
                ("GET", "miss"),
                ("GET", "hit"),
                ("HEAD", "hit"),
            ] {
                let reply = client.fetch(method, &path, &[]).await;
                assert_eq!(outcome(&reply), expected, "{method} {path}");
                assert_eq!(field(&reply, "content-length"), len.to_string());
                assert_eq!(
                    reply.body(),
                    &pattern(if method == "GET" { len } else { 0 })
                );
                assert_eq!(reply.headers().contains_key("age"), expected == "hit");
            }
            let stored = client.get(&path).await;
            let (tag, date) = (field(&stored, "etag"), field(&stored, "last-modified"));
            for (fields, status) in [
                (&[("if-none-match", tag)][..], 304),
                (&[("if-none-match", &format!("\"other\", W/{tag}"))], 304),
                (&[("if-modified-since", date)], 304),
                (
                    &[("if-modified-since", "Sun, 06 Nov 1994 08:49:37 GMT")],
                    200,
                ),
                (
                    &[("if-none-match", "\"other\""), ("if-modified-since", date)],
                    200,
                ),
            ] {
                let reply = client.fetch("GET", &path, fields).await;
                assert_eq!((reply.status().as_u16(), outcome(&reply)), (status, "hit"));
                assert_eq!(reply.body().len(), if status == 200 { len } else { 0 });
            }
            // A first request that is answered with 304 fills the cache all the same.
            let other = format!("{path}?other");
            let reply = client.fetch("GET", &other, &[("if-none-match", tag)]).await;
            assert_eq!((reply.status().as_u16(), outcome(&reply)), (304, "miss"));
            let reply = client.get(&other).await;
            assert_eq!((outcome(&reply), reply.body()), ("hit", &pattern(len)));
        }
        for expected in ["miss", "hit"] {
            let reply = client.get(&format!("/none/{protocol:?}")).await;
            assert_eq!((reply.status().as_u16(), outcome(&reply)), (204, expected));
        }
    }
    assert_eq!(nginx.requests(20).await.len(), 20);
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn a_response_expires_and_is_revalidated() {
    let server = "location /short { expires 2s; } location /always { expires epoch; }";
    let (_rig, nginx, _edge, mut client) = start(server).await;
    nginx.write("short", "one");
    assert_eq!(outcome(&client.get("/short").await), "miss");
    until(async || outcome(&client.get("/short").await) == "stale").await;
    assert_eq!(
        nginx.requests(2).await,
        ["GET /short 200", "GET /short 304"]
    );
    nginx.write("short", "another");
    until(async || text(&client.get("/short").await) == "another").await;

    nginx.write("always", "one");
    for expected in ["miss", "stale", "stale"] {
        let reply = client.get("/always").await;
        assert_eq!((outcome(&reply), text(&reply)), (expected, "one"));
    }
    nginx.write("always", "another");
    assert_eq!(text(&client.get("/always").await), "another");
    drop(nginx);
    assert_eq!(client.get("/always").await.status(), 502);
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn a_clients_directives_are_heeded() {
    let (_rig, nginx, _edge, mut client) = start("expires 1h;").await;
    nginx.write("a", "one");
    let only = ("cache-control", "only-if-cached");
    assert_eq!(client.fetch("GET", "/a", &[only]).await.status(), 504);
    for (directive, expected) in [
        (("cache-control", "no-store"), "bypass"),
        (("cache-control", "max-age=600"), "miss"),
        (("cache-control", "max-age=600"), "hit"),
        (("cache-control", "max-age=0"), "stale"),
        (("cache-control", "min-fresh=7200"), "stale"),
        (("cache-control", "No-Cache"), "stale"),
        (("pragma", "no-cache"), "stale"),
        (("x-http-method-override", "DELETE"), "bypass"),
        (only, "hit"),
    ] {
        let reply = client.fetch("GET", "/a", &[directive]).await;
        assert_eq!(
            (outcome(&reply), text(&reply)),
            (expected, "one"),
            "{directive:?}"
        );
    }
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn each_variant_goes_only_to_requests_like_its_own() {
    let server = "expires 1h;
        location /vary { add_header Vary Accept-Language; return 200 $request_id; }
        location /cors { add_header Access-Control-Allow-Origin $http_origin; return 200 $request_id; }
        location /gzip { gzip on; gzip_proxied any; gzip_types *; gzip_min_length 1; return 200 $request_id; }
        location /star { add_header Vary 'Accept, *'; return 200 $request_id; }";
    let (_rig, _nginx, _edge, mut client) = start(server).await;
    for (path, name, values) in [
        ("/vary", "accept-language", ["de", "fr"]),
        ("/cors", "origin", ["https://a.test", "https://b.test"]),
        ("/gzip", "accept-encoding", ["gzip", "br, gzip"]),
    ] {
        let mut bodies = Vec::new();
        for value in values {
            let reply = client.fetch("GET", path, &[(name, value)]).await;
            assert_eq!(outcome(&reply), "miss", "{path}");
            bodies.push(reply.into_body());
        }
        for (value, body) in values.into_iter().zip(&bodies) {
            let reply = client.fetch("GET", path, &[(name, value)]).await;
            assert_eq!((outcome(&reply), reply.body()), ("hit", body));
        }
        assert_eq!(outcome(&client.get(path).await), "miss");
    }
    assert_ne!(
        client.get("/star").await.body(),
        client.get("/star").await.body()
    );
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn a_private_response_is_never_shared() {
    let server = "add_header Cache-Control $http_say; add_header Set-Cookie $http_set;
        add_header CDN-Cache-Control $http_cdn; add_header Last-Modified 'Sun, 06 Nov 1994 08:49:37 GMT';
        return 200 $request_id;";
    let (_rig, _nginx, _edge, mut client) = start(server).await;
    let public = ("say", "public, max-age=60");
    let cases: [(&[_], _); _] = [
        (&[public], true),
        (&[], true),
        (&[("say", "max-age=60"), ("cookie", "user=a")], true),
        (&[("say", "private, max-age=60")], false),
        (&[("say", "max-age=60, Private=\"x\"")], false),
        (&[("say", "private; max-age=60")], false),
        (&[("say", "no-store")], false),
        (&[public, ("cdn", "no-store")], false),
        (&[public, ("set", "user=a")], false),
        (&[public, ("authorization", "Basic YTpi")], false),
        (&[("cookie", "user=a")], false),
        (&[("cookie", "user=a"), ("say", "max-age=0")], false),
        (&[("x-api-key", "a")], false),
    ];
    for (number, (fields, shared)) in cases.into_iter().enumerate() {
        let path = format!("/{number}");
        let own = client.fetch("GET", &path, fields).await;
        let other = client.get(&path).await;
        assert_eq!(own.body() == other.body(), shared, "{fields:?}");
    }
    let reply = client
        .fetch("GET", "/0", &[("authorization", "Basic YTpi")])
        .await;
    assert_eq!(outcome(&reply), "bypass");
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn what_a_304_adds_for_one_client_is_not_stored() {
    let server = "expires 1h; add_header Set-Cookie $http_set; add_header Cache-Control $http_say;";
    let (_rig, nginx, _edge, mut client) = start(server).await;
    nginx.write("a", "one");
    client.get("/a").await;
    for (ask, name) in [
        (("set", "user=a"), "set-cookie"),
        (("say", "private"), "cache-control"),
    ] {
        let has = |reply: &Reply| reply.headers().get_all(name).iter().any(|it| it == ask.1);
        let own = client
            .fetch("GET", "/a", &[ask, ("pragma", "no-cache")])
            .await;
        assert_eq!((outcome(&own), has(&own)), ("stale", true));
        let other = client.get("/a").await;
        assert_eq!((outcome(&other), has(&other)), ("miss", false));
    }
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn what_one_client_says_does_not_reach_the_next() {
    let server = "expires 1h; add_header Vary Lang;
        return 200 '$http_host $http_x_forwarded_host $http_lang $request_uri $content_length';";
    let (_rig, _nginx, _edge, mut client) = start(server).await;
    for (path, fields) in [
        ("/a", &[("x-forwarded-host", "other.test")][..]),
        ("/b", &[("host", "site.test:1")]),
        ("/c", &[("lang", "de"), ("connection", "lang")]),
    ] {
        client.fetch("GET", path, fields).await;
        let expected = format!("{SITE} {SITE}  {path} ");
        assert_eq!(text(&client.get(path).await), expected);
    }
    let with_body = crate::support::request("GET", "/d", &[], crate::support::whole("x"));
    assert_eq!(outcome(&client.exchange(with_body).await), "bypass");
    for path in [
        "/d", "/d?", "/d?x", "//d", "/%64", "/D", "/x/../d", "/d;x.css",
    ] {
        assert_eq!(
            text(&client.get(path).await),
            format!("{SITE} {SITE}  {path} ")
        );
    }
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn one_range_is_served_from_a_stored_body() {
    let (_rig, nginx, _edge, mut client) = start("expires 1h;").await;
    nginx.write("a", "0123456789");
    let reply = client.fetch("GET", "/a", &[("range", "bytes=2-3")]).await;
    assert_eq!((outcome(&reply), text(&reply)), ("bypass", "23"));
    let all = client.get("/a").await;
    assert_eq!((outcome(&all), text(&all)), ("miss", "0123456789"));
    for (range, part, place) in [
        ("2-3", "23", "2-3"),
        ("8-99", "89", "8-9"),
        ("-1", "9", "9-9"),
    ] {
        let range = format!("bytes={range}");
        let fields = [("range", &*range), ("if-range", field(&all, "etag"))];
        let reply = client.fetch("GET", "/a", &fields).await;
        assert_eq!(
            (reply.status().as_u16(), outcome(&reply), text(&reply)),
            (206, "hit", part)
        );
        assert_eq!(field(&reply, "content-range"), format!("bytes {place}/10"));
    }
    for (fields, status) in [
        (&[("range", "bytes=10-")][..], 416),
        (&[("range", "bytes=0-1,4-5")], 206),
        (&[("range", "bytes=0-1"), ("if-range", "\"other\"")], 200),
    ] {
        let reply = client.fetch("GET", "/a", fields).await;
        assert_eq!(
            (reply.status().as_u16(), outcome(&reply)),
            (status, "bypass")
        );
    }
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn a_purge_takes_a_url_or_a_prefix() {
    let (_rig, _nginx, edge, mut client) = start(UNIQUE).await;
    let paths = ["/a", "/a?x", "/a/b", "/b"];
    for path in paths {
        client.get(path).await;
    }
    for (target, purged) in [
        ("/site.test/a", &["/a"][..]),
        ("/https://SITE.test:443/a?x", &["/a?x"]),
        ("/site.test/a/*", &["/a/b"]),
        ("/site.test/a*", &paths[..3]),
        ("/site.test/*", &paths),
        ("/other.test/*", &[]),
    ] {
        let reply = edge.admin("PURGE", target).await;
        assert_eq!(text(&reply), format!("purged {}\n", purged.len()));
        for path in paths {
            let missed = outcome(&client.get(path).await) == "miss";
            assert_eq!(missed, purged.contains(&path), "{path} after {target}");
        }
    }
    for target in ["/", "/site.test", "/site.test*", "/*.test/a", "///a"] {
        assert_eq!(edge.admin("PURGE", target).await.status(), 400, "{target}");
    }
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn a_change_that_succeeds_invalidates() {
    let server = "expires 1h; add_header Location $http_place;
        if ($http_fail) { return 403; } return 200 $request_id;";
    let (_rig, _nginx, _edge, mut client) = start(server).await;
    client.get("/a").await;
    for (method, path, fields, expected) in [
        ("POST", "/a", &[][..], "miss"),
        ("PUT", "/a", &[], "miss"),
        ("DELETE", "/a", &[], "miss"),
        ("POST", "/b", &[("place", "/a")], "miss"),
        ("POST", "/b", &[("place", "https://site.test/a")], "miss"),
        ("POST", "/b", &[("place", "https://other.test/a")], "hit"),
        ("POST", "/a", &[("fail", "1")], "hit"),
        ("OPTIONS", "/a", &[], "hit"),
    ] {
        assert_eq!(outcome(&client.fetch(method, path, fields).await), "bypass");
        assert_eq!(
            outcome(&client.get("/a").await),
            expected,
            "{method} {fields:?}"
        );
    }
}
