//! An allocator that can play a small heap, or interrupt a request at a known point.

#![allow(unsafe_code, reason = "an allocator")]

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
    panic::{AssertUnwindSafe, catch_unwind},
    process, ptr,
};

/// Runs `f` while this thread can get no block larger than `size`.
pub(crate) fn limited<T>(size: usize, f: impl FnOnce() -> T) -> T {
    LARGEST.set(size);
    let result = f();
    LARGEST.set(usize::MAX);
    result
}

/// Runs `f`, and `interruption` inside it when it first asks for a block of exactly `size` bytes.
#[track_caller]
pub(crate) fn interrupted<T>(
    size: usize,
    interruption: impl Fn() + 'static,
    f: impl FnOnce() -> T,
) -> T {
    HOOK.set(Some((Some(size), Box::leak(Box::new(interruption)))));
    let result = f();
    assert!(HOOK.take().is_none(), "no block had {size} bytes");
    result
}

/// Runs `f`, and `interruption` inside it whenever it asks for a block.
pub(crate) fn pestered<T>(interruption: impl Fn() + 'static, f: impl FnOnce() -> T) -> T {
    HOOK.set(Some((None, Box::leak(Box::new(interruption)))));
    let result = f();
    HOOK.set(None);
    result
}

thread_local! {
    static LARGEST: Cell<usize> = const { Cell::new(usize::MAX) };
    static HOOK: Cell<Option<Hook>> = const { Cell::new(None) };
}

/// With a size it runs once, and without one for every block.
type Hook = (Option<usize>, &'static dyn Fn());

struct Heap;

#[global_allocator]
static HEAP: Heap = Heap;

// SAFETY: every block comes from `System` and goes back to it, and no panic leaves `alloc`.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.size() > LARGEST.get() {
            return ptr::null_mut();
        }
        if let Some((size, hook)) = HOOK.get()
            && size.is_none_or(|size| size == layout.size())
        {
            HOOK.set(None);
            catch_unwind(AssertUnwindSafe(hook)).unwrap_or_else(|_| process::abort());
            HOOK.set(size.is_none().then_some((None, hook)));
        }
        // SAFETY: the caller's promises are those that `System` needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: `System` gave out this block with this layout.
        unsafe { System.dealloc(block, layout) }
    }
}
