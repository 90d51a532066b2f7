//! Which edges the Service serves, and which Services an edge uses.

use lurkt_proto::admin::Admin;

use crate::{sites::saying, support::*};

async fn is_served(edge: &Edge) -> bool {
    edge.connect(Protocol::Http2, SITE).await.is_ok()
}

async fn health(edge: &Edge) -> u16 {
    edge.admin("GET", "/health").await.status().as_u16()
}

/// Why an edge with these flags does not start.
async fn refusal(rig: &Rig, origin: &Origin, flags: &str) -> String {
    let usual = "--service engine.toml --listen 127.0.0.1:0";
    let mut command = rig.command(&format!("{usual} --origin {} {flags}", origin.url()));
    let output = eventually(command.output()).await.unwrap();
    assert_eq!(output.status.code(), Some(1));
    String::from_utf8(output.stderr).unwrap()
}

#[tokio::test]
async fn a_revoked_edge_makes_no_further_handshake() {
    let (rig, origin) = (Rig::new().await, saying("hello").await);
    let edge = rig.front(&origin.url()).await;
    assert_eq!((is_served(&edge).await, health(&edge).await), (true, 200));
    let (tenant, name) = (None, "edge");
    rig.service
        .operator
        .admin(Admin::Revoke { tenant, name })
        .await;
    assert_eq!((is_served(&edge).await, health(&edge).await), (false, 503));
    assert!(refusal(&rig, &origin, "").await.contains("revoked"));

    // A new credential needs only a reload.
    let file = rig.path("engine.toml");
    rig.service.operator.add_engine("second", &file).await;
    edge.reload().await.unwrap();
    assert_eq!((is_served(&edge).await, health(&edge).await), (true, 200));
}

#[tokio::test]
async fn open_connections_outlast_an_outage_of_the_service() {
    let (mut rig, origin) = (Rig::new().await, saying("hello").await);
    let edge = rig.front(&origin.url()).await;
    let mut client = edge.client(Protocol::Http1).await;
    rig.service.stop().await;
    assert_eq!(health(&edge).await, 503);
    edge.reload().await.unwrap();
    assert_eq!(text(&client.get("/").await), "hello");
    rig.service.resume().await;
    until(async || is_served(&edge).await).await;
}

#[tokio::test]
async fn an_edge_does_not_use_a_service_that_lacks_the_expected_evidence() {
    let (rig, origin) = (Rig::new().await, saying("hello").await);
    let message = refusal(&rig, &origin, &format!("--expect tpm:{}", "aa".repeat(32))).await;
    assert!(message.contains("evidence is missing"), "{message}");
    let message = refusal(&rig, &origin, "--attest-interval 0").await;
    assert!(message.contains("1 to 1800 seconds"), "{message}");
}

#[cfg(feature = "tpm")]
#[tokio::test]
#[ignore = "needs swtpm and nginx"]
async fn a_key_is_served_only_to_an_edge_with_the_expected_measurement() {
    use lurkt::attest::{Attester, Expectation, Kind, Policy, RootName};
    use lurkt_proto::admin::Rule;
    use lurkt_testkit::Swtpm;

    let (rig, nginx) = (Rig::new().await, Nginx::start("return 200 hello;").await);
    let tpms = [Swtpm::start(), Swtpm::start()];
    let roots = tpms.each_ref().map(|tpm| format!("tpm:{}", tpm.tcti()));
    let root = roots[0].parse::<RootName>().unwrap().root();
    let evidence = Attester::start(root).unwrap().evidence();
    let policy = Policy::new(vec![Expectation {
        measurements: vec![evidence.verify(0).unwrap().measured().measurement.clone()],
        ..Expectation::new(Kind::Tpm)
    }]);
    let (name, rule) = ("site", Rule::Engines(Some(policy.unwrap())));
    rig.service
        .operator
        .admin(Admin::SetRule { name, rule })
        .await;

    // All three have the credential, and only the first is on the measured machine.
    let [right, wrong] = roots.map(|root| format!("--attest {root} --attest-interval 1"));
    let start = async |flags: &str| {
        rig.start(&format!("--origin {} {flags}", nginx.url()))
            .await
    };
    let edges = [start(&right).await, start(&wrong).await, start("").await];
    assert_eq!(text(&edges[0].get(SITE, "/").await), "hello");
    assert!(!is_served(&edges[1]).await && !is_served(&edges[2]).await);

    tpms[0].extend(7);
    until(async || !is_served(&edges[0]).await).await;
    assert!(!is_served(&start(&right).await).await);
    assert_eq!(nginx.requests(1).await, ["GET / 200"]);
}
