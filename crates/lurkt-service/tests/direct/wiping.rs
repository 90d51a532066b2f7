//! A call leaves no secret in the memory that it frees, or on its stack.

#![allow(unsafe_code, reason = "an allocator that reads what is freed")]

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::RefCell,
    slice,
};

use lurkt_crypto::Backend;
use lurkt_proto::{
    Buffer, KeyKind, Mode, Reply, Request,
    admin::{Admin, KeySource, Settings},
};
use lurkt_testkit::forge::{Call, Model};

use crate::rig::{Rig, batch};

#[test]
fn the_search_finds_what_is_not_wiped() {
    let secret = [0xa7; 32];
    assert!(holds(
        &freed_by(|| drop(std::hint::black_box(secret.to_vec()))).1,
        &secret
    ));
    assert!(!holds(
        &freed_by(|| drop(Buffer::from(&secret[..]))).1,
        &secret
    ));
}

#[test]
fn handshakes_free_no_secret() {
    let rig = Rig::new();
    for full in [rig.call(Mode::Active), rig.call(Mode::Passive)] {
        // Enough requests for a vector of them to grow.
        let mut calls = vec![full.clone(); 9];
        calls.push(full.resuming(&rig.local().session(&full)));
        let input = batch(calls.iter().map(Call::request));
        let mut output = Buffer::default();
        let (result, freed) = freed_by(|| rig.local().exchange(&input, &mut output));
        result.unwrap();
        let secrets = secrets(&calls, &output);
        assert!(secrets.len() > calls.len());
        assert!(!secrets.iter().any(|secret| holds(&freed, secret)));
    }
}

#[test]
fn a_handshake_in_halves_frees_no_secret() {
    let rig = Rig::new();
    let full = rig.call(Mode::Passive);
    // With one shared secret, every full handshake has the same master secret.
    let (_, model) = rig.local().handshake(&full);
    let (closed, freed) = freed_by(|| {
        let input = batch([full.close(rig.local().open(&full, None).unwrap())]);
        rig.local().send(&input).unwrap()
    });
    assert!(matches!(closed[..], [Ok(Reply::Closed(_))]));
    assert!(!holds(&freed, &model.master));
}

#[test]
fn loading_a_key_frees_no_copy_of_it() {
    for crypto in [Backend::aws_lc_rs(), Backend::ring()] {
        let pkcs8 = crypto.generate(KeyKind::P256).unwrap();
        let rig = Rig::with(crypto, Settings::default());
        let request = Request::Admin(Admin::AddKey {
            tls12: false,
            name: "new",
            mode: Mode::Active,
            source: KeySource::Pkcs8(&pkcs8),
            chain: Vec::new(),
        });
        let (answer, freed) = freed_by(|| rig.local().ask(&request));
        assert!(answer.is_ok());
        assert!(!holds(&freed, &pkcs8[36..68]));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_call_leaves_no_secret_on_its_stack() {
    use std::{fs::File, hint::black_box, os::unix::fs::FileExt};

    /// Runs `f` so far down the stack that reading the stack afterwards overwrites none of it.
    #[inline(never)]
    fn deep(f: &mut dyn FnMut()) {
        let gap = black_box([0u8; 16 * 1024]);
        f();
        black_box(&gap);
    }

    let memory = File::open("/proc/self/mem").unwrap();
    let stack_after = |f: &mut dyn FnMut()| {
        let mut stack = vec![0; 512 * 1024];
        let bottom = (&raw const stack).addr() - stack.len();
        deep(f);
        memory.read_exact_at(&mut stack, bottom as u64).unwrap();
        stack
    };
    let control = stack_after(&mut || _ = black_box([0xa7u8; 256]));
    assert!(holds(&control, &[0xa7; 32]));

    for crypto in [Backend::aws_lc_rs(), Backend::ring()] {
        let rig = Rig::with(crypto, Settings::default());
        let full = rig.call(Mode::Active);
        for call in [full.resuming(&rig.local().session(&full)), full] {
            let (input, mut output) = (batch([call.request()]), Buffer::default());
            let stack = stack_after(&mut || rig.local().exchange(&input, &mut output).unwrap());
            let secrets = secrets(&[call], &output);
            assert!(!secrets.is_empty());
            assert!(!secrets.iter().any(|secret| holds(&stack, secret)));
        }
    }
}

/// The secrets of the handshakes that `output` answers.
fn secrets(calls: &[Call], output: &[u8]) -> Vec<Vec<u8>> {
    let mut secrets = Vec::new();
    for frame in lurkt_proto::frame::split(output, usize::MAX).flatten() {
        let call = &calls[frame.id as usize];
        let answer: lurkt_proto::Answer = frame.decode().unwrap();
        let Ok(Reply::Handshake(opening, closing)) = answer else {
            panic!("{answer:?}");
        };
        let model = Model::check(call, &opening, &closing);
        secrets.extend([model.handshake, model.master, model.resumption]);
        secrets.extend(model.sessions.into_iter().map(|session| session.psk));
        secrets
            .extend([&opening.handshake.client, &closing.application.client].map(|s| s.to_vec()));
    }
    secrets
}

fn holds(memory: &[u8], secret: &[u8]) -> bool {
    memory.windows(secret.len()).any(|part| part == secret)
}

/// Runs `f`, and also gives the contents of every block that this thread freed meanwhile.
fn freed_by<R>(f: impl FnOnce() -> R) -> (R, Vec<u8>) {
    FREED.set(Some(Vec::new()));
    let result = f();
    (result, FREED.take().unwrap())
}

thread_local! {
    static FREED: RefCell<Option<Vec<u8>>> = const { RefCell::new(None) };
}

#[global_allocator]
static ALLOCATOR: Recorder = Recorder;

struct Recorder;

// SAFETY: every block comes from `System` and goes back to it with the same layout.
unsafe impl GlobalAlloc for Recorder {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // The record is borrowed while it grows, so its own old blocks stay out of it.
        let _ = FREED.try_with(|freed| {
            if let Ok(Some(freed)) = freed.try_borrow_mut().as_deref_mut() {
                // SAFETY: the block is still allocated, and was filled with zeros at first.
                freed.extend_from_slice(unsafe { slice::from_raw_parts(block, layout.size()) });
            }
        });
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(block, layout) }
    }
}
