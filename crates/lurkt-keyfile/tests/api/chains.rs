//! Chains come out in order, and nothing is dropped.

use lurkt_keyfile::{Error, Problem, load_certificates, load_chain};
use rcgen::{Certificate, PublicKeyData};

use crate::support::*;

#[test]
fn any_order_with_duplicates() {
    let [leaf, low, high, root] = ["leaf", "low", "high", "root"].map(Party::new);
    let all = [
        leaf.signed_by(&low),
        low.signed_by(&high),
        high.signed_by(&root),
        root.signed_by(&root),
    ];
    let mut file: Vec<_> = all.iter().chain(&all[..2]).collect();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..30 {
        random.shuffle(&mut file);
        assert_eq!(chain(&leaf, &file).unwrap(), ders(&all.each_ref()));
    }
}

#[test]
fn cross_signed_paths_survive() {
    let [leaf, middle, new, old] = ["leaf", "middle", "new", "old"].map(Party::new);
    let all = [
        leaf.signed_by(&middle),
        middle.signed_by(&new),
        middle.signed_by(&old),
        new.signed_by(&new),
        new.signed_by(&old),
        old.signed_by(&new),
        old.signed_by(&old),
    ];
    let mut file = all.each_ref();
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..30 {
        random.shuffle(&mut file);
        let loaded = chain(&leaf, &file).unwrap();
        assert_eq!(loaded.len(), all.len());
        assert_eq!(loaded[0], all[0].der().as_ref());
        assert!(ders(&[&all[1], &all[2]]).contains(&loaded[1]));
        assert!(ders(&file).iter().all(|der| loaded.contains(der)));
    }
}

#[test]
fn unrelated_certificates_are_named() {
    let [leaf, ca, namesake, stranger] = ["leaf", "ca", "ca", "stranger"].map(Party::new);
    for (extra, name) in [(stranger, "CN=stranger"), (namesake, "CN=ca")] {
        let result = chain(&leaf, &[&leaf.signed_by(&ca), &extra.signed_by(&extra)]);
        let Problem::UnrelatedCertificates { unrelated, .. } = problem(result) else {
            panic!("wrong problem for {name}");
        };
        assert!(matches!(&unrelated[..], [only] if only.contains(name)));
    }
}

#[test]
fn two_leaves_are_ambiguous() {
    let [leaf, one, two] = ["leaf", "one", "two"].map(Party::new);
    let error = chain(&leaf, &[&leaf.signed_by(&one), &leaf.signed_by(&two)]).unwrap_err();
    assert!(matches!(error.problem(), Problem::SeveralLeaves(_)));
    assert!(error.to_string().contains("CN=one") && error.to_string().contains("CN=two"));
}

#[test]
fn a_bundle_is_returned_as_found() {
    let [one, two] = [&KEYS[1], &KEYS[2]].map(self_signed);
    let scratch = Scratch::new();
    let path = scratch.write("bundle", two.pem() + &one.pem() + &two.pem());
    assert_eq!(load_certificates(&path).unwrap(), ders(&[&two, &one, &two]));
}

fn chain(leaf: &Party, file: &[&Certificate]) -> Result<Vec<Vec<u8>>, Error> {
    let text: String = file.iter().map(|one| one.pem()).collect();
    load_chain(
        &Scratch::new().write("chain", text),
        &leaf.key.subject_public_key_info(),
    )
}

fn ders(certificates: &[&Certificate]) -> Vec<Vec<u8>> {
    certificates.iter().map(|one| one.der().to_vec()).collect()
}
