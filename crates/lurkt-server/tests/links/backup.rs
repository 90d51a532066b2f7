//! Backups: who gets one, what it holds, and what is refused as one.

use lurkt_evidence::sha256;
use lurkt_proto::{
    Answer, Refusal, Reply, Request,
    admin::{Admin, Receipts, Rule},
    backup::{Contents, Cursor, Page, Previous, Reason, Restored},
    change::{Change, StoredKey},
    frame,
    link::Role,
    operate::Operate,
};
use lurkt_server::backup::{Backup, Error, Reach, RecoveryKey, Writer};
use lurkt_testkit::{TestHost, on_every_host};

use crate::{peer::*, rig::*};

on_every_host!(
    a_backup_serves_the_same_engines_on_another_backend,
    only_a_tenants_administrator_sets_its_key_or_gets_its_backup,
);

fn a_backup_serves_the_same_engines_on_another_backend(host: TestHost) {
    let other = match host {
        TestHost::Ring => TestHost::InProcess,
        _ => TestHost::Ring,
    };
    for (from, to) in [(host, other), (other, host)] {
        let old = Rig::new(from);
        let (mut admin, mut boss) = (old.admin(), old.connect(&old.add_tenant("acme")));
        let (site, shop) = (admin.add_key("site"), boss.add_key("shop"));
        let (edge, till) = (admin.add_engine("edge"), boss.add_engine("till"));
        let gone = admin.add_engine("gone");
        admin.revoke("gone").unwrap();
        let keys = [keygen(&mut admin), keygen(&mut boss)];
        let backup = Backup::open(&file(&pages(&mut admin)), &keys).unwrap();

        let mut new = Rig::new(to);
        new.relaunch();
        new.disk.borrow_mut().clear();
        for change in backup.changes() {
            let Ok(Reply::Records(records)) = new.operate(Operate::Restore(&change.encode()))
            else {
                panic!("no record was made");
            };
            let records = records.into_iter().map(|it| (it.id, it.bytes.into_vec()));
            new.disk.borrow_mut().extend(records);
        }
        let identity = backup.identity().unwrap();
        let Ok(Reply::Root(root, service)) = new.operate(Operate::Restored(identity)) else {
            panic!("no root was made");
        };
        assert_eq!(service, old.service);
        new.root = root.into_vec();
        new.restart();
        new.connect(&edge).handshake(&site).unwrap();
        new.connect(&till).handshake(&shop).unwrap();
        assert_eq!(new.connect(&gone).status(), Err(Refusal::Unauthorised));
        // The recovery keys are still set, and the state takes changes.
        let mut admin = new.connect(&old.operator);
        admin.revoke("edge").unwrap();
        Backup::open(&file(&pages(&mut admin)), &keys).unwrap();
    }
}

fn only_a_tenants_administrator_sets_its_key_or_gets_its_backup(host: TestHost) {
    let rig = Rig::new(host);
    let (mut admin, mut boss) = (rig.admin(), rig.connect(&rig.add_tenant("acme")));
    let mut engine = rig.connect(&admin.add_engine("edge"));
    let refusal = admin.admin(Admin::Backup(None)).err();
    assert_eq!(refusal, Some(Refusal::NoRecoveryKey));
    let (own, other) = ([keygen(&mut admin)], [keygen(&mut boss)]);
    let redirect = |previous| Admin::SetRecovery(other[0].public().clone(), previous);
    for request in [redirect(Previous::Lost), Admin::Backup(None)].map(Request::Admin) {
        assert_eq!(rig.ask(&request).err(), Some(Refusal::Forbidden));
        assert_eq!(engine.ask(&request).err(), Some(Refusal::Forbidden));
    }
    let from = Cursor {
        tenant: "default".into(),
        after: None,
    };
    let refusal = boss.admin(Admin::Backup(Some(from))).err();
    assert_eq!(refusal, Some(Refusal::Forbidden));
    for previous in [Previous::None, other[0].unlock()] {
        let refusal = admin.admin(redirect(previous)).err();
        assert_eq!(refusal, Some(Refusal::OtherRecoveryKey));
    }

    let tenants = Backup::open(&file(&pages(&mut boss)), &other).unwrap();
    assert!(tenants.identity().is_none() && tenants.tenants.keys().eq(["acme"]));
    let operators = Backup::open(&file(&pages(&mut admin)), &own).unwrap();
    for change in operators.tenants["default"].changes() {
        assert_eq!(restore(&mut boss, &change).err(), Some(Refusal::Forbidden));
    }
    for change in tenants.changes() {
        assert_eq!(restore(&mut admin, &change).err(), Some(Refusal::Forbidden));
    }
    // With the public half, the host could forge a backup.
    assert!(!holds(&rig.seen.borrow(), &own[0].public().share));
    assert!(holds(&rig.seen.borrow(), &other[0].public().share));
}

