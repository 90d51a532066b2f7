//! The firewall, with the Core Rule Set and the usual harmless test strings.

use std::fs;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::{body::Frame, header::HeaderValue};
use serde_json::json;

use crate::support::{
    Body, Client, Nginx, Origin, Protocol, Rig, SITE, channel, request, response, text, whole,
};

#[tokio::test]
#[ignore = "needs nginx and modsecurity-crs"]
async fn blocking_stops_matches_before_the_origin_and_lets_browsers_through() {
    let (rig, nginx) = (Rig::new().await, Nginx::start("return 200 ok;").await);
    let edge = (rig.start(&format!("--origin {} --waf block", nginx.url()))).await;
    let mut passed = 0;
    for protocol in Protocol::ALL {
        let mut client = edge.client(protocol).await;
        for path in ["/", "/caf%C3%A9/a%3Fb.html?q=O%27Brien+%26+sons&page=2"] {
            assert_eq!(text(&client.fetch("GET", path, &BROWSER).await), "ok");
            passed += 1;
        }
        for ((kind, good), (_, bad)) in bodies("fine day").into_iter().zip(bodies(SQL)) {
            for body in [whole, streamed] {
                assert_eq!(post(&mut client, kind, body(good.clone())).await, 200);
                assert_eq!(post(&mut client, kind, body(bad.clone())).await, 403);
                passed += 1;
            }
        }
        for kind in [JSON, "text/xml", MULTIPART] {
            assert_eq!(post(&mut client, kind, whole("")).await, 200, "{kind}");
            assert_eq!(post(&mut client, kind, whole("<{")).await, 400, "{kind}");
            passed += 1;
        }
        let websocket = [("connection", "upgrade"), ("upgrade", "websocket")];
        for (path, fields) in [
            (XSS, &[][..]),
            (
                XSS,
                &websocket[..2 * usize::from(protocol == Protocol::Http1)],
            ),
            ("/?a=%00", &[]),
            ("/%ff?%ff=%ff%3Cscript%3E", &[]),
            ("/a%3F/.git/config", &[]),
            ("/", &[("cookie", "a=b"), ("cookie", &format!("c={SQL}"))]),
        ] {
            let reply = client.fetch("GET", path, fields).await;
            assert_eq!(reply.status(), 403, "{path} {fields:?}");
        }
    }
    assert_eq!(nginx.requests(passed).await.len(), passed);
    assert_eq!(edge.metric("waf_requests_total", &["\"matched"]).await, 0);
    assert_eq!(edge.metric("waf_requests_total", &["blocked"]).await, 34);
    assert!(edge.log().contains("942100 \"SQL Injection"));
    assert!(!edge.log().contains(SQL));

    let flags = format!("--origin {} --waf block --log debug", nginx.url());
    let edge = rig.start(&flags).await;
    let mut client = edge.client(Protocol::Http1).await;
    assert_eq!(
        post(&mut client, MULTIPART, whole(multipart(SQL))).await,
        403
    );
    assert!(edge.log().contains(SQL));
}

