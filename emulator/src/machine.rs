//! The state of all emulated GPUs, behind one lock that is also held while work runs.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use crate::error::{Error, Result};
use crate::memory::Memory;
use crate::module::{Kernel, Module};
use crate::settings::SETTINGS;
use crate::streams::{Handle, Streams};

thread_local! {
    pub static CURRENT_GPU: Cell<Option<usize>> = const { Cell::new(None) };
}

#[derive(Default)]
pub struct Machine {
    pub initialized: bool,
    pub memory: Memory,
    pub streams: Streams,
    pub modules: Vec<Module>,
    pub kernels: Vec<Kernel>,
    pub device_capacity: usize,
    pub pinned_capacity: usize,
    /// Allocations, copies, fills and launches so far.
    pub calls: u64,
    pub launches: u64,
    pub failing_call: u64,
    pub failure_is_sticky: bool,
    /// How many of the next waits for a stream fail.
    pub failing_waits: u64,
    pub dead_gpus: BTreeSet<usize>,
}

pub fn machine() -> MutexGuard<'static, Machine> {
    static MACHINE: LazyLock<Mutex<Machine>> = LazyLock::new(|| {
        Mutex::new(Machine {
            device_capacity: SETTINGS.device_bytes,
            pinned_capacity: SETTINGS.pinned_bytes,
            failing_call: SETTINGS.fail_call,
            failure_is_sticky: SETTINGS.fail_sticky,
            ..Machine::default()
        })
    });
    MACHINE.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Machine {
    pub fn alive(&self, gpu: usize) -> Result<usize> {
        if self.dead_gpus.contains(&gpu) {
            Err(Error::IllegalAddress)
        } else {
            Ok(gpu)
        }
    }

    /// HIP would assume GPU 0, which hides a task that moved to another thread.
    pub fn current_gpu(&self) -> Result<usize> {
        let unset = || Error::InvalidContext.because("this thread has not called hipSetDevice");
        self.alive(CURRENT_GPU.get().ok_or_else(unset)?)
    }

    /// The current GPU, if `owner`, the GPU of some stream, event or kernel, is that GPU.
    pub fn on_current_gpu(&self, what: &str, owner: usize) -> Result<usize> {
        let gpu = self.current_gpu()?;
        if owner != gpu {
            return Err(Error::InvalidContext.because(format_args!(
                "the {what} belongs to GPU {owner}, but this thread is on GPU {gpu}"
            )));
        }
        Ok(gpu)
    }

    pub fn gpu_for_work(&self, stream: Handle) -> Result<usize> {
        self.on_current_gpu("stream", self.streams.gpu_of(stream)?)
    }

    /// Counts a call, and fails it with `error` if it is the chosen one.
    pub fn count_call(&mut self, gpu: usize, error: Error) -> Result {
        self.calls += 1;
        if self.calls != self.failing_call {
            return Ok(());
        }
        if self.failure_is_sticky {
            self.dead_gpus.insert(gpu);
            self.streams.discard_work(gpu);
            return Err(Error::IllegalAddress);
        }
        Err(error)
    }
}
