//! Keeps background threads out of the vendors' libraries while the process exits.
//!
//! `exit` runs those libraries' destructors on one thread while the others go on, so a call in
//! flight would crash. Every call holds a read lock, and `exit` first takes the write lock for good.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::{RwLock, RwLockReadGuard};

use crate::{Error, Result};

static GATE: RwLock<()> = RwLock::new(());
static CLOSED: AtomicBool = AtomicBool::new(false);
/// The process that first called a driver. Drivers do not survive `fork`.
static OWNER: OnceLock<u32> = OnceLock::new();

/// Delays `exit` until the guard drops.
pub(super) fn delay() -> Result<RwLockReadGuard<'static, ()>> {
    OWNER.get_or_init(std::process::id);
    check_process()?;
    GATE.try_read()
        .ok_or_else(|| Error::Unavailable("the process is exiting".into()))
}

/// Fails in a child that was forked after a driver started.
pub(crate) fn check_process() -> Result<()> {
    if OWNER.get().is_none_or(|owner| *owner == std::process::id()) {
        return Ok(());
    }
    Err(Error::Unavailable(
        "the GPU cannot be used after fork: start child processes with spawn".into(),
    ))
}

extern "C" fn close() {
    if check_process().is_ok() && !CLOSED.swap(true, Ordering::SeqCst) {
        std::mem::forget(GATE.write());
    }
}

/// Exit handlers run newest first, so call this after a library may have added its own.
pub(super) fn close_before_library_teardown() {
    // SAFETY: `close` takes no arguments and does not unwind.
    unsafe { libc::atexit(close) };
}

/// Lets the main thread exit safely while a GPU warms up on another. It starts nothing.
///
/// A library that is still starting adds exit handlers that run before ours. Only the exiting
/// thread's thread-local destructors are certain to run earlier, so this registers one.
pub fn guard_exit() {
    struct CloseOnDrop;
    impl Drop for CloseOnDrop {
        fn drop(&mut self) {
            close();
        }
    }
    thread_local!(static GUARD: CloseOnDrop = const { CloseOnDrop });

    // SAFETY: neither call has a precondition.
    if unsafe { libc::gettid() == libc::getpid() } {
        GUARD.with(|_| ());
    }
}
