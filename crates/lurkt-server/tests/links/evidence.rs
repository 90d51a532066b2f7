//! What the Service demands of its Engines' evidence, and whom it gives its own.

use lurkt::{Mode, Refusal};
use lurkt_evidence::{
    AttestationKey, Claim, Evidence, Expectation, Kind, Policy, Presentation, Proof, Quote, Role,
    Subject,
};
use lurkt_proto::{
    Answer, Reply, Request,
    admin::{Admin, Rule, Settings},
    attest::Attest,
};
use lurkt_testkit::{TestHost, forge::Call, on_every_host};
use rustls::SignatureScheme;

use crate::{
    peer::{ALL, Link, Member, identity, import},
    rig::{EPOCH, Rig},
};

on_every_host!(
    an_engine_is_served_only_with_the_evidence_that_its_policy_names,
    a_key_can_demand_evidence_of_every_engine,
    a_members_proof_counts_only_on_its_link_and_in_its_role,
    members_cannot_choose_what_is_quoted,
    only_a_handshake_in_active_mode_is_proved,
);

fn an_engine_is_served_only_with_the_evidence_that_its_policy_names(host: TestHost) {
    let rig = Rig::new(host);
    let (engine, call) = attested_engine(&rig);
    for _ in 0..2 {
        let mut link = rig.connect(&engine);
        assert_eq!(link.refusal(&call), lacks(Claim::Missing));
        assert_eq!(link.status().err(), lacks(Claim::Missing));
        show(&mut link, BAD, now()).unwrap();
        assert_eq!(link.refusal(&call), lacks(Claim::Measurement));
        show(&mut link, GOOD, now()).unwrap();
        assert_eq!(link.refusal(&call), None);
        assert_eq!(rig.connect(&engine).refusal(&call), lacks(Claim::Missing));
        drop(link);

        // The policy outlasts a change of grant, and a restart.
        let (name, grant) = ("engine", ALL);
        rig.admin().admin(Admin::SetGrant { name, grant }).unwrap();
        rig.restart();
    }

    let mut link = rig.connect(&engine);
    show(&mut link, GOOD, now()).unwrap();
    let session = link.session(&call);
    let (name, policy) = ("engine", Some(expecting(BAD)));
    rig.admin()
        .admin(Admin::SetPolicy { name, policy })
        .unwrap();
    assert_eq!(
        link.refusal(&call.resuming(&session)),
        lacks(Claim::Measurement)
    );
    let policy = None;
    rig.admin()
        .admin(Admin::SetPolicy { name, policy })
        .unwrap();
    assert!(link.resumes(&call, &session));
}

fn a_key_can_demand_evidence_of_every_engine(host: TestHost) {
    let rig = Rig::new(host);
    let mut admin = rig.admin();
    let (strict, lax) = (admin.add_key("strict"), admin.add_key("lax"));
    let engine = admin.add_engine("engine");
    let mut link = rig.connect(&engine);
    let session = link.session(&strict);
    let (name, rule) = ("strict", Rule::Engines(Some(expecting(GOOD))));
    admin.admin(Admin::SetRule { name, rule }).unwrap();
    assert_eq!(
        link.refusal(&strict.resuming(&session)),
        lacks(Claim::Missing)
    );
    let chain = strict.key.chain.clone();
    admin.admin(Admin::InstallChain { name, chain }).unwrap();
    drop((admin, link));

    rig.restart();
    let mut link = rig.connect(&engine);
    let refusals = |link: &mut Link<'_>| [&strict, &lax].map(|call| link.refusal(call));
    assert_eq!(refusals(&mut link), [lacks(Claim::Missing), None]);
    show(&mut link, BAD, now()).unwrap();
    assert_eq!(refusals(&mut link), [lacks(Claim::Measurement), None]);
    show(&mut link, GOOD, now()).unwrap();
    assert_eq!(refusals(&mut link), [None, None]);
}

fn a_members_proof_counts_only_on_its_link_and_in_its_role(host: TestHost) {
    let rig = Rig::new(host);
    endorse(&rig);
    let (engine, call) = attested_engine(&rig);
    let (mut link, other) = (rig.connect(&engine), rig.connect(&engine));
    let Ok(Reply::Presentation(Some(reflected))) = link.ask(&PROVE) else {
        panic!("the Service gave no proof");
    };
    let true_one = presentation(&link, Role::Member, GOOD, now());
    let mut flipped = true_one.clone();
    flipped.proof.signature[9] ^= 1;
    let mut redated = true_one.clone();
    redated.evidence.as_mut().unwrap().subject.issued += 1;
    for (wrong, claim) in [
        (
            presentation(&other, Role::Member, GOOD, now()),
            Claim::Binding,
        ),
        (
            presentation(&link, Role::Client, GOOD, now()),
            Claim::Binding,
        ),
        (reflected, Claim::Binding),
        (flipped, Claim::Binding),
        (redated, Claim::Quote),
    ] {
        assert_eq!(present(&mut link, wrong).err(), lacks(claim));
        assert_eq!(link.refusal(&call), lacks(Claim::Missing));
    }
    present(&mut link, true_one).unwrap();
    assert_eq!(link.refusal(&call), None);
}

fn members_cannot_choose_what_is_quoted(host: TestHost) {
    let rig = Rig::new(host);
    let key = endorse(&rig);
    let engine = rig.admin().add_engine("engine");
    for mut link in [rig.admin(), rig.connect(&engine)] {
        let (target, quote) = (None, Quote::test(BAD, &[0; 64]));
        for request in [Attest::Prepare { target }, Attest::Install { key, quote }] {
            let answer = link.ask(&Request::Attest(request));
            assert_eq!(answer.err(), Some(Refusal::Forbidden));
        }
        assert!(matches!(link.ask(&PROVE), Ok(Reply::Presentation(Some(_)))));
    }
    // The host has no link for a proof to be about.
    assert_eq!(rig.ask(&PROVE).err(), Some(Refusal::Forbidden));
}