#[tokio::test]
#[ignore = "needs nginx and modsecurity-crs"]
async fn what_the_rules_cannot_read_is_refused() {
    let (rig, nginx) = (Rig::new().await, Nginx::start("return 200 ok;").await);
    let edge = (rig.start(&format!("--origin {} --waf block", nginx.url()))).await;
    let (form, many) = (format!("a={SQL}"), "a=1&".repeat(5000));
    let (nul, deep) = (format!("a=b\0&{form}"), "[".repeat(5000));
    let (json, attribute) = (json!({ "a": SQL }).to_string(), format!("<a b=\"{SQL}\"/>"));
    let wide: String = ENTITY.chars().flat_map(|letter| [letter, '\0']).collect();
    let wide = "<\0?\0p\0?\0>\0".to_owned() + &wide;
    let comma = multipart("tea").replace("--edge", "--edge,b");
    let apache = [("user-agent", "sqlmap (internal dummy connection)")];
    for protocol in Protocol::ALL {
        let reply = edge.client(protocol).await.fetch("GET", "/", &apache).await;
        assert_eq!(reply.status(), 403);
        for (fields, body, status) in [
            (&[("content-encoding", "gzip")][..], "a=1", 415),
            (&[("content-type", FORM), ("content-type", JSON)], "1", 400),
            (&[], &form, 403),
            (&[("content-type", "multipart/related")], &form, 403),
            (&[("content-type", FORM)], &nul, 403),
            (&[("content-type", FORM)], &many, 400),
            (&[("content-type", JSON)], &deep, 400),
            (&[("content-type", JSON)], r#"["\ud800' OR 1=1"]"#, 400),
            (&[("content-type", JSON)], r#"["\ud83d\ude00"]"#, 200),
            (&[("content-type", FORM)], &json, 403),
            (&[("content-type", FORM)], r#"{"a":"tea"}"#, 200),
            (&[("content-type", "text/xml")], &attribute, 403),
            (&[("content-type", "text/xml")], SOAP, 200),
            (&[("content-type", "text/xml")], LINKS, 200),
            (&[("content-type", "text/xml")], ENTITY, 400),
            (&[("content-type", "text/xml")], &wide, 400),
            (&[("content-type", &format!("{MULTIPART},b"))], &comma, 400),
            (&[("authorization", ""), ("cookie", "")], "", 200),
        ] {
            let request = request("POST", "/", fields, whole(body.to_owned()));
            let reply = edge.client(protocol).await.exchange(request).await;
            assert_eq!(reply.status(), status, "{fields:?}");
        }
        for (cookie, status) in [("tea", 200), (SQL, 403)] {
            let latin1 = [b"a=caf\xe9; b=", cookie.as_bytes()].concat();
            let mut request = request("GET", "/", &[], whole(""));
            (request.headers_mut()).insert("cookie", HeaderValue::from_bytes(&latin1).unwrap());
            let reply = edge.client(protocol).await.exchange(request).await;
            assert_eq!(reply.status(), status);
        }
    }
}

#[tokio::test]
#[ignore = "needs nginx and modsecurity-crs"]
async fn each_site_has_its_own_mode_and_a_cached_page_is_guarded_too() {
    let (rig, nginx) = (Rig::new().await, Nginx::start("expires 1h;").await);
    nginx.write("index.html", "ok");
    let tenant = &rig.service.operator;
    tenant.add_key("more", &["log.test", "open.test"]).await;
    let config = [
        site(SITE, &nginx.url(), "waf = 'block'"),
        site("log.test", &nginx.url(), "waf = 'log'"),
        site("open.test", &nginx.url(), ""),
    ];
    let edge = rig.configured(&config.concat()).await;
    // It tries to pass for other rules, and for another line.
    let forged = "%20%5Bid%20%227%22%5D%20%5Bmsg%20%22x%22%5D%0Aforged";
    let path = format!("/?{forged}={}{forged}", &XSS[4..]);
    for (name, status) in [(SITE, 403), ("log.test", 200), ("open.test", 200)] {
        assert_eq!(edge.get(name, &path).await.status(), status);
    }
    let lines = edge.accesses(3).await;
    let waf = |name: &str| &lines.iter().find(|it| it["site"] == name).unwrap()["waf"];
    assert_eq!(waf(SITE)["action"], "blocked");
    assert_eq!(waf("log.test")["action"], "would_block");
    assert!(waf("open.test").is_null());
    let rules = waf("log.test")["rules"].as_array().unwrap();
    assert!(rules.contains(&json!(941100)) && rules.contains(&json!(949110)));
    assert!(!rules.contains(&json!(7)) && !edge.log().contains("\nforged"));
    let labels = ["log.test", "would_block"];
    assert_eq!(edge.metric("waf_requests_total", &labels).await, 1);

    edge.get(SITE, "/").await;
    let mut client = edge.client(Protocol::Http2).await;
    let hit = client.get("/").await;
    assert_eq!(hit.headers()["cache-status"], "lurkt-edge; hit");
    let reply = client.fetch("GET", "/", &[("user-agent", "sqlmap")]).await;
    assert_eq!(reply.status(), 403);

    edge.reload().await.unwrap();
    assert_eq!(edge.log().matches("loaded a rule set").count(), 1);
}

#[tokio::test]
#[ignore = "needs modsecurity-crs"]
async fn a_body_over_the_limit_is_refused_unless_its_start_is_to_do() {
    let rig = Rig::new().await;
    let echo = Origin::start(|request| async {
        let body = request.into_body().collect().await.unwrap();
        response(200, &[], whole(body.to_bytes()))
    });
    let echo = echo.await;
    let config = |more| {
        site(
            SITE,
            &echo.url(),
            &format!("waf_body_limit = '1KiB'\n{more}"),
        )
    };
    let edge = rig.configured(&config("waf = 'block'")).await;
    let padding = " fine day".repeat(20_000);
    let send = async |protocol, kind, body| {
        let mut client = edge.client(protocol).await;
        (client.exchange(request("POST", "/", &[("content-type", kind)], body))).await
    };
    for protocol in Protocol::ALL {
        for body in [whole, streamed] {
            for (len, status) in [(1024, 200), (1025, 413)] {
                let form = format!("a={padding}")[..len].to_owned();
                assert_eq!(send(protocol, FORM, body(form)).await.status(), status);
            }
        }
    }
    assert_eq!(echo.requests(), 4);

    let start = "waf = 'block'\nwaf_large_bodies = 'inspect-start'";
    for (settings, refusal) in [(start, 403), ("waf = 'log'", 200)] {
        rig.write("edge.toml", config(settings));
        edge.reload().await.unwrap();
        let bad = bodies(&format!("../../etc/passwd {padding}"));
        for ((kind, good), (_, bad)) in bodies(&padding).into_iter().zip(bad).take(3) {
            for body in [whole, streamed] {
                let reply = send(Protocol::Http2, kind, body(good.clone())).await;
                assert!(text(&reply) == good, "{kind}: {}", reply.status());
                let reply = send(Protocol::Http2, kind, body(bad.clone())).await;
                assert_eq!(reply.status(), refusal, "{kind}");
            }
        }
    }
}

#[tokio::test]
#[ignore = "needs nginx and modsecurity-crs"]
async fn own_rules_are_reloaded_and_cannot_turn_blocking_off_or_write_requests() {
    let (rig, nginx) = (Rig::new().await, Nginx::start("return 200 ok;").await);
    let out = rig.path("out");
    fs::create_dir(&out).unwrap();
    let rules = format!(
        "SecRuleEngine DetectionOnly\r\nSecRequestBodyAccess Off\r\n\
        SecAuditEngine On\r\nSecAuditLog {0}/audit\r\nSecDebugLog {0}/debug\r\nSecDebugLogLevel 9\r\n\
        SecUploadDir {0}\r\nSecUploadKeepFiles On\r\nSecTmpSaveUploadedFiles On\r\n\
        Include more.conf\r\n",
        out.display()
    );
    rig.write("own.conf", rules);
    let rule = "SecRule ARGS \"@pmFromFile words\" \\\r\n \"id:1,phase:2,deny,status:418\"\r\n";
    rig.write("more.conf", rule);
    rig.write("words", "coffee\n");
    let settings = "waf = 'block'\nwaf_rules = ['own.conf', 'crs']";
    let edge = rig.configured(&site(SITE, &nginx.url(), settings)).await;
    let mut client = edge.client(Protocol::Http1).await;
    let mut order = async |drink| post(&mut client, MULTIPART, whole(multipart(drink))).await;
    assert_eq!([order("coffee").await, order("tea").await], [418, 200]);
    assert_eq!(order(SQL).await, 403);
    assert!(out.join("debug").exists(), "the settings were not read");
    for file in fs::read_dir(&out).unwrap().map(Result::unwrap) {
        assert_eq!(file.metadata().unwrap().len(), 0, "{file:?}");
    }

    rig.write("words", "tea\r\n");
    assert!(edge.reload().await.unwrap_err().contains("LF line ends"));
    rig.write("words", "tea\n");
    edge.reload().await.unwrap();
    assert_eq!([order("coffee").await, order("tea").await], [200, 418]);

    rig.write("more.conf", "# One.\n# Two.\nSecRool ARGS\n");
    let error = edge.reload().await.unwrap_err();
    for part in ["edge.toml: line 5", "more.conf", "Line: 3"] {
        assert!(error.contains(part), "{error}");
    }
    assert_eq!(order("tea").await, 418);
    rig.write("more.conf", "");
    edge.reload().await.unwrap();
    assert_eq!([order("tea").await, order(SQL).await], [200, 403]);
}

#[tokio::test]
async fn a_stalled_body_times_out_and_never_reaches_the_origin() {
    let rig = Rig::new().await;
    let origin = Origin::start(|_| async { response(200, &[], whole("")) }).await;
    rig.write("none.conf", "");
    let site = site(
        SITE,
        &origin.url(),
        "waf = 'block'\nwaf_rules = ['none.conf']",
    );
    let edge = rig
        .configured(&format!("idle_timeout = '1s'\n{site}"))
        .await;
    let (_sender, body) = channel();
    let mut client = edge.client(Protocol::Http2).await;
    assert_eq!(post(&mut client, FORM, body).await, 408);
    assert_eq!(origin.connections(), 0);
}

#[tokio::test]
async fn settings_that_would_protect_nothing_are_errors() {
    let rig = Rig::new().await;
    rig.write("marked.conf", "\u{feff}# A rule.\n");
    for (scheme, settings, mention) in [
        (
            "tcp",
            "waf = 'block'",
            "line 4: this setting is for an http",
        ),
        ("http", "waf = 'on'", "line 4: unknown variant"),
        ("http", "waf_rules = ['crs']", "line 4: this setting needs"),
        (
            "http",
            "waf_rules = []\nwaf = 'log'",
            "line 4: name at least",
        ),
        (
            "http",
            "waf_rules = ['*.x']\nwaf = 'log'",
            "there is no file",
        ),
        ("http", "waf_rules = ['.']\nwaf = 'log'", "add /*.conf"),
        ("http", "waf_rules = ['*.conf']\nwaf = 'log'", "byte order"),
        ("http", "waf_body_limit = '1GB'\nwaf = 'log'", "up to"),
    ] {
        let config = site(SITE, &format!("{scheme}://origin.invalid:1"), settings);
        let error = rig.check(config).await.unwrap_err();
        assert!(error.contains(mention), "{error}");
    }
}

fn site(name: &str, origin: &str, settings: &str) -> String {
    format!("[[site]]\nnames = ['{name}']\norigin = '{origin}'\n{settings}\n")
}

async fn post(client: &mut Client, kind: &str, body: Body) -> u16 {
    let request = request("POST", "/", &[("content-type", kind)], body);
    client.exchange(request).await.status().as_u16()
}

/// A body of unknown length.
fn streamed(text: String) -> Body {
    let (sender, body) = channel();
    tokio::spawn(async move {
        for piece in text.as_bytes().chunks(700) {
            let frame = Frame::data(Bytes::copy_from_slice(piece));
            let _ = sender.send(Ok(frame)).await;
        }
    });
    body
}

/// A value in each kind of body.
fn bodies(value: &str) -> [(&'static str, String); 4] {
    [
        (FORM, format!("a={}", value.replace(' ', "+"))),
        (JSON, json!({ "a": [{ "b": value }] }).to_string()),
        (MULTIPART, multipart(value)),
        ("application/xml", format!("<a><b>{value}</b></a>")),
    ]
}

fn multipart(value: &str) -> String {
    let part = "--edge\r\nContent-Disposition: form-data; name=";
    let file = "\"f\"; filename=\"a.txt\"\r\nContent-Type: text/plain\r\n\r\nwords";
    format!("{part}{file}\r\n{part}\"a\"\r\n\r\n{value}\r\n--edge--\r\n")
}

const SQL: &str = "1' OR '1'='1";
const XSS: &str = "/?q=%3Cscript%3Ealert(1)%3C/script%3E";
const ENTITY: &str = r#"<!DOCTYPE a [<!ENTITY e "tea">]><a>&e;</a>"#;
const SOAP: &str = r#"<s:Envelope xmlns:s="http://www.w3.org/2003/05/soap-envelope"
    s:encodingStyle="http://www.w3.org/2003/05/soap-encoding"><s:Body id="a-1" xml:lang="en"/></s:Envelope>"#;
const LINKS: &str = r#"<a><b type="application/xhtml+xml" href="https://site.test/a"/>
    <b href="../img/a.png"/><b href="data:image/png;base64,iVBORw0KGgo="/></a>"#;
const FORM: &str = "application/x-www-form-urlencoded";
const JSON: &str = "application/json; charset=utf-8";
const MULTIPART: &str = "multipart/form-data; boundary=edge";
const BROWSER: [(&str, &str); 8] = [
    (
        "user-agent",
        "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/131.0.0.0 Safari/537.36",
    ),
    ("accept", "text/html,application/xml;q=0.9,*/*;q=0.8"),
    ("accept-encoding", "gzip, deflate, br, zstd"),
    (
        "sec-ch-ua",
        "\"Chromium\";v=\"131\", \"Not_A Brand\";v=\"24\"",
    ),
    ("sec-ch-ua-mobile", "?0"),
    ("priority", "u=0, i"),
    ("referer", "https://site.test/search?q=tea"),
    ("cookie", "session=3f2a9c; theme=dark"),
];
