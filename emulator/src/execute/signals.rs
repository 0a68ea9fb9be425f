//! Names the kernel when the processor stops it.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Running;
use super::access::refuse_access;

const SIGNALS: [c_int; 3] = [libc::SIGSEGV, libc::SIGFPE, libc::SIGILL];

static PREVIOUS: OnceLock<[(c_int, libc::sigaction); 3]> = OnceLock::new();

/// The thread that is running a kernel. A thread-local could allocate when the handler reads it.
static KERNEL_THREAD: AtomicU64 = AtomicU64::new(0);

pub fn catching(run_kernel: impl FnOnce()) {
    install();
    KERNEL_THREAD.store(this_thread(), Relaxed);
    run_kernel();
    KERNEL_THREAD.store(0, Relaxed);
}

fn this_thread() -> u64 {
    // SAFETY: it has no preconditions.
    unsafe { libc::pthread_self() }
}

fn install() {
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
    let running = (KERNEL_THREAD.load(Relaxed) == this_thread()).then(Running::current);
    match (running, signal) {
        (Some(running), libc::SIGFPE) => running.fault("division by zero"),
        (Some(running), libc::SIGILL) => running.fault("trap"),
        // SAFETY: SIGSEGV comes with an address.
        (Some(_), _) => refuse_access(unsafe { info.si_addr() } as usize),
        // Not ours: the instruction faults again, into the handler that was there before.
        (None, _) => {
            for (signal, previous) in PREVIOUS.get().into_iter().flatten() {
                // SAFETY: `previous` came from sigaction.
                unsafe { libc::sigaction(*signal, previous, std::ptr::null_mut()) };
            }
        }
    }
}