fn only_a_handshake_in_active_mode_is_proved(host: TestHost) {
    let rig = Rig::new(host);
    endorse(&rig);
    let mut link = rig.connect(&rig.admin().add_engine("engine"));
    let modes = [Mode::Active, Mode::Passive, Mode::Keyless];
    for mode in modes {
        let added = rig
            .admin()
            .admin(import(&mode.to_string(), mode, &identity()));
        let Ok(Reply::Key(key)) = added else {
            panic!("{added:?}");
        };
        for played in modes {
            let call = Call::new(&key).but(|call| call.mode = played);
            let Request::Handshake(handshake) = call.request() else {
                unreachable!();
            };
            let answer = link.ask(&Request::Attested(handshake));
            let proved = answer.map(|reply| matches!(reply, Reply::Attested(..)));
            let expected = (played == mode).then_some(mode == Mode::Active);
            assert_eq!(proved, expected.ok_or(Refusal::WrongMode));
        }
    }
}

#[test]
fn an_engine_is_cut_off_when_its_evidence_grows_old() {
    let (rig, clock) = Rig::clocked(Settings::default());
    let (engine, call) = attested_engine(&rig);
    let mut link = rig.connect(&engine);
    show(&mut link, GOOD, EPOCH / 1000).unwrap();
    clock.set(EPOCH + 1000 * u64::from(Expectation::DEFAULT_MAX_AGE));
    assert_eq!(link.refusal(&call), None);
    clock.set(clock.get() + 1000);
    assert_eq!(link.refusal(&call), lacks(Claim::Age));
    assert_eq!(link.status().err(), lacks(Claim::Age));
    show(&mut link, GOOD, EPOCH / 1000).unwrap();
    assert_eq!(link.refusal(&call), lacks(Claim::Age));
    show(&mut link, GOOD, clock.get() / 1000).unwrap();
    assert_eq!(link.refusal(&call), None);
}

#[test]
fn a_link_may_have_only_so_many_quotes_verified_in_a_second() {
    let (rig, clock) = Rig::clocked(Settings::default());
    let mut link = rig.connect(&attested_engine(&rig).0);
    let mut again = || show(&mut link, GOOD, EPOCH / 1000).err();
    assert_eq!([(); 8].map(|()| again()), [None; 8]);
    assert_eq!(again(), Some(Refusal::RateLimited));
    clock.set(EPOCH + 1000);
    assert_eq!(again(), None);
}

/// Gives the Service evidence of [`GOOD`], as its host does.
pub(crate) fn endorse(rig: &Rig) -> AttestationKey {
    let prepared = rig.ask(&Request::Attest(Attest::Prepare { target: None }));
    let Ok(Reply::Prepared(subject, _)) = prepared else {
        panic!("{prepared:?}");
    };
    let (key, quote) = (subject.key, Quote::test(GOOD, &subject.report_data()));
    rig.ask(&Request::Attest(Attest::Install { key, quote }))
        .unwrap();
    key
}

/// An Engine that must prove [`GOOD`], and a good handshake for it.
fn attested_engine(rig: &Rig) -> (Member, Call) {
    let (mut admin, engine) = (rig.admin(), Member::new());
    let request = Admin::AddEngine {
        name: "engine",
        key: engine.public,
        grant: ALL,
        terms: lurkt_proto::admin::Terms {
            policy: Some(expecting(GOOD)),
            expires: None,
        },
    };
    admin.admin(request).unwrap();
    (engine, admin.add_key("site"))
}

/// A new key's proof for `link`, with test evidence.
fn presentation(link: &Link<'_>, role: Role, measurement: [u8; 32], issued: u64) -> Presentation {
    let holder = Member::new();
    let key = AttestationKey(holder.public.0);
    let binding = link.tls.export_keying_material([0; 32], role.label(), None);
    let signer = holder.key.key.choose_scheme(&[SignatureScheme::ED25519]);
    let signature = signer
        .unwrap()
        .sign(&Proof::message(role, &binding.unwrap(), false));
    let subject = Subject { key, issued };
    let quote = Quote::test(measurement, &subject.report_data());
    Presentation {
        proof: Proof {
            signer: key,
            accountable: false,
            signature: signature.unwrap().try_into().unwrap(),
        },
        evidence: Some(Evidence { subject, quote }),
    }
}

fn present(link: &mut Link<'_>, presentation: Presentation) -> Answer {
    link.ask(&Request::Attest(Attest::Present(presentation)))
}

fn show(link: &mut Link<'_>, measurement: [u8; 32], issued: u64) -> Answer {
    present(link, presentation(link, Role::Member, measurement, issued))
}

pub(crate) fn expectation(measurement: [u8; 32]) -> Expectation {
    Expectation {
        measurements: vec![measurement.into()],
        ..Expectation::new(Kind::Test)
    }
}

pub(crate) fn expecting(measurement: [u8; 32]) -> Policy {
    Policy::new(vec![expectation(measurement)]).unwrap()
}

fn lacks(claim: Claim) -> Option<Refusal> {
    Some(Refusal::Evidence(claim))
}

fn now() -> u64 {
    lurkt_host::now() / 1000
}

pub(crate) const GOOD: [u8; 32] = [1; 32];
pub(crate) const BAD: [u8; 32] = [2; 32];
pub(crate) const PROVE: Request<'static> = Request::Attest(Attest::Prove { known: None });
