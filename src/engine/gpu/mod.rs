//! The GPUs, threads and budgets that all sorts in a process share.

mod attempt;
mod budget;
mod open_device;
mod workers;

use std::collections::HashMap;
use std::future::poll_fn;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use futures::FutureExt;
use parking_lot::Mutex;

use self::attempt::{Attempt, Opening, Retry};
use self::budget::Budget;
pub(super) use self::budget::Lease;
use self::open_device::OpenDevice;
#[cfg(test)]
pub(super) use self::open_device::programs;
pub(super) use self::workers::{
    MAX_TASKS_PER_WORKER, QueueShare, TaskHandle, first_result, worker_count, yield_now,
};
use crate::device::{self, Device, DeviceInfo, DeviceSelector};
use crate::{Error, Result};

/// One or more open GPUs, with their common kernels loaded.
#[derive(Clone)]
pub struct Gpu(Arc<[Arc<OpenDevice>]>);

/// Whether a sort could start at once.
pub enum GpuState {
    /// The GPUs are not open yet. Opening them takes 0.2 s, and longer with an empty kernel cache.
    Cold,
    /// They are open.
    Ready(Gpu),
    /// They cannot be used, for this reason.
    Unavailable(Error),
}

/// A GPU, and the budget on it that a sort draws from.
#[derive(Clone)]
pub(super) struct DeviceBudget {
    pub gpu: Arc<OpenDevice>,
    pub memory: Arc<Budget>,
}

impl DeviceBudget {
    /// Cuts the budget to `max_bytes`, and to what other programs leave of the GPU.
    pub fn shrink_to(&self, max_bytes: usize) -> Result<()> {
        let available = Budget::usable_part(self.gpu.device.available_memory()?);
        self.memory.shrink_to(max_bytes.min(available));
        Ok(())
    }
}

static OPENINGS: LazyLock<Mutex<HashMap<DeviceSelector, Attempt<Gpu>>>> =
    LazyLock::new(Mutex::default);

impl Gpu {
    /// Opens the GPUs on another thread, once in a process. After a failure that may pass, it tries again.
    pub async fn open(selector: &DeviceSelector) -> Result<Self> {
        device::check_process()?;
        let mut opening = Self::opening(selector, Retry::Now);
        // `Shared` leaves a wake-up to whoever is polling it just then, and a caller that only
        // looks at the state never polls again. So every poll is under the lock.
        let opened = poll_fn(|context| {
            let _openings = OPENINGS.lock();
            opening.poll_unpin(context)
        });
        opened.await?.healthy()
    }

    /// Starts to open the GPUs in the background.
    pub fn warm_up(selector: &DeviceSelector) {
        if device::check_process().is_ok() {
            drop(Self::opening(selector, Retry::IfDue(Instant::now())));
        }
    }

    /// Never blocks, and never starts a driver. After a failure that may pass, such as a lack of
    /// memory, it gives that failure, and tries again in the background at most every 10 seconds.
    pub fn state(selector: &DeviceSelector) -> GpuState {
        let outcome = match device::check_process() {
            Ok(()) => OPENINGS.lock().get(selector).and_then(Attempt::outcome),
            Err(forked) => Some(Err(forked)),
        };
        // A caller that sees a failure goes to the CPU, and would never ask for another try.
        if let Some(Err(_)) = outcome {
            Self::warm_up(selector);
        }
        match outcome.map(|opened| opened?.healthy()) {
            None => GpuState::Cold,
            Some(Ok(gpu)) => GpuState::Ready(gpu),
            Some(Err(reason)) => GpuState::Unavailable(reason),
        }
    }

    /// The first GPU.
    pub fn info(&self) -> &DeviceInfo {
        self.0[0].device.info()
    }

    /// The bytes a second that the slowest GPU's PCIe link carried when it was opened.
    pub fn link_speed(&self) -> f64 {
        self.0
            .iter()
            .map(|open| open.transfer_speed)
            .fold(f64::INFINITY, f64::min)
    }

    fn opening(selector: &DeviceSelector, retry: Retry) -> Opening<Self> {
        let start = || {
            device::guard_exit();
            let wanted = selector.clone();
            TaskHandle::on_thread(async move {
                Self::open_devices(&wanted).inspect_err(|error| match error {
                    // A machine with no GPU deserves no warning.
                    Error::Unavailable(_) => {}
                    _ => log::warn!("the GPU did not open: {error}"),
                })
            })
        };
        let mut openings = OPENINGS.lock();
        openings
            .entry(selector.clone())
            .and_modify(|attempt| attempt.retry(retry, start))
            .or_insert_with(|| Attempt::new(start()))
            .opening()
    }

    /// A GPU that does not open, as when another program fills it, is left out if any other does.
    fn open_devices(selector: &DeviceSelector) -> Result<Self> {
        let opened: Vec<_> = Device::open_each(selector)?
            .map(|device| OpenDevice::open(device?))
            .collect();
        let devices: Arc<[_]> = opened.iter().flatten().cloned().collect();
        for error in opened.into_iter().filter_map(Result::err) {
            if devices.is_empty() {
                return Err(error);
            }
            log::warn!("a GPU did not open, and is left out: {error}");
        }
        Ok(Self(devices))
    }

    fn healthy(self) -> Result<Self> {
        self.budgets(None).map(drop).map(|()| self)
    }

    /// At least one GPU: those that no fault has killed, less any that would hold the rest back.
    fn budgets(&self, limit: Option<usize>) -> Result<Vec<DeviceBudget>> {
        let alive = self.0.iter().filter(|open| open.health().is_ok());
        let mut budgets = Vec::from_iter(alive.map(|open| DeviceBudget {
            gpu: Arc::clone(open),
            memory: open.budget(limit),
        }));
        let capacities = Vec::from_iter(budgets.iter().map(|budget| budget.memory.capacity()));
        let Some(largest) = capacities.iter().max() else {
            return self.0[0].health().map(|()| budgets);
        };
        let mut is_large = capacities.iter().map(|capacity| *capacity > largest / 16);
        budgets.retain(|_| is_large.next() == Some(true));
        Ok(budgets)
    }

    /// The GPUs take turns, except one that has just `refused` these rows, if there is another.
    pub(super) fn next_device(
        &self,
        limit: Option<usize>,
        refused: Option<&DeviceBudget>,
    ) -> Result<DeviceBudget> {
        static TURN: AtomicUsize = AtomicUsize::new(0);
        let mut budgets = self.budgets(limit)?;
        if let Some(refused) = refused.filter(|_| budgets.len() > 1) {
            budgets.retain(|budget| !Arc::ptr_eq(&budget.gpu, &refused.gpu));
        }
        Ok(budgets.swap_remove(TURN.fetch_add(1, Relaxed) % budgets.len()))
    }

    /// The smallest budget among the GPUs that take turns.
    pub(super) fn capacity(&self, limit: Option<usize>) -> Result<usize> {
        let budgets = self.budgets(limit)?.into_iter();
        Ok(budgets
            .map(|budget| budget.memory.capacity())
            .fold(usize::MAX, usize::min))
    }

    pub(super) fn device_count(&self) -> usize {
        self.0.len()
    }
}
