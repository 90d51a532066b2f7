//! Notices a regular expression that gave up, which ModSecurity takes for one that did not match.
//!
//! The dynamic linker finds these two functions before PCRE2's own, to which they pass each call.

#![allow(unsafe_code)]

use std::{
    ffi::{CStr, c_int, c_void},
    mem,
    sync::{
        LazyLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

/// Whether one has, since this was last asked.
pub(super) fn gave_up() -> bool {
    GAVE_UP.swap(false, Relaxed)
}

/// The pattern, the subject with its length and start, options, results and context (pcre2api(3)).
type Match = unsafe extern "C" fn(Any, Any, usize, usize, u32, Any, Any) -> c_int;
type Any = *mut c_void;

macro_rules! interpose {
    ($name:ident, $symbol:literal, $harmless:pat) => {
        // SAFETY: the symbol stands for PCRE2's of that name, whose signature it has.
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            pattern: Any,
            subject: Any,
            len: usize,
            start: usize,
            options: u32,
            results: Any,
            context: Any,
        ) -> c_int {
            static REAL: LazyLock<Match> = LazyLock::new(|| real($symbol));
            // SAFETY: the caller meant these arguments for that very function.
            let code = unsafe { REAL(pattern, subject, len, start, options, results, context) };
            if !matches!(code, $harmless) {
                GAVE_UP.store(true, Relaxed);
            }
            code
        }
    };
}

interpose!(pcre2_match_8, c"pcre2_match_8", NO_MATCH..);
// When the compiled pattern runs out of stack, ModSecurity tries the other function.
interpose!(pcre2_jit_match_8, c"pcre2_jit_match_8", NO_MATCH.. | JIT_STACK_LIMIT);

fn real(name: &CStr) -> Match {
    // SAFETY: `name` ends in NUL.
    let address = unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) };
    assert!(!address.is_null(), "whoever calls PCRE2 has loaded it");
    // SAFETY: both of PCRE2's functions have this signature, and it is never unloaded.
    unsafe { mem::transmute::<Any, Match>(address) }
}

static GAVE_UP: AtomicBool = AtomicBool::new(false);

const NO_MATCH: c_int = -1;
const JIT_STACK_LIMIT: c_int = -46;
