//! What an audit finds in stored receipts that were changed.

use super::*;

#[tokio::test]
async fn an_audit_names_what_was_dropped_moved_repeated_altered_or_brought_in() {
    let ((file, head), (foreign, _)) = (recorded().await, recorded().await);
    // Entry 0 is the evidence, and entry 1 is receipt 0.
    let after = |change: &dyn Fn(&mut Vec<Entry>)| {
        let (mut list, mut bytes) = (list(&file), HEADER.to_vec());
        change(&mut list);
        list.iter().for_each(|entry| entry.write(&mut bytes));
        faults(&audit(&[bytes], Some(&head)))
    };
    assert_eq!(after(&|_| ()), []);
    assert_eq!(after(&|it| drop(it.remove(1))), [(0, Fault::Missing(0))]);
    assert_eq!(after(&|it| drop(it.drain(2..4))), [(1, Fault::Missing(2))]);
    assert_eq!(after(&|it| it.truncate(3)), [(2, Fault::CutOff(3))]);
    assert_eq!(after(&|it| it.clear()), [(0, Fault::CutOff(3))]);
    assert_eq!(after(&|it| it.swap(2, 3)), [(1, Fault::Reordered)]);
    assert_eq!(after(&|it| it.push(it[2].clone())), [(1, Fault::Repeated)]);
    assert_eq!(
        after(&|it| it.extend_from_slice(&list(&foreign)[..2])),
        [(0, Fault::Foreign)]
    );
    assert!(matches!(
        after(&|it| drop(it.remove(0)))[..],
        [(0, Fault::Evidence(_))]
    ));
    let blame = |list: &mut Vec<Entry>| {
        let Entry::Receipt(signed) = &mut list[2] else {
            panic!()
        };
        let engine = "other".into();
        signed.body = Receipt {
            engine,
            ..signed.unverified().unwrap()
        }
        .encode()
        .0;
    };
    assert_eq!(after(&blame), [(1, Fault::Altered), (1, Fault::Missing(1))]);

    let mut forked = head.clone();
    forked.next.as_mut().unwrap().previous[0] ^= 1;
    assert_eq!(
        faults(&audit(&[file], Some(&forked))),
        [(4, Fault::Unlinked)]
    );
}

#[tokio::test]
async fn any_flipped_bit_fails_an_audit_and_any_cut_fails_it_with_a_head() {
    let (file, head) = recorded().await;
    let two = &file[..entries(&file).nth(3).unwrap().0];
    assert_eq!(audit(&[two.to_vec()], None).faults, 0);
    let mut rng = fastrand::Rng::with_seed(1);
    for (byte, bit) in (0..two.len()).map(|byte| (byte, rng.u8(..8))) {
        let mut flipped = two.to_vec();
        flipped[byte] ^= 1 << bit;
        assert_ne!(audit(&[flipped], None).faults, 0, "byte {byte}, bit {bit}");
    }
    for len in (0..file.len()).step_by(5) {
        let report = audit(&[file[..len].to_vec()], Some(&head));
        assert!(
            matches!(faults(&report)[..], [(_, Fault::CutOff(3))]),
            "{len}"
        );
    }
    let zeros = audit(&[[&file[..], &[0; 100]].concat()], Some(&head));
    assert_eq!((zeros.faults, zeros.torn.len()), (0, 1));
}