#[test]
fn a_recovery_key_opens_only_its_tenants_keys_that_may_leave() {
    let rig = Rig::new(TestHost::InProcess);
    let (mut admin, mut boss) = (rig.admin(), rig.connect(&rig.add_tenant("acme")));
    let mut idle = rig.connect(&rig.add_tenant("idle"));
    let secrets = [(); 5].map(|()| identity());
    admin.import("old", &secrets[0]).unwrap();
    keygen(&mut admin);
    let keys = [keygen(&mut admin), keygen(&mut boss)];
    admin.import("site", &secrets[1]).unwrap();
    admin.import("stays", &secrets[2]).unwrap();
    boss.import("shop", &secrets[3]).unwrap();
    idle.import("idle", &secrets[4]).unwrap();
    let (name, rule) = ("stays", Rule::NeverLeaves);
    admin.admin(Admin::SetRule { name, rule }).unwrap();

    let pages = pages(&mut admin);
    let found = |bytes: &[u8]| secrets.each_ref().map(|it| holds(bytes, &it.pkcs8[36..68]));
    let opened = |key: &RecoveryKey| {
        let parcels = pages
            .iter()
            .flat_map(|it| it.tenants.iter().chain([&it.own]));
        let contents = parcels.filter_map(|parcel| key.open(parcel));
        found(&contents.flat_map(|it| it.to_vec()).collect::<Vec<_>>())
    };
    assert_eq!(opened(&keys[0]), [false, true, false, false, false]);
    assert_eq!(opened(&keys[1]), [false, false, false, true, false]);
    assert_eq!(found(&file(&pages)), [false; 5]);

    let backup = Backup::open(&file(&pages), &keys[..1]).unwrap();
    let summary = |name: &str| {
        let tenant = &backup.tenants[name];
        let mut omitted = Vec::from_iter(
            tenant
                .omitted
                .iter()
                .map(|it| (it.key.as_deref(), it.reason)),
        );
        omitted.sort_by_key(|(key, _)| *key);
        (tenant.reach, omitted)
    };
    let own = vec![
        (Some("old"), Reason::LostRecoveryKey),
        (Some("stays"), Reason::NeverLeaves),
    ];
    assert_eq!(summary("default"), (Reach::Whole, own));
    assert_eq!(summary("acme"), (Reach::Locked, vec![]));
    assert_eq!(
        summary("idle"),
        (Reach::Members, vec![(None, Reason::NoRecoveryKey)])
    );
}

