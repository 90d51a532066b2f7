//! The secrets that an accountable key's receipts hold.

use super::*;

#[tokio::test]
async fn only_the_owner_gets_the_secrets_and_only_of_that_key() {
    let live = attested(Options::default()).await;
    let call = add_key(&live, "site", Mode::Active, accountable(600)).await;
    add_key(&live, "other", Mode::Active, accountable(600)).await;
    let edge = live.enrol("edge", live.tcp()).await;
    let reply = Session::open(&edge)
        .await
        .unwrap()
        .call(&call.request())
        .await;
    let Ok(Reply::Handshake(_, closing)) = reply else {
        panic!()
    };
    let escrow = &receipts(&live)[0].escrow;
    let ask = async |who: &Credential, request| {
        Session::open(who)
            .await
            .unwrap()
            .call(&Request::Admin(request))
            .await
    };
    let recover = |name| Admin::Recover { name, escrow };
    let (owner, gone) = (
        live.credential(&live.operator, live.tcp()),
        Some(Refusal::NotRecoverable.into()),
    );

    let Ok(Reply::Secrets(secrets)) = ask(&owner, recover("site")).await else {
        panic!()
    };
    assert_eq!(*secrets.server_traffic, **closing.application.server);
    let holds = |bytes: &[u8]| {
        bytes
            .windows(32)
            .any(|it| it == &secrets.server_traffic[..32])
    };
    assert!(holds(&closing.application.server) && !holds(&contents(&live)[0]));
    assert_eq!(ask(&owner, recover("other")).await.err(), gone);
    assert_eq!(
        ask(&edge, recover("site")).await.err(),
        Some(Refusal::Forbidden.into())
    );

    let (boss, site) = (lurkt::link::Identity::generate().unwrap(), identity());
    let (tenant, admin, key) = ("acme", "boss", boss.public());
    live.admin(Admin::AddTenant { tenant, admin, key }).await;
    let boss = live.credential(&boss, live.tcp());
    ask(&boss, import("site", Mode::Active, &site))
        .await
        .unwrap();
    let own = call_for(ask(&boss, set("site", accountable(600))).await.unwrap());
    let engine = lurkt::link::Identity::generate().unwrap();
    let (name, key, role) = ("edge", engine.public(), Role::Engine(ALL));
    ask(&boss, Admin::AddMember { name, key, role })
        .await
        .unwrap();
    handshakes(&live.credential(&engine, live.tcp()), &own, 1)
        .await
        .unwrap();
    assert_eq!(ask(&boss, recover("site")).await.err(), gone);

    for receipts in [Receipts::On, accountable(600)] {
        live.admin(set("site", receipts)).await;
        assert_eq!(ask(&owner, recover("site")).await.err(), gone);
    }
}

#[test]
fn secrets_go_with_the_window_and_no_clock_brings_them_back_once_wiped() {
    let (rig, clock) = Rig::clocked(Settings::default());
    let mut admin = rig.admin();
    let call = admin.add_key("site");
    assert_eq!(
        admin.admin(set("site", Receipts::On)).err(),
        Some(Refusal::NoEvidence)
    );
    let Ok(Reply::Prepared(subject, _)) =
        rig.ask(&Request::Attest(Attest::Prepare { target: None }))
    else {
        panic!()
    };
    let (key, quote) = (
        subject.key,
        lurkt_evidence::Quote::test(MEASUREMENT, &subject.report_data()),
    );
    rig.ask(&Request::Attest(Attest::Install { key, quote }))
        .unwrap();
    admin.admin(set("site", accountable(60))).unwrap();

    let member = admin.add_engine("edge");
    let mut engine = rig.connect(&member);
    std::io::Write::write_all(
        &mut engine.tls.writer(),
        &crate::peer::framed(&call.request()),
    )
    .unwrap();
    let (link, input) = (engine.id, &engine.output());
    let turn = rig.turn(Operate::Link { link, input }).unwrap();
    let escrow = &turn.receipts[0].unverified().unwrap().escrow;
    for (seconds, opens) in [(59, true), (60, false), (0, true), (120, false), (0, false)] {
        clock.set(EPOCH + seconds * 1000);
        rig.operate(Operate::Tick).unwrap();
        let outcome = admin.admin(Admin::Recover {
            name: "site",
            escrow,
        });
        assert_eq!(
            outcome.err(),
            (!opens).then_some(Refusal::NotRecoverable),
            "{seconds}"
        );
    }

    // A host that starts the Service without evidence cannot use the key.
    rig.restart();
    assert_eq!(
        rig.connect(&member).refusal(&call),
        Some(Refusal::NoEvidence)
    );
}
