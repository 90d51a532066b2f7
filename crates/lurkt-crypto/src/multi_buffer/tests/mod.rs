//! Compares the vector path with the scalar library. A processor that cannot run it still runs
//! every comparison, and must give no lane to it.

extern crate std;

mod agree;
mod sign;
mod speed;
mod stack;

use alloc::{boxed::Box, vec::Vec};
use std::{io::Write, sync::Mutex};

use lurkt_proto::{Group, KeyKind};
use rustls::crypto::{ActiveKeyExchange, GetRandomFailed, SecureRandom};

use super::{Partial, Vector};
use crate::{Backend, PrivateKey};

#[test]
fn multi_buffer_is_chosen_by_the_processor() {
    use std::is_x86_feature_detected as has;
    let able = has!("bmi2") && has!("avx512bw") && has!("avx512dq");
    let able = able && has!("avx512ifma") && has!("avx512vbmi2");
    let backend = Backend::aws_lc_rs();
    assert_eq!(backend.is_multi_buffer(), able);
    assert_eq!(new_key(&backend, KeyKind::P256).vector.is_some(), able);
    if !able {
        // Written directly, so that the test harness does not hide it.
        let note = "NOT CHECKED: the vector path. This processor lacks AVX-512 IFMA.";
        writeln!(std::io::stderr(), "{note}").unwrap();
    }
}

/// The usual backend, with every ephemeral key and nonce of the vector path drawn from `fill`.
fn drawing(fill: impl FnMut(&mut [u8]) -> bool + Send + 'static) -> Backend {
    struct Source<F>(Mutex<F>);

    impl<F> core::fmt::Debug for Source<F> {
        fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
            f.write_str("Source")
        }
    }

    impl<F: FnMut(&mut [u8]) -> bool + Send> SecureRandom for Source<F> {
        fn fill(&self, bytes: &mut [u8]) -> Result<(), GetRandomFailed> {
            let filled = self.0.lock().unwrap()(bytes);
            filled.then_some(()).ok_or(GetRandomFailed)
        }
    }

    let mut backend = Backend::aws_lc_rs();
    backend.vector = Vector::detect(Box::leak(Box::new(Source(Mutex::new(fill)))));
    backend
}

fn seeded(seed: u64) -> Backend {
    let mut rng = fastrand::Rng::with_seed(seed);
    drawing(move |bytes| {
        rng.fill(bytes);
        true
    })
}

/// A backend whose generator gives `stream`, and then fails.
fn scripted(stream: Vec<u8>) -> Backend {
    let mut stream = stream.into_iter();
    drawing(move |bytes| {
        bytes
            .iter_mut()
            .all(|byte| stream.next().map(|next| *byte = next).is_some())
    })
}

fn scalar() -> Backend {
    Backend {
        vector: None,
        ..Backend::aws_lc_rs()
    }
}

/// Asserts how many jobs the vector path answers: `expected`, or none if it is off.
#[track_caller]
fn assert_lanes<'a, J: 'a, T>(
    backend: &Backend,
    expected: usize,
    run: impl FnOnce(&Vector) -> Partial<'a, J, T>,
) {
    let partial = backend.vector.as_ref().map(run);
    let lanes = partial.map_or(0, |partial| partial.results.iter().flatten().count());
    assert_eq!(lanes, expected * usize::from(backend.is_multi_buffer()));
}

/// How many of `count` jobs of one kind the vector path should take.
fn taken(count: usize, least: usize) -> usize {
    match count % 8 {
        remainder if remainder < least => count - remainder,
        _ => count,
    }
}

fn client(backend: &Backend, group: Group) -> Box<dyn ActiveKeyExchange> {
    let mut groups = backend.provider().kx_groups.iter();
    let group = groups.find(|known| u16::from(known.name()) == group.code());
    group.unwrap().start().unwrap()
}

fn new_key(backend: &Backend, kind: KeyKind) -> PrivateKey {
    backend.load(&backend.generate(kind).unwrap()).unwrap()
}

fn unhex(text: &str) -> Vec<u8> {
    hex::decode(text).unwrap()
}

const P256_ORDER: &str = "ffffffff00000000ffffffffffffffffbce6faada7179e84f3b9cac2fc632551";
const P384_ORDER: &str = "ffffffffffffffffffffffffffffffffffffffffffffffff\
                          c7634d81f4372ddf581a0db248b0a77aecec196accc52973";