#[test]
fn pages_that_are_cut_reordered_mixed_or_forged_are_refused() {
    let rig = Rig::new(TestHost::InProcess);
    let (mut admin, mut boss) = (rig.admin(), rig.connect(&rig.add_tenant("acme")));
    let keys = [keygen(&mut admin), keygen(&mut boss)];
    for link in [&mut admin, &mut boss] {
        (0..7).for_each(|i| drop(link.add_key(&format!("k{i}"))));
        for key in link.key_pages().concat() {
            link.admin(pad_chain(&key, 50_000)).unwrap();
        }
    }
    let earlier = pages(&mut admin);
    boss.add_engine("till");
    let pages = pages(&mut admin);
    assert_eq!((earlier.len(), pages.len()), (6, 6));
    let whole = Backup::open(&file(&pages), &keys).unwrap();
    let restored = whole.changes().filter(|it| matches!(it, Change::Key(_)));
    assert_eq!(restored.count(), 14);

    // Each of these files has a checksum that is right.
    let refused = |pages: &[&Page], keys: &[RecoveryKey]| {
        let opened = Backup::open(&file(pages.iter().copied()), keys);
        assert!(matches!(opened, Err(Error::Damaged(_))));
    };
    refused(&[], &keys);
    for (i, page) in pages.iter().enumerate() {
        type Edit<'a> = &'a dyn Fn(&mut Vec<usize>);
        let edits: [Edit<'_>; 4] = [
            &|order| _ = order.remove(i),
            &|order| order.insert(i, i),
            &|order| order.swap(i, if i == 5 { 4 } else { i + 1 }),
            &|order| order[i] += 6,
        ];
        for (kind, edit) in edits.into_iter().enumerate() {
            let mut order = Vec::from_iter(0..6);
            edit(&mut order);
            let all = Vec::from_iter(pages.iter().chain(&earlier));
            let edited = Vec::from_iter(order.into_iter().map(|i| all[i]));
            refused(&edited, &keys[..1]);
            // A tenant notices too, unless its own pages are all there and in order.
            if page.tenants.is_some() && kind != 2 {
                refused(&edited, &keys[1..]);
            }
        }
    }

    // A tenant can make parcels for its own key, but cannot put them in an operator's backup.
    let place = pages.iter().position(|it| it.tenants.is_some()).unwrap();
    let inner = keys[1]
        .open(pages[place].tenants.as_ref().unwrap())
        .unwrap();
    let forge = |changes: Vec<&[u8]>, keys: &[RecoveryKey]| {
        let contents = Contents {
            changes,
            ..frame::decode(&inner).unwrap()
        };
        let forged = Page {
            own: pages[place].own.clone(),
            tenants: Some(seal(&contents, keys.last().unwrap()).into()),
            state: contents.state,
            next: None,
            omitted: Vec::new(),
        };
        let mut edited = Vec::from_iter(&pages);
        edited[place] = &forged;
        Backup::open(&file(edited), keys).map(drop)
    };
    forge(vec![], &keys[1..]).unwrap();
    assert!(matches!(forge(vec![], &keys), Err(Error::Damaged(_))));
    let foreign = whole.tenants["default"].changes().last().unwrap().encode();
    assert!(matches!(
        forge(vec![&foreign], &keys[1..]),
        Err(Error::Damaged(_))
    ));
}

