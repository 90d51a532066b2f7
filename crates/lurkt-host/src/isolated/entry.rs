//! Diverts a re-executed program into the Service before its `main` runs.

#![allow(unsafe_code, reason = "a constructor and system calls")]

use std::{
    env, io,
    os::fd::{FromRawFd, OwnedFd},
    panic,
    process::Command,
    sync::atomic::{AtomicBool, Ordering},
};

use super::constructors::{self, Constructor};

/// A command that runs this program as the Service.
pub(super) fn command() -> io::Result<Command> {
    std::hint::black_box(&CONSTRUCTOR); // Keeps it in the link.
    if !CONSTRUCTED.load(Ordering::Relaxed) || !in_main_program() {
        return Err(io::Error::other(
            "the isolated host needs lurkt to be linked into the program, not into a shared library; use a remote Service",
        ));
    }
    if privileged() {
        return Err(io::Error::other(
            "the isolated host does not run in a set-user-ID program or one with file capabilities; grant ambient capabilities instead",
        ));
    }
    let mut command = Command::new("/proc/self/exe");
    command.env_clear().env(MARKER, VERSION);
    command.envs(env::vars_os().filter(|(name, _)| name == "LD_LIBRARY_PATH"));
    Ok(command)
}

#[used]
// SAFETY: the C runtime calls each entry of this section once, before `main`, as a C function.
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: Constructor = divert;

static CONSTRUCTED: AtomicBool = AtomicBool::new(false);

const MARKER: &str = "LURKT_ISOLATED_CHILD";

/// A program may hold two versions of this crate, and each must divert only its own child.
const VERSION: &str = env!("CARGO_PKG_VERSION");

extern "C" fn divert(argc: usize, argv: usize, envp: usize) {
    CONSTRUCTED.store(true, Ordering::Relaxed);
    if env::var_os(MARKER).is_none_or(|marker| marker != VERSION) || !in_main_program() {
        return;
    }
    // Whoever set the marker must not get a Service that reads files with borrowed rights.
    let served = !privileged() && {
        // Ours cannot ask to be last. A later one is where aws-lc looks at the processor, and
        // without it the Service would run on the slowest code.
        // SAFETY: this is the main program, and `CONSTRUCTOR` is in its array.
        for constructor in unsafe { constructors::after(&CONSTRUCTOR) } {
            // SAFETY: the C runtime would have made this call next, with these arguments.
            unsafe { constructor(argc, argv, envp) };
        }
        detach();
        // SAFETY: the parent passes its two sockets as descriptors 0 and 1, and `main`, which
        // would own them, never runs.
        let (setup, control) = unsafe { (OwnedFd::from_raw_fd(0), OwnedFd::from_raw_fd(1)) };
        panic::catch_unwind(|| super::child::run(setup.into(), control))
            .is_ok_and(|result| result.is_ok())
    };
    exit(!served);
}

/// Ends the child at once, without running the program's own exit handlers.
pub(super) fn exit(failed: bool) -> ! {
    // SAFETY: `_exit` takes any status and does not return.
    unsafe { libc::_exit(failed.into()) }
}

/// Drops inherited descriptors, and leaves it to the parent to react to signals sent to both.
fn detach() {
    // SAFETY: before `main` nothing of ours owns a descriptor above 2 or has a signal handler.
    unsafe {
        // Linux before 5.9 lacks the first way.
        if libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) != 0 {
            for descriptor in 3..libc::sysconf(libc::_SC_OPEN_MAX).min(1 << 20) as libc::c_int {
                libc::close(descriptor);
            }
        }
        for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGPIPE] {
            libc::signal(signal, libc::SIG_IGN);
        }
    }
}

fn privileged() -> bool {
    // SAFETY: `getauxval` takes any key and has no other effect.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}

/// Whether this code is in the file that `/proc/self/exe` names.
fn in_main_program() -> bool {
    let base = |address: *const libc::c_void| {
        // SAFETY: all zeros is a valid `Dl_info`, and `dladdr` only looks `address` up and writes
        // to it. In a static program it finds nothing, and both bases stay null.
        unsafe {
            let mut info: libc::Dl_info = std::mem::zeroed();
            libc::dladdr(address, &mut info);
            info.dli_fbase
        }
    };
    // SAFETY: as in `privileged`.
    let program_headers = unsafe { libc::getauxval(libc::AT_PHDR) };
    base(program_headers as *const _) == base(divert as *const _)
}

#[test]
fn every_constructor_is_either_before_ours_or_listed_as_later() {
    // SAFETY: as in `divert`.
    let later = unsafe { constructors::after(&CONSTRUCTOR) }.as_ptr_range();
    assert_eq!(later.start, (&raw const CONSTRUCTOR).wrapping_add(1));
    assert!(later.start < later.end, "aws-lc's constructor follows ours");
}
