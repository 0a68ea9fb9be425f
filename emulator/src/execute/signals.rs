//! Names the kernel when the processor stops it.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

use super::Running;

const SIGNALS: [c_int; 3] = [libc::SIGSEGV, libc::SIGFPE, libc::SIGILL];

static PREVIOUS: OnceLock<[(c_int, libc::sigaction); 3]> = OnceLock::new();

pub fn install() {
    // SAFETY: all zeros is a valid `sigaction`, and the handler has the form that SA_SIGINFO asks for.
    PREVIOUS.get_or_init(|| unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = handle as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        SIGNALS.map(|signal| {
            let mut previous = std::mem::zeroed();
            libc::sigaction(signal, &action, &mut previous);
            (signal, previous)
        })
    });
}

extern "C" fn handle(signal: c_int, info: &libc::siginfo_t, _: *mut c_void) {
    match (Running::on_this_thread(), signal) {
        (Some(running), libc::SIGFPE) => running.fault("division by zero"),
        (Some(running), libc::SIGILL) => running.fault("trap"),
        // SAFETY: SIGSEGV comes with an address.
        (Some(running), _) => running.bad_access(unsafe { info.si_addr() } as usize),
        // Not ours: the instruction faults again, into the handler that was there before.
        (None, _) => {
            for (signal, previous) in PREVIOUS.get().into_iter().flatten() {
                // SAFETY: `previous` came from sigaction.
                unsafe { libc::sigaction(*signal, previous, std::ptr::null_mut()) };
            }
        }
    }
}