#[test]
fn a_tenants_key_speaks_for_nobody_else_whatever_owner_its_page_names() {
    let rig = Rig::new(TestHost::InProcess);
    let (mut admin, mut boss) = (rig.admin(), rig.connect(&rig.add_tenant("acme")));
    let mut other = rig.connect(&rig.add_tenant("zeta"));
    let keys = [keygen(&mut admin), keygen(&mut boss), keygen(&mut other)];
    let (all, zetas) = (pages(&mut admin), pages(&mut other));
    let inner = |key: &RecoveryKey| {
        let mut parcels = all.iter().filter_map(|page| page.tenants.as_ref());
        &parcels.find(|it| key.open(it).is_some()).unwrap()[..]
    };
    let known = keys[1].open(inner(&keys[1])).unwrap();
    let start = |tenant: &str| Cursor {
        tenant: tenant.into(),
        after: None,
    };
    // A parcel for the key of `acme`, which takes only that key and the tenants' names.
    let forge = |owner, from, first, next, enclosed| {
        let contents = Contents {
            owner,
            first,
            from,
            next,
            enclosed,
            changes: Vec::new(),
            ..frame::decode(&known).unwrap()
        };
        seal(&contents, &keys[1])
    };
    let opens = |parcels: &[(&[u8], Option<&[u8]>)], keys| {
        let pages = Vec::from_iter(parcels.iter().map(|(own, tenants)| Page {
            own: own.to_vec().into(),
            tenants: tenants.map(|it| it.to_vec().into()),
            state: all[0].state,
            next: None,
            omitted: Vec::new(),
        }));
        match Backup::open(&file(&pages), keys) {
            Err(Error::Damaged(_)) => false,
            opened => opened.map(|_| true).unwrap(),
        }
    };
    let [a, b, c] = [0, 1, 2].map(|i| (&all[i].own[..], all[i].tenants.as_ref().map(|it| &it[..])));
    assert!(opens(&[a, b, c], &keys[..2]));

    let second = all[0].next.clone().unwrap();
    let as_operator = forge("default", second, false, None, None);
    let as_tenant = forge("new", start("new"), true, None, None);
    let moved = [a.0, b.0, c.0, &as_tenant].map(|it| (&[0][..], Some(it)));
    let about_zeta = forge("default", start("zeta"), true, None, None);
    let (next, zeta) = (Some(start("zeta")), inner(&keys[2]));
    let before = forge("default", start("zeta"), true, next, None);
    let around = forge("default", start("zeta"), false, None, Some(sha256(zeta)));
    let outcomes = [
        opens(&[a, (&as_operator, None)], &keys[..2]),
        opens(&[a, b, c, (&as_tenant, None)], &keys[..2]),
        opens(&moved, &keys[..2]),
        opens(&[(&zetas[0].own, None), (&about_zeta, None)], &keys[1..]),
        opens(&[(&before, None), (&around, Some(zeta))], &keys[1..]),
    ];
    assert_eq!(outcomes, [false; 5]);
}

#[test]
fn no_changed_or_cut_file_opens() {
    let rig = Rig::new(TestHost::InProcess);
    let (mut admin, mut boss) = (rig.admin(), rig.connect(&rig.add_tenant("acme")));
    let keys = [keygen(&mut admin), keygen(&mut boss)];
    let whole = file(&pages(&mut admin));
    assert!(keys.chunks(1).all(|key| Backup::open(&whole, key).is_ok()));
    let mut rng = fastrand::Rng::with_seed(1);
    for place in (0..20).chain((20..whole.len() - 32).step_by(23)) {
        let mut changed = whole.clone();
        changed[place] ^= 1 << rng.u8(..8);
        for key in keys.chunks(1) {
            assert!(Backup::open(&changed, key).is_err(), "{place}");
            assert!(Backup::open(&whole[..place], key).is_err(), "{place}");
        }
        // Not with a new checksum either.
        changed.truncate(whole.len() - 32);
        changed.extend(sha256(&changed));
        assert!(Backup::open(&changed, &keys[..1]).is_err(), "{place}");
    }
}

