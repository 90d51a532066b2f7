//! Many sites, keys and tenants on one edge.

use lurkt_proto::admin::Admin;
use lurkt_testkit::RemoteService;

use crate::support::*;

pub(crate) async fn saying(word: &'static str) -> Origin {
    Origin::start(move |_| async move { response(200, &[], whole(word)) }).await
}

pub(crate) fn site(name: &str, origin: &str, more: &str) -> String {
    format!("[[site]]\nnames = ['{name}']\norigin = '{origin}'\n{more}\n")
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn each_site_has_its_key_and_origin_and_a_foreign_host_gets_421() {
    let rig = Rig::new().await;
    let (mut config, mut sites) = (String::new(), Vec::new());
    for name in ["a", "b", "c"] {
        let (tenant, host) = (rig.service.tenant(name).await, format!("{name}.test"));
        // Each also has a certificate for the first one's name, which must not get it that site.
        let identity = tenant.add_key("site", &[&host, "a.test"]).await;
        tenant
            .add_engine("edge", &rig.path(&format!("{name}.toml")))
            .await;
        let nginx = Nginx::start(&format!("expires 1h; return 200 {name};")).await;
        config += &site(
            &host,
            &nginx.url(),
            &format!("service = '{name}.toml'\nkey = 'site'"),
        );
        sites.push((name, host, identity, nginx));
    }
    let edge = rig.configured(&config).await;
    for protocol in Protocol::ALL {
        for (name, host, identity, _) in &sites {
            let tls = protocol.tls(edge.address(), host).await.unwrap();
            assert_eq!(tls.get_ref().1.peer_certificates().unwrap(), identity.chain);
            assert_eq!(
                text(&Client::over(tls, protocol, host).await.get("/").await),
                *name
            );
            let others = [
                "a.test",
                "b.test",
                "c.test",
                "unknown.test",
                "127.0.0.1",
                "[::1]",
            ];
            for other in others.into_iter().filter(|other| other != host) {
                let mut client = edge.connect(protocol, host).await.unwrap();
                client.get("/").await;
                client.host = other.into();
                assert_eq!(client.get("/").await.status(), 421, "{other} on {host}");
            }
        }
    }
    for (.., nginx) in &sites {
        assert_eq!(nginx.requests(1).await, ["GET / 200"]);
    }
    let refused = Protocol::Http1.tls(edge.address(), "unknown.test").await;
    assert!(
        refused
            .unwrap_err()
            .to_string()
            .contains("UnrecognisedName")
    );
}

#[tokio::test]
async fn a_connection_serves_the_names_of_its_certificate() {
    let rig = Rig::new().await;
    let hosts = ["*.wild.test", "deep.er.wild.test"];
    rig.service.operator.add_key("wild", &hosts).await;
    let origins = [
        saying("exact").await,
        saying("wild").await,
        saying("rest").await,
    ];
    let config = [
        site("WWW.wild.test", &origins[0].url(), ""),
        site("*.wild.test", &origins[1].url(), ""),
        site(
            "raw.wild.test",
            &format!("tcp://{}", origins[0].address),
            "",
        ),
        format!("[[site]]\norigin = '{}'", origins[2].url()),
    ];
    let edge = rig.configured(&config.concat()).await;
    let mut client = edge
        .connect(Protocol::Http2, "any.wild.test")
        .await
        .unwrap();
    let misdirected = "421 Misdirected Request\n";
    for (host, answer) in [
        ("www.wild.test", "exact"),
        ("WWW.Wild.test.:443", "exact"),
        ("other.wild.test", "wild"),
        ("deep.er.wild.test", "rest"),
        ("wild.test", misdirected),
        ("raw.wild.test", misdirected),
        (SITE, misdirected),
    ] {
        client.host = host.into();
        assert_eq!(text(&client.get("/").await), answer, "{host}");
    }
    assert_eq!(text(&edge.get(SITE, "/").await), "rest");
}

#[tokio::test]
async fn no_tenant_can_stop_a_start_or_a_reload() {
    let (rig, origin) = (Rig::new().await, saying("hello").await);
    let mut absent = RemoteService::start().await;
    let (revoked, keyless) = (rig.service.tenant("r").await, rig.service.tenant("k").await);
    let mut config = site(SITE, &origin.url(), "");
    for (name, tenant) in [
        ("absent", &absent.operator),
        ("revoked", &revoked),
        ("keyless", &keyless),
    ] {
        let host = format!("{name}.test");
        tenant.add_key("site", &[&host]).await;
        tenant
            .add_engine("edge", &rig.path(&format!("{name}.toml")))
            .await;
        config += &site(
            &host,
            &origin.url(),
            &format!("service = '{name}.toml'\nkey = 'site'"),
        );
    }
    let running = rig.configured(&config).await;
    assert!(!running.log().contains("WARN"));
    absent.stop().await;
    revoked
        .admin(Admin::Revoke {
            tenant: None,
            name: "edge",
        })
        .await;
    keyless.admin(Admin::RemoveKey { name: "site" }).await;

    let started = rig.configured(&config).await;
    for line in ["line 8: ", "line 13: ", "line 19: "] {
        assert!(started.log().contains(line), "{line}");
    }
    for edge in [&running, &started] {
        edge.reload().await.unwrap();
        assert_eq!(text(&edge.get(SITE, "/").await), "hello");
        assert_eq!(edge.admin("GET", "/health").await.status(), 200);
    }
    // They come back with no help from the edge's operator.
    absent.resume().await;
    keyless.add_key("site", &["keyless.test"]).await;
    for host in ["absent.test", "keyless.test"] {
        until(async || started.connect(Protocol::Http1, host).await.is_ok()).await;
    }

    // An edit that would take down a running site is the operator's to undo.
    rig.write("edge.toml", config.replace("keyless.toml", "revoked.toml"));
    assert!(started.reload().await.unwrap_err().contains("line 18: "));
    assert_eq!(text(&started.get("keyless.test", "/").await), "hello");
}

#[tokio::test]
async fn the_edges_own_service_must_answer_at_the_start() {
    let (mut rig, origin) = (Rig::new().await, saying("hello").await);
    rig.service.stop().await;
    let message = rig.check(site(SITE, &origin.url(), "")).await.unwrap_err();
    assert!(
        message.contains("engine.toml: cannot use the remote Service"),
        "{message}"
    );
}
