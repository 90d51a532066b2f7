//! Tenants share neither room nor content, before or after a reload.

use crate::{
    cache::{UNIQUE, outcome},
    support::{Edge, Nginx, Protocol, Rig, pattern, text},
};

async fn rig() -> Rig {
    let rig = Rig::new().await;
    let names = ["a.test", "b.test", "c.test"];
    rig.service.operator.add_key("all", &names).await;
    rig
}

fn site(name: &str, tenant: &str, origin: &Nginx) -> String {
    let origin = origin.url();
    format!(
        "[[site]]\nnames = ['{name}']\ntenant = '{tenant}'\norigin = '{origin}'\norigin_host = 'same'\n"
    )
}

async fn reload(rig: &Rig, edge: &Edge, config: &[String]) {
    rig.write("edge.toml", config.concat());
    edge.reload().await.unwrap();
}

async fn used(edge: &Edge, tenant: &str) -> u64 {
    edge.metric("cache_bytes", &[&format!("tenant=\"{tenant}\"")])
        .await
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn no_site_gets_anothers_content() {
    let (rig, nginx) = tokio::join!(rig(), Nginx::start(UNIQUE));
    let sites = [("a.test", "one"), ("b.test", "two"), ("c.test", "one")];
    let config = sites.map(|(name, tenant)| site(name, tenant, &nginx));
    let edge = rig.configured(&config.concat()).await;
    // One connection asks for all three, and their origin cannot tell them apart.
    let mut client = edge.connect(Protocol::Http2, "a.test").await.unwrap();
    let mut bodies = Vec::new();
    for (name, _) in sites {
        client.host = name.into();
        let reply = client.get("/page").await;
        assert!(reply.status() == 200 && !bodies.contains(reply.body()));
        bodies.push(reply.into_body());
    }
    assert_eq!(text(&edge.admin("PURGE", "/a.test/*").await), "purged 1\n");
    for ((name, _), body) in sites.iter().zip(&bodies).skip(1) {
        assert_eq!(edge.get(name, "/page").await.body(), body);
    }
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn a_name_that_moves_leaves_its_content_behind() {
    let (rig, old, new) = tokio::join!(rig(), Nginx::start(UNIQUE), Nginx::start(UNIQUE));
    let others = site("b.test", "one", &old) + &site("c.test", "two", &old);
    let first = site("a.test", "one", &old);
    let edge = rig.configured(&format!("{others}{first}")).await;
    let mut seen = vec![edge.get("a.test", "/").await.into_body()];
    edge.get("b.test", "/").await;
    // To another tenant, origin and key, and back from each.
    for moved in [
        site("a.test", "two", &old),
        site("a.test", "one", &new),
        first.clone() + "key = 'all'\n",
    ] {
        for config in [moved, first.clone()] {
            reload(&rig, &edge, &[others.clone(), config]).await;
            let reply = edge.get("a.test", "/").await;
            assert!(reply.status() == 200 && !seen.contains(reply.body()));
            assert_eq!(outcome(&edge.get("a.test", "/").await), "hit");
            seen.push(reply.into_body());
        }
    }
    assert_eq!(outcome(&edge.get("b.test", "/").await), "hit");
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn a_flood_evicts_only_its_own_tenant_and_a_full_cache_still_admits() {
    let (rig, nginx) = tokio::join!(rig(), Nginx::start("expires 1h;"));
    nginx.write("file", pattern(50_000));
    let sites = site("a.test", "one", &nginx) + &site("b.test", "two", &nginx);
    let edge = rig
        .configured(&format!("cache.memory = '2MiB'\n{sites}"))
        .await;
    let mut quiet = edge.connect(Protocol::Http1, "a.test").await.unwrap();
    let mut loud = edge.connect(Protocol::Http1, "b.test").await.unwrap();
    for number in 0..15 {
        quiet.get(&format!("/file?{number}")).await;
    }
    for number in 0..100 {
        for expected in ["miss", "hit"] {
            assert_eq!(
                outcome(&loud.get(&format!("/file?{number}")).await),
                expected
            );
        }
    }
    assert!((900_000..=1 << 20).contains(&used(&edge, "two").await));
    for number in 0..15 {
        assert_eq!(outcome(&quiet.get(&format!("/file?{number}")).await), "hit");
    }
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn a_new_tenant_shrinks_the_others_shares_and_empties_none() {
    let (rig, nginx) = tokio::join!(rig(), Nginx::start("expires 1h;"));
    nginx.write("file", pattern(50_000));
    let first = format!("cache.memory = '1MiB'\n{}", site("a.test", "one", &nginx));
    let edge = rig.configured(&first).await;
    let mut client = edge.connect(Protocol::Http1, "a.test").await.unwrap();
    for number in 0..15 {
        client.get(&format!("/file?{number}")).await;
    }
    let before = used(&edge, "one").await;
    assert!(before > 750_000);
    let second = site("b.test", "two", &nginx);
    let own_quota = "[tenant.two]\nmemory = '8MiB'\n".to_owned();
    reload(&rig, &edge, &[first.clone(), second.clone(), own_quota]).await;
    assert_eq!(used(&edge, "one").await, before);
    reload(&rig, &edge, &[first, second]).await;
    assert!((400_000..=1 << 19).contains(&used(&edge, "one").await));
}
