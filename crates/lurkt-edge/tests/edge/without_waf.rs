//! A build that has no firewall.

use crate::support::Rig;

#[tokio::test]
async fn a_site_that_asks_for_a_firewall_is_refused() {
    let (rig, site) = (Rig::new().await, "[[site]]\norigin = 'http://a.invalid'\n");
    rig.check(site).await.unwrap();
    let error = rig.check(format!("{site}waf = 'log'")).await.unwrap_err();
    assert!(error.contains("line 3: this lurkt-edge has no firewall"));
}
