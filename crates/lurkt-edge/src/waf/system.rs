//! The system calls of the firewall's processes that have no safe form.

#![allow(unsafe_code)]

use std::{fs, io, ptr, time::Duration};

/// Leaves to the edge the signals that are sent to all its processes, and has children leave no
/// zombies. These processes end when the edge hangs up.
pub(super) fn ignore_signals() {
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGTERM, libc::SIGCHLD] {
        // SAFETY: no handler is installed, so no code runs.
        unsafe { libc::signal(signal, libc::SIG_IGN) };
    }
}

/// Copies this process, and says whether this is the copy.
pub(super) fn fork() -> io::Result<bool> {
    if fs::read_dir("/proc/self/task")?.count() != 1 {
        return Err(io::Error::other("the process has other threads"));
    }
    // SAFETY: there is no other thread, which could hold a lock or be changing memory.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        0 => {
            // SAFETY: as in `ignore_signals`. A rule may wait for a program of its own.
            unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
            Ok(true)
        }
        _ => Ok(false),
    }
}

/// Has the system end this process after this much more CPU time, or time on the clock. Zero is never.
pub(super) fn end_after(cpu: Duration, clock: Duration) -> io::Result<()> {
    let time = |span: Duration| libc::timeval {
        tv_sec: span.as_secs() as _,
        tv_usec: span.subsec_micros() as _,
    };
    for (which, span) in [(libc::ITIMER_PROF, cpu), (libc::ITIMER_REAL, clock)] {
        let timer = libc::itimerval {
            it_interval: time(Duration::ZERO),
            it_value: time(span),
        };
        // SAFETY: `timer` is valid for the call, and the old value may be null.
        if unsafe { libc::setitimer(which, &timer, ptr::null_mut()) } != 0 {
            return Err(io::Error::last_os_error());
        }
    }
    Ok(())
}
