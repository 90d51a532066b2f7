use alloc::{collections::BTreeSet, vec, vec::Vec};

use aws_lc_rs::agreement::{self, Algorithm, PrivateKey, UnparsedPublicKey};
use lurkt_proto::{Group, Refusal};

use super::{P256_ORDER, P384_ORDER, assert_lanes, client, scalar, scripted, seeded, taken, unhex};
use crate::{Agreement, Backend, multi_buffer::BREAK_EVEN};

#[test]
fn multi_buffer_agrees_at_every_batch_size() {
    let backend = seeded(1);
    for (group, least) in GROUPS {
        for count in 1..=17 {
            exchange(&backend, &vec![group; count], taken(count, least));
        }
    }
}

#[test]
fn multi_buffer_agrees_in_mixed_batches() {
    let (backend, mut rng) = (seeded(2), fastrand::Rng::with_seed(2));
    for count in (0..=17).chain([40, 64]) {
        let groups: Vec<_> = (0..count).map(|_| GROUPS[rng.usize(..4)].0).collect();
        let [x25519, hybrid, p256, p384] =
            GROUPS.map(|(kind, _)| groups.iter().filter(|group| **group == kind).count());
        let lanes = taken(x25519 + hybrid, BREAK_EVEN.x25519)
            + taken(p256, BREAK_EVEN.ecdh_p256)
            + taken(p384, BREAK_EVEN.ecdh_p384);
        exchange(&backend, &groups, lanes);
    }
}

#[test]
fn multi_buffer_judges_edge_shares_as_the_scalar_library_does() {
    let lines = include_str!("shares.txt").lines();
    for line in lines.filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let [group, verdict, share] = line.split(' ').collect::<Vec<_>>()[..] else {
            panic!("{line}");
        };
        let share = unhex(share);
        let verdict = match verdict {
            "valid" => Verdict::Valid,
            "special" => Verdict::Special,
            _ => Verdict::Invalid,
        };
        let group = match group {
            "p256" => Group::P256,
            "p384" => Group::P384,
            _ => Group::X25519,
        };
        among_valid_shares(group, &share, verdict);
        if verdict == Verdict::Valid {
            let mut rng = fastrand::Rng::with_seed(3);
            with_scalars(group, &share, &scalars(group, 8, &mut rng));
        }
        if group == Group::X25519 {
            let hybrid = client(&scalar(), Group::X25519MlKem768);
            let share = [&hybrid.pub_key()[..1184], &share].concat();
            among_valid_shares(Group::X25519MlKem768, &share, verdict);
        }
    }
}

#[test]
fn multi_buffer_refuses_wrong_lengths_and_bad_ml_kem_keys() {
    for (group, _) in GROUPS {
        let share = client(&scalar(), group).pub_key().to_vec();
        let longer = [&share[..], &[0]].concat();
        for share in [&[], &share[..1], &share[..share.len() - 1], &longer] {
            among_valid_shares(group, share, Verdict::Invalid);
        }
    }
    let mut share = client(&scalar(), Group::X25519MlKem768).pub_key().to_vec();
    share[..2].fill(0xff);
    among_valid_shares(Group::X25519MlKem768, &share, Verdict::Invalid);
}

#[test]
fn multi_buffer_keeps_leading_zeros() {
    for group in [Group::X25519, Group::P256, Group::P384] {
        let mut rng = fastrand::Rng::with_seed(4);
        let peer = private(group, &scalars(group, 1, &mut rng)[0]);
        let peer = peer.compute_public_key().unwrap();
        let results = with_scalars(group, peer.as_ref(), &scalars(group, 2048, &mut rng));
        let x = usize::from(group != Group::X25519);
        assert!(results.iter().any(|(public, _)| public[x] == 0));
        assert!(results.iter().any(|(_, secret)| secret[0] == 0));
        assert!(results.iter().any(|(_, secret)| secret.ends_with(&[0])));
    }
}

/// The base point is small, so the first steps of either ladder have values of a special shape.
#[test]
fn multi_buffer_makes_right_x25519_keys_however_the_scalar_starts() {
    let mut keys = scalars(Group::X25519, 1 << 12, &mut fastrand::Rng::with_seed(6));
    for (bits, key) in (0u16..).zip(&mut keys) {
        key[..2].copy_from_slice(&(bits << 3).to_le_bytes());
        key[30..].copy_from_slice(&(bits << 2).to_le_bytes());
    }
    let (backend, peer) = (scripted(keys.concat().repeat(2)), [7; 32]);
    for batch in keys.chunks(4).chain(keys.chunks(8)) {
        compare(&backend, Group::X25519, &peer, batch);
    }
}

#[test]
fn multi_buffer_draws_again_for_a_scalar_out_of_range() {
    for (group, order) in [(Group::P256, P256_ORDER), (Group::P384, P384_ORDER)] {
        let (order, peer) = (unhex(order), client(&scalar(), group));
        let (peer, last) = (peer.pub_key(), order.len() - 1);
        let ending = |number: &[u8], byte| [&number[..last], &[byte]].concat();
        let (zero, ones) = (vec![0; order.len()], vec![0xff; order.len()]);
        let smallest = (1..=4).map(|n| ending(&zero, n));
        let largest = (1..=4).map(|n| ending(&order, order[last] - n));
        let good: Vec<_> = smallest.chain(largest).collect();

        // The first three lanes are rejected, and the first of them twice.
        let rejected = [&zero[..], &order, &ones].concat();
        let stream = [rejected, good[3..].concat(), order, good[..3].concat()];
        compare(&scripted(stream.concat()), group, peer, &good);
    }
}

