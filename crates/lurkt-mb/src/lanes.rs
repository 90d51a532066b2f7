//! Cuts a list of lanes into calls of the library.

use alloc::vec::Vec;
use core::{array, iter};

use crate::{
    LANES,
    ffi::{In, Out},
};

/// Gives `call` one to eight lanes at a time, with the places for their results. A call that
/// gives up leaves its results empty. Then wipes the stack, which the library does only in part.
pub(crate) fn run<L, T>(
    lanes: &[L],
    call: impl Fn(&[L], &mut [Option<T>]) -> Option<()>,
) -> Vec<Option<T>> {
    let mut results: Vec<_> = iter::repeat_with(|| None).take(lanes.len()).collect();
    for (lanes, results) in lanes.chunks(LANES).zip(results.chunks_mut(LANES)) {
        in_own_frame(&mut || call(lanes, results));
    }
    zeroize::zeroize_stack::<WIPED_STACK>();
    results
}

/// One value for each of the eight lanes. Spare lanes repeat the first, so that the library sees
/// only valid input, and their output is never read.
pub(crate) fn spread<'a, L, T>(lanes: &'a [L], value: impl Fn(&'a L) -> T) -> [T; LANES] {
    array::from_fn(|lane| value(lanes.get(lane).unwrap_or(&lanes[0])))
}

pub(crate) fn inputs<T, const N: usize>(lanes: &[[T; N]]) -> In<T> {
    spread(lanes, |lane| lane.as_ptr())
}

pub(crate) fn outputs<T, const N: usize>(lanes: &mut [[T; N]; LANES]) -> Out<T> {
    lanes.each_mut().map(|lane| lane.as_mut_ptr())
}

#[inline(never)]
fn in_own_frame(call: &mut dyn FnMut() -> Option<()>) {
    call();
}

/// The deepest call, RSA-4096, takes 35 KiB, and more when it is not optimised.
const WIPED_STACK: usize = 64 * 1024;
