//! A sealed key opens only whole, on its platform, and in the mode in which it was sealed.

use lurkt_crypto::Backend;
use lurkt_host::StateSecret;
use lurkt_proto::{
    Mode,
    Refusal::{self, *},
    Reply, Request,
    admin::{Admin, KeySource, Settings},
    operate::Operate,
};
use lurkt_service::Service;

use crate::rig::Rig;

fn platform(secret: u8) -> Rig {
    let service = Service::new(Backend::aws_lc_rs(), Settings::default());
    Rig::on(service.with_sealing(Box::new(StateSecret([secret; 32].into()))))
}

fn seal(rig: &Rig) -> Result<Vec<u8>, Refusal> {
    match rig
        .local()
        .ask(&Request::Admin(Admin::Seal { name: "active" }))?
    {
        Reply::Bytes(blob) => Ok(blob.into_vec()),
        other => panic!("{other:?}"),
    }
}

/// The public key of the key in `blob`.
fn unseal(rig: &Rig, blob: &[u8], mode: Mode, tls12: bool) -> Result<Vec<u8>, Refusal> {
    let request = Admin::AddKey {
        name: "unsealed",
        mode,
        tls12,
        source: KeySource::Sealed(blob),
        chain: Vec::new(),
    };
    match rig.local().ask(&Request::Admin(request))? {
        Reply::Key(key) => Ok(key.spki),
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_sealed_key_keeps_its_mode_and_its_platform() {
    let (first, second) = (platform(1), platform(1));
    let blob = &seal(&first).unwrap();
    assert_eq!(
        unseal(&platform(2), blob, Mode::Active, false),
        Err(BadSeal)
    );
    for (mode, tls12) in [
        (Mode::Passive, false),
        (Mode::Keyless, false),
        (Mode::Active, true),
    ] {
        assert_eq!(unseal(&second, blob, mode, tls12), Err(WrongMode));
    }
    let spki = first.call(Mode::Active).key.spki;
    assert_eq!(unseal(&second, blob, Mode::Active, false), Ok(spki));
}

#[test]
fn a_changed_blob_is_refused_and_only_a_later_format_is_called_newer() {
    const VERSION: usize = b"lurkt-sealed".len();
    let rig = platform(1);
    let blob = seal(&rig).unwrap();
    let refusal = |blob: &[u8]| unseal(&rig, blob, Mode::Active, false).err();
    for index in 0..blob.len() {
        let mut changed = blob.clone();
        changed[index] ^= 1;
        assert_eq!(refusal(&changed), Some(BadSeal), "{index}");
    }
    let mut newer = blob.clone();
    newer[VERSION] += 1;
    assert_eq!(refusal(&newer), Some(SealedByNewer));
    newer[0] ^= 1;
    assert_eq!(refusal(&newer), Some(BadSeal));
    assert_eq!(refusal(&blob), None);
}

#[test]
fn a_key_does_not_pass_for_the_root_of_a_state() {
    let rig = platform(1);
    let blob = seal(&rig).unwrap();
    let answer = rig.local().ask(&Request::Operate(Operate::Unseal(&blob)));
    assert_eq!(answer.err(), Some(BadSeal));
}

#[test]
fn a_service_without_sealing_keys_seals_nothing_and_keeps_no_state() {
    let (rig, blob) = (Rig::new(), seal(&platform(1)).unwrap());
    assert_eq!(seal(&rig), Err(NoSealing));
    assert_eq!(unseal(&rig, &blob, Mode::Active, false), Err(NoSealing));
    let answer = rig.local().ask(&Request::Operate(Operate::Tenants));
    assert_eq!(answer.err(), Some(Forbidden));
}
