//! The pass that this thread is in.

use std::{cell::RefCell, mem, sync::Arc};

use super::{Notes, Pass, Plain, Role};
use crate::engine::Shared;

thread_local! {
    static CURRENT: RefCell<Option<Pass>> = const { RefCell::new(None) };
}

/// Runs `f` on the current pass, if there is one. `f` must not call the user's code.
pub(crate) fn with<R>(f: impl FnOnce(&mut Pass) -> R) -> Option<R> {
    slot(|current| current.as_mut().map(f))?
}

/// Runs `f` as a pass in `role`, which adds to `notes`.
pub(crate) fn scoped<R>(notes: &mut Notes, role: Role, f: impl FnOnce() -> R) -> R {
    /// Takes the pass off the thread again, even if `f` panics.
    struct Guard<'a>(&'a mut Notes);

    impl Drop for Guard<'_> {
        fn drop(&mut self) {
            if let Some(Some(pass)) = slot(Option::take) {
                *self.0 = pass.notes;
            }
        }
    }

    enter(mem::take(notes), role);
    let _guard = Guard(notes);
    f()
}

/// Starts a pass for a plain config, unless this thread is in a scoped one.
///
/// No scope surrounds it. It ends at step 6, at a HelloRetryRequest, or when rustls gives up and
/// drops the transcript. If rustls gives up before it has a transcript, the pass holds no secret,
/// and the next one replaces it.
pub(crate) fn begin_plain(shared: &Arc<Shared>) {
    if with(|pass| matches!(pass.role, Role::Plain(_))).unwrap_or(true) {
        enter(Notes::default(), Role::Plain(Plain::new(shared)));
    }
}

/// Ends the current pass if it is a plain config's.
pub(crate) fn end_plain() {
    slot(|current| current.take_if(|pass| matches!(pass.role, Role::Plain(_))));
}

fn enter(notes: Notes, role: Role) {
    slot(|current| {
        current.replace(Pass {
            notes,
            role,
            wants_random: false,
            is_tls13: false,
        })
    });
}

fn slot<R>(f: impl FnOnce(&mut Option<Pass>) -> R) -> Option<R> {
    let run = |current: &RefCell<_>| Some(f(&mut *current.try_borrow_mut().ok()?));
    CURRENT.try_with(run).ok()?
}