#[test]
fn multi_buffer_leaves_the_batch_alone_if_its_generator_is_broken() {
    for (group, _) in GROUPS {
        exchange(&scripted(Vec::new()), &[group; 8], 0);
    }
    exchange(&scripted(vec![0; 1 << 16]), &[Group::P256; 8], 0);
}

/// Has a scalar client complete each exchange. The vector path must take `lanes` of them.
#[track_caller]
fn exchange(backend: &Backend, groups: &[Group], lanes: usize) {
    let clients: Vec<_> = groups.iter().map(|group| client(backend, *group)).collect();
    let shares = clients.iter().map(|client| client.pub_key());
    let jobs = groups.iter().zip(shares);
    let jobs: Vec<_> = jobs
        .map(|(&group, peer)| Agreement { group, peer })
        .collect();
    assert_lanes(backend, lanes, |vector| vector.agree(&jobs));
    let (results, mut seen) = (backend.agree(&jobs), BTreeSet::new());
    assert_eq!(results.len(), groups.len());
    for (client, result) in clients.into_iter().zip(results) {
        let agreed = result.unwrap();
        assert_eq!(agreed.group, client.group());
        let secret = client.complete(&agreed.pub_key).unwrap();
        assert_eq!(agreed.secret.secret_bytes(), secret.secret_bytes());
        assert!(seen.insert(*agreed.pub_key.last_chunk::<32>().unwrap()));
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Valid,
    Special,
    Invalid,
}

/// Puts `share` in each lane of a half and a full call. Only its own exchange may fail.
fn among_valid_shares(group: Group, share: &[u8], verdict: Verdict) {
    let (backend, odd) = (seeded(5), Agreement { group, peer: share });
    let expected = (verdict == Verdict::Invalid).then_some(Refusal::BadShare);
    assert_eq!(scalar().agree(&[odd]).remove(0).err(), expected);
    for count in [4, 8] {
        for place in 0..count {
            let clients: Vec<_> = (0..count).map(|_| client(&backend, group)).collect();
            let shares = clients.iter().map(|client| client.pub_key());
            let mut jobs: Vec<_> = shares.map(|peer| Agreement { group, peer }).collect();
            jobs[place] = odd;
            let lanes = count - usize::from(verdict != Verdict::Valid);
            assert_lanes(&backend, lanes, |vector| vector.agree(&jobs));
            let results = backend.agree(&jobs);
            for (lane, (client, result)) in clients.into_iter().zip(results).enumerate() {
                if lane == place {
                    assert_eq!(result.err(), expected, "{share:02x?}");
                } else {
                    let agreed = result.unwrap();
                    let secret = client.complete(&agreed.pub_key).unwrap();
                    assert_eq!(agreed.secret.secret_bytes(), secret.secret_bytes());
                }
            }
        }
    }
}

/// A public key and a shared secret.
type Pair = (Vec<u8>, Vec<u8>);

fn with_scalars(group: Group, peer: &[u8], scalars: &[Vec<u8>]) -> Vec<Pair> {
    compare(&scripted(scalars.concat()), group, peer, scalars)
}

/// The scalar library's results for `scalars`, which a vector path must draw and match.
fn compare(backend: &Backend, group: Group, peer: &[u8], scalars: &[Vec<u8>]) -> Vec<Pair> {
    let results = backend.agree(&vec![Agreement { group, peer }; scalars.len()]);
    let check = |(scalar, result): (&Vec<u8>, Result<crate::CompletedKeyExchange, _>)| {
        let (key, agreed) = (private(group, scalar), result.unwrap());
        let peer = UnparsedPublicKey::new(algorithm(group), peer);
        let secret = agreement::agree(&key, peer, (), |secret| Ok(secret.to_vec())).unwrap();
        let public = key.compute_public_key().unwrap().as_ref().to_vec();
        let same = (
            agreed.pub_key == public,
            agreed.secret.secret_bytes() == secret,
        );
        assert_eq!(
            same,
            (backend.is_multi_buffer(), backend.is_multi_buffer()),
            "{scalar:02x?}"
        );
        (public, secret)
    };
    scalars.iter().zip(results).map(check).collect()
}

fn scalars(group: Group, count: usize, rng: &mut fastrand::Rng) -> Vec<Vec<u8>> {
    let len = if group == Group::P384 { 48 } else { 32 };
    (0..count)
        .map(|_| (0..len).map(|_| rng.u8(..)).collect())
        .collect()
}

fn private(group: Group, scalar: &[u8]) -> PrivateKey {
    PrivateKey::from_private_key(algorithm(group), scalar).unwrap()
}

fn algorithm(group: Group) -> &'static Algorithm {
    match group {
        Group::P256 => &agreement::ECDH_P256,
        Group::P384 => &agreement::ECDH_P384,
        _ => &agreement::X25519,
    }
}

const GROUPS: [(Group, usize); 4] = [
    (Group::X25519, BREAK_EVEN.x25519),
    (Group::X25519MlKem768, BREAK_EVEN.x25519),
    (Group::P256, BREAK_EVEN.ecdh_p256),
    (Group::P384, BREAK_EVEN.ecdh_p384),
];
