//! Tests that have a process to themselves, so that they can cap and count what it holds.

#![allow(unsafe_code, reason = "an allocator that counts")]

use std::{
    alloc::{GlobalAlloc, Layout, System},
    env, fs,
    process::Command,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    thread,
    time::Duration,
};

/// Makes a test from each function. It aborts if its heap would pass the given number of MiB.
macro_rules! capped {
    ($($test:ident: $mib:literal),* $(,)?) => {
        $(mod $test {
            #[test]
            fn capped() {
                $crate::meter::run_alone(module_path!(), $mib << 20, super::$test);
            }
        })*
    };
}
pub(crate) use capped;

pub(crate) fn run_alone(module: &str, cap: usize, test: fn()) {
    const MARKER: &str = "LURKT_TEST_ALONE";
    if env::var_os(MARKER).is_some() {
        CAP.store(cap, Relaxed);
        test();
        return println!("peak heap: {} KiB", PEAK.load(Relaxed) >> 10);
    }
    let name = format!("{}::capped", module.split_once("::").unwrap().1);
    let output = Command::new(env::current_exe().unwrap())
        .args([&name, "--exact", "--nocapture"])
        .env(MARKER, "1")
        // A backtrace takes more heap than most caps allow.
        .env("RUST_BACKTRACE", "0")
        .output()
        .unwrap();
    let [out, errors] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    println!("{out}{errors}");
    assert!(output.status.success() && out.contains("1 passed"));
}

/// Lifts the cap until it is dropped, for a Service that sizes itself by probing the heap.
#[allow(dead_code, reason = "only a Service with a state does that")]
pub(crate) struct Uncapped(usize);

#[allow(dead_code, reason = "only a Service with a state does that")]
impl Uncapped {
    pub(crate) fn new() -> Self {
        Self(CAP.swap(usize::MAX, Relaxed))
    }
}

impl Drop for Uncapped {
    fn drop(&mut self) {
        PEAK.store(LIVE.load(Relaxed), Relaxed);
        CAP.store(self.0, Relaxed);
    }
}

/// What this process holds. The heap is Rust's, without what aws-lc allocates for itself.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Held {
    pub(crate) heap: usize,
    descriptors: usize,
    threads: usize,
}

impl Held {
    pub(crate) fn now() -> Self {
        let count = |folder| fs::read_dir(folder).unwrap().count();
        Self {
            descriptors: count("/proc/self/fd"),
            threads: count("/proc/self/task"),
            heap: LIVE.load(Relaxed),
        }
    }

    /// Waits until the process holds no more than it did, give or take `slack` bytes.
    #[track_caller]
    pub(crate) fn assert_regained(self, slack: usize) {
        let regained = eventually(|| {
            let now = Self::now();
            now.descriptors <= self.descriptors
                && now.threads <= self.threads
                && now.heap <= self.heap + slack
        });
        assert!(regained, "{self:?} grew to {:?}", Self::now());
    }
}

/// The limit only keeps a broken test from hanging.
#[must_use]
pub(crate) fn eventually(mut condition: impl FnMut() -> bool) -> bool {
    (0..4000).any(|_| {
        condition() || {
            thread::sleep(Duration::from_millis(5));
            false
        }
    })
}

static LIVE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);
static CAP: AtomicUsize = AtomicUsize::new(usize::MAX);

#[global_allocator]
static COUNTING: Counting = Counting;

struct Counting;

// SAFETY: every block comes from `System` and goes back to it unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let live = LIVE.fetch_add(layout.size(), Relaxed) + layout.size();
        if live > CAP.load(Relaxed) {
            LIVE.fetch_sub(layout.size(), Relaxed);
            return std::ptr::null_mut();
        }
        PEAK.fetch_max(live, Relaxed);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        LIVE.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(block, layout) }
    }
}
