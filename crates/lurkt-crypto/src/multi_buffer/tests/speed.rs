//! Measures the break-evens.

use alloc::{format, vec, vec::Vec};
use core::{hint::black_box, time::Duration};

use lurkt_proto::{Group, KeyKind};
use rustix::time::{ClockId, clock_gettime};

use super::{client, new_key, scalar, std::println};
use crate::{Agreement, Backend, Signing, multi_buffer::BreakEven};

#[test]
#[ignore = "a measurement, for a release build"]
fn multi_buffer_speed() {
    let mut eager = Backend::aws_lc_rs();
    let Some(vector) = &mut eager.vector else {
        return println!("NOT MEASURED: this processor lacks AVX-512 IFMA.");
    };
    vector.least = ALWAYS;
    println!("µs of CPU: scalar, vector in a batch of 8, break-even, batches of 1 to 8");
    for group in [
        Group::X25519,
        Group::X25519MlKem768,
        Group::P256,
        Group::P384,
    ] {
        let client = client(&eager, group);
        let jobs = [Agreement {
            group,
            peer: client.pub_key(),
        }; 8];
        report(&format!("agree {group:?}"), &eager, |backend, count| {
            black_box(backend.agree(&jobs[..count]));
        });
    }
    use KeyKind::{Ed25519, P256, P384, Rsa2048, Rsa4096};
    for kind in [P256, P384, Ed25519, Rsa2048, Rsa4096] {
        let (key, scheme) = (&new_key(&eager, kind), kind.schemes()[0]);
        let jobs = [Signing {
            key,
            scheme,
            message: &[7; 130],
        }; 8];
        report(&format!("sign {kind:?}"), &eager, |backend, count| {
            black_box(backend.sign(&jobs[..count]));
        });
    }
}

/// Prints minima over interleaved rounds, less the lowest 2%: a virtual machine's clock can skip.
fn report(name: &str, eager: &Backend, run: impl Fn(&Backend, usize)) {
    let scalar = scalar();
    let cases: Vec<_> = (1..=8)
        .map(|count| (eager, count))
        .chain([(&scalar, 8)])
        .collect();
    let (mut times, end) = (
        vec![Vec::new(); cases.len()],
        now() + Duration::from_secs(1),
    );
    while now() < end {
        for ((backend, count), times) in cases.iter().zip(&mut times) {
            let start = now();
            run(backend, *count);
            times.push(now() - start);
        }
    }
    let low = |mut times: Vec<Duration>| {
        times.sort();
        times[times.len() / 50].as_secs_f64() * 1e6
    };
    let best: Vec<_> = times.into_iter().map(low).collect();
    let (scalar, batches) = (best[8] / 8.0, &best[..8]);
    let least = (1..=8).find(|&count| batches[count - 1] < scalar * count as f64);
    let vector = batches[7] / 8.0;
    println!("{name:20} {scalar:7.1} {vector:7.1}  {least:?}  {batches:.0?}");
}

fn now() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap()
}

const ALWAYS: BreakEven = BreakEven {
    x25519: 1,
    ecdh_p256: 1,
    ecdh_p384: 1,
    ecdsa_p256: 1,
    ecdsa_p384: 1,
    ed25519: 1,
    rsa2048: 1,
    rsa4096: 1,
};
