//! Once a Service has started, its Engine cannot change or misuse its keys.

use lurkt::{KeyKind, Mode, Refusal};
use lurkt_proto::{
    Reply, Request,
    admin::{Admin, KeySource},
};
use lurkt_testkit::{TestHost, on_every_host};

use crate::rig::Rig;

on_every_host!(admin_requests_are_refused_after_provisioning);

fn admin_requests_are_refused_after_provisioning(host: TestHost) {
    let rig = Rig::start(host);
    let keys = || match rig.ask(&Request::Keys { after: "" }) {
        Ok(Reply::Keys(keys)) => keys,
        other => panic!("{other:?}"),
    };
    let before = keys();
    let mut names: Vec<_> = before.iter().map(|key| &key.name).collect();
    names.sort();
    assert_eq!(names, ["active", "keyless", "passive", "twin"]);

    let add = |name| Admin::AddKey {
        tls12: false,
        name,
        mode: Mode::Keyless,
        source: KeySource::Generate(KeyKind::P256),
        chain: Vec::new(),
    };
    let (name, chain, body) = ("active", Vec::new(), b"\x30\x03\x02\x01\x00");
    for request in [
        add("new"),
        add(name),
        Admin::InstallChain { name, chain },
        Admin::SignX509 { name, body },
        Admin::Lock,
    ] {
        assert_eq!(
            rig.ask(&Request::Admin(request)).err(),
            Some(Refusal::Forbidden)
        );
    }
    assert_eq!(keys(), before);
}
