//! The library's deepest call stays within the stack that is wiped after it.

use alloc::vec;
use core::hint::black_box;

use lurkt_proto::{Group, KeyKind};

use super::{
    client, new_key,
    std::{fs::File, os::unix::fs::FileExt},
};
use crate::{Agreement, Backend, Signing};

#[test]
fn multi_buffer_wipes_all_the_stack_that_it_uses() {
    let backend = Backend::aws_lc_rs();
    let Some(vector) = backend.vector else {
        return;
    };
    assert!(!is_wiped(&|| _ = black_box([1u8; 100 * 1024])));
    for group in [Group::X25519, Group::P256, Group::P384] {
        let client = client(&backend, group);
        let jobs = [Agreement {
            group,
            peer: client.pub_key(),
        }; 8];
        assert!(is_wiped(&|| _ = vector.agree(&jobs)), "{group:?}");
    }
    use KeyKind::{Ed25519, P256, P384, Rsa2048, Rsa4096};
    for kind in [P256, P384, Ed25519, Rsa2048, Rsa4096] {
        let (key, scheme) = (&new_key(&backend, kind), kind.schemes()[0]);
        let jobs = [Signing {
            key,
            scheme,
            message: b"text",
        }; 8];
        assert!(is_wiped(&|| _ = vector.sign(&jobs)), "{kind:?}");
    }
}

/// Whether the deepest stack that `call` touches is left as zeros, but for the wiper's own frame.
fn is_wiped(call: &dyn Fn()) -> bool {
    let memory = File::open("/proc/self/mem").unwrap();
    let mut stack = vec![0; PAINTED];
    let bottom = paint();
    call();
    memory.read_exact_at(&mut stack, bottom as u64).unwrap();
    let deepest = stack.iter().position(|byte| *byte != PAINT).unwrap();
    stack[deepest + 512..]
        .iter()
        .take(32 * 1024)
        .all(|byte| *byte == 0)
}

/// Fills the stack below the caller, and gives the lowest address filled.
#[inline(never)]
fn paint() -> usize {
    let mut area = [PAINT; PAINTED];
    black_box(&mut area).as_ptr().addr()
}

const PAINT: u8 = 0xa7;
const PAINTED: usize = 256 * 1024;
