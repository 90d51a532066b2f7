//! What the child gives up before it reads any request.

use std::{collections::BTreeMap, io};

use rustix::process::{DumpableBehavior, set_dumpable_behavior};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

/// Stops core dumps, and stops other processes of the same user from reading this one's memory.
pub(super) fn hide() -> io::Result<()> {
    Ok(set_dumpable_behavior(DumpableBehavior::NotDumpable)?)
}

/// Leaves every thread only memory, threads, time, randomness and the sockets that it is handed.
///
/// Other calls fail with `ENOSYS`, which is also how the C library learns to fall back from
/// `clone3`, whose flags a filter cannot see.
pub(super) fn confine() -> io::Result<()> {
    let confined = filter().and_then(|filter| Ok(seccompiler::apply_filter_all_threads(&filter)?));
    confined.map_err(|error| {
        io::Error::other(format!("cannot confine the Service with seccomp: {error}"))
    })
}

fn filter() -> Result<BpfProgram, Box<dyn std::error::Error>> {
    let masked = |argument, mask: libc::c_int, value: libc::c_int| {
        let test = SeccompCmpOp::MaskedEq(mask as u64);
        let condition =
            SeccompCondition::new(argument, SeccompCmpArgLen::Dword, test, value as u64)?;
        SeccompRule::new(vec![condition]).map(|rule| vec![rule])
    };
    let mut rules: BTreeMap<_, _> = ALLOWED.iter().map(|call| (*call, Vec::new())).collect();
    rules.insert(libc::SYS_mmap, masked(2, libc::PROT_EXEC, 0)?);
    rules.insert(libc::SYS_mprotect, masked(2, libc::PROT_EXEC, 0)?);
    rules.insert(
        libc::SYS_clone,
        masked(0, libc::CLONE_THREAD, libc::CLONE_THREAD)?,
    );
    let (refuse, allow) = (
        SeccompAction::Errno(libc::ENOSYS as u32),
        SeccompAction::Allow,
    );
    Ok(SeccompFilter::new(rules, refuse, allow, std::env::consts::ARCH.try_into()?)?.try_into()?)
}

const ALLOWED: &[libc::c_long] = &[
    libc::SYS_read,
    libc::SYS_write,
    libc::SYS_sendmsg,
    libc::SYS_recvfrom,
    libc::SYS_recvmsg,
    libc::SYS_sendto,
    libc::SYS_close,
    libc::SYS_brk,
    libc::SYS_munmap,
    libc::SYS_mremap,
    libc::SYS_madvise,
    libc::SYS_futex,
    libc::SYS_sched_yield,
    libc::SYS_set_robust_list,
    libc::SYS_rseq,
    libc::SYS_rt_sigprocmask,
    libc::SYS_rt_sigreturn,
    libc::SYS_restart_syscall,
    libc::SYS_clock_gettime,
    libc::SYS_getrandom,
    libc::SYS_getpid,
    libc::SYS_gettid,
    libc::SYS_exit,
    libc::SYS_exit_group,
];

#[cfg(test)]
mod tests {
    use std::{fs::File, net::TcpListener, process::Command, thread};

    fn attempts() -> [bool; 4] {
        [
            File::open("/proc/self/status").is_ok(),
            TcpListener::bind("127.0.0.1:0").is_ok(),
            Command::new("true").status().is_ok(),
            thread::spawn(|| ()).join().is_ok(),
        ]
    }

    #[test]
    fn the_filter_leaves_threads_but_no_files_sockets_or_programs() {
        assert_eq!(attempts(), [true; 4]);
        let confined = thread::spawn(|| {
            seccompiler::apply_filter(&super::filter().unwrap()).unwrap();
            attempts()
        });
        assert_eq!(confined.join().unwrap(), [false, false, false, true]);
    }
}