#[test]
fn a_key_comes_back_without_its_token_or_evidence_but_signs_nothing() {
    let rig = Rig::new(TestHost::InProcess);
    let mut admin = rig.admin();
    let (call, keys) = (admin.add_key("site"), [keygen(&mut admin)]);
    let mut engine = rig.connect(&admin.add_engine("edge"));
    let backup = Backup::open(&file(&pages(&mut admin)), &keys).unwrap();
    let edits: [(fn(&mut StoredKey<'_>), _); 3] = [
        (|_| (), None),
        (
            |key| key.particulars.rules.receipts = Receipts::On,
            Some(Refusal::NoEvidence),
        ),
        (
            |key| (key.particulars.in_token, key.secret) = (true, b"pkcs11:object=site"),
            Some(Refusal::NoToken),
        ),
    ];
    for (edit, refusal) in edits {
        admin.admin(Admin::RemoveKey { name: "site" }).unwrap();
        let Some(Change::Key(mut key)) = backup.changes().last() else {
            panic!("the key is not the last part");
        };
        edit(&mut key);
        let outcome = restore(&mut admin, &Change::Key(key));
        assert!(matches!(outcome, Ok(Reply::Restored(Restored::Added))));
        assert_eq!(engine.refusal(&call), refusal);
    }
}

#[test]
fn a_restored_revocation_leaves_another_tenant_free_to_add_members() {
    let rig = Rig::new(TestHost::InProcess);
    let acme = rig.add_tenant("acme");
    let (till, keys) = (
        rig.connect(&acme).add_engine("till"),
        [keygen(&mut rig.admin())],
    );
    let earlier = rig.disk.borrow().clone();
    rig.connect(&acme).revoke("till").unwrap();
    let backup = Backup::open(&file(&pages(&mut rig.admin())), &keys).unwrap();
    rig.disk.replace(earlier);
    rig.restart();
    assert!(rig.connect(&till).status().is_ok());
    let mut changes = backup.changes();
    let revocation = changes.find(|it| it.subject()[2] == "till").unwrap();
    let outcome = restore(&mut rig.admin(), &revocation);
    assert!(matches!(outcome, Ok(Reply::Restored(Restored::Revoked))));
    assert_eq!(rig.connect(&till).status(), Err(Refusal::Unauthorised));
    assert!(rig.connect(&acme).add_member("new", Role::Admin).is_ok());
}

#[cfg(target_arch = "x86_64")]
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the rig that enclave/check builds"]
async fn a_backup_becomes_an_enclaves_state() {
    use lurkt_server::{Host, Meta, Options, Protect, Server};
    let rig = Rig::new(TestHost::InProcess);
    let mut admin = rig.admin();
    admin.add_key("site");
    let keys = [keygen(&mut admin)];
    let backup = Backup::open(&file(&pages(&mut admin)), &keys).unwrap();
    let dir = tempfile::tempdir().unwrap();
    let protect = Protect::Enclave(lurkt_testkit::enclave::usual());
    lurkt_server::restore(&dir, &protect, &backup, None).unwrap();
    assert_eq!(Meta::read(&dir).unwrap().service, rig.service);
    let options = Options {
        host: Host::Sgx,
        protect,
        ..Options::default()
    };
    Server::start(dir.path(), options)
        .await
        .unwrap()
        .shutdown()
        .await;
}

/// Sets a new recovery key, giving up any other.
fn keygen(admin: &mut Link<'_>) -> RecoveryKey {
    let key = RecoveryKey::generate().unwrap();
    let request = Admin::SetRecovery(key.public().clone(), Previous::Lost);
    admin.admin(request).map(|_| key).unwrap()
}

fn pages(admin: &mut Link<'_>) -> Vec<Page> {
    let mut fetch = |from| match admin.admin(Admin::Backup(from)) {
        Ok(Reply::Backup(page)) => Some(*page),
        other => panic!("{other:?}"),
    };
    std::iter::successors(fetch(None), |page| fetch(Some(page.next.clone()?))).collect()
}

fn file<'a>(pages: impl IntoIterator<Item = &'a Page>) -> Vec<u8> {
    let mut writer = Writer::default();
    pages.into_iter().for_each(|it| writer.push(it).unwrap());
    writer.finish()
}

fn seal(contents: &Contents<'_>, key: &RecoveryKey) -> Vec<u8> {
    let (mut encoded, to) = (Default::default(), key.public());
    frame::encode(&mut encoded, contents);
    let crypto = lurkt_crypto::Backend::aws_lc_rs();
    lurkt_crypto::parcel::seal(&crypto, &to.share, &to.context(), encoded).unwrap()
}

fn restore(admin: &mut Link<'_>, change: &Change<'_>) -> Answer {
    admin.admin(Admin::Restore {
        change: &change.encode(),
        removed: true,
    })
}

fn holds(bytes: &[u8], secret: &[u8]) -> bool {
    bytes.windows(secret.len()).any(|part| part == secret)
}
