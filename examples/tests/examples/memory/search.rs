//! Searches a child process's memory, which Linux allows its parent without privileges.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};

use super::Secret;

pub(super) struct Needle {
    secret: Secret,
    bytes: Vec<u8>,
}

impl Needle {
    pub(super) fn new(secret: Secret, bytes: &[u8]) -> Self {
        let bytes = bytes.to_vec();
        Self { secret, bytes }
    }

    /// Any 16-byte piece counts, because an allocator overwrites the start of a freed block.
    pub(super) fn pieces(secret: Secret, bytes: &[u8]) -> impl Iterator<Item = Self> {
        let pieces = bytes.chunks_exact(16);
        pieces.map(move |piece| Self::new(secret, piece))
    }
}

/// The secrets of which a needle occurs. The process is left stopped.
pub(super) fn search(pid: Pid, needles: &[Needle]) -> BTreeSet<Secret> {
    // Nearly every position is ruled out by its first two bytes, which keeps a debug build quick.
    let mut starts_a_needle = vec![[false; 256]; 256];
    for Needle { bytes, .. } in needles {
        starts_a_needle[usize::from(bytes[0])][usize::from(bytes[1])] = true;
    }
    let starts_a_needle = starts_a_needle.as_slice();

    let mut found = BTreeSet::new();
    for region in regions(pid) {
        let mut rest = region.as_slice();
        while let [first, tail @ ..] = rest {
            if let [second, ..] = tail
                && starts_a_needle[*first as usize][*second as usize]
            {
                let matches = needles.iter().filter(|n| rest.starts_with(&n.bytes));
                found.extend(matches.map(|needle| needle.secret));
            }
            rest = tail;
        }
    }
    found
}

/// The contents of every readable mapping. One that cannot be read fails the test.
fn regions(pid: Pid) -> Vec<Vec<u8>> {
    // A running process could change its mappings between the two reads.
    kill_process(pid, Signal::STOP).unwrap();
    waitid(WaitId::Pid(pid), WaitIdOptions::STOPPED).unwrap();

    let memory = File::open(format!("/proc/{pid}/mem")).unwrap();
    let maps = fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();

    let mut regions = Vec::new();
    for line in maps.lines() {
        let (range, permissions) = line.split_once(' ').unwrap();
        // The kernel's clock and system call pages cannot be read from outside.
        if !permissions.starts_with('r') || line.contains("[vvar") || line.contains("[vsyscall]") {
            continue;
        }
        let (start, end) = range.split_once('-').unwrap();
        let [start, end] = [start, end].map(|hex| u64::from_str_radix(hex, 16).unwrap());
        let mut region = vec![0; (end - start).try_into().unwrap()];
        if let Err(error) = memory.read_exact_at(&mut region, start) {
            panic!("cannot read {line}: {error}");
        }
        regions.push(region);
    }
    regions
}
