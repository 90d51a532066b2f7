//! What Rust needs from the SDK's trusted C library: a heap, and a way to stop.

#![allow(unsafe_code, reason = "calls into C")]

use core::alloc::{GlobalAlloc, Layout};

unsafe extern "C" {
    safe fn abort() -> !;
    fn memalign(alignment: usize, size: usize) -> *mut u8;
    fn free(pointer: *mut u8);
}

struct Heap;

#[global_allocator]
static HEAP: Heap = Heap;

// SAFETY: `memalign` returns null or a new block of the size and alignment asked for, and it and
// `free` are safe on several threads.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: a layout's alignment is a power of two.
        unsafe { memalign(layout.align(), layout.size()) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, _: Layout) {
        // SAFETY: the caller promises that `pointer` came from `alloc`.
        unsafe { free(pointer) }
    }
}

/// A panic ends the enclave. It has no way to say why, and nothing to leak.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    abort()
}

/// The precompiled `alloc` names these two, though nothing unwinds here.
#[unsafe(no_mangle)]
extern "C" fn rust_eh_personality() -> ! {
    abort()
}

#[unsafe(no_mangle)]
extern "C" fn _Unwind_Resume() -> ! {
    abort()
}
