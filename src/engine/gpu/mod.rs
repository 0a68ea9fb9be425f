//! The GPUs, threads and budgets that all sorts in a process share.

mod budget;
mod open_device;
mod workers;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use self::budget::Budget;
pub(super) use self::budget::Lease;
pub(super) use self::open_device::OpenDevice;
#[cfg(test)]
pub(super) use self::open_device::programs;
pub(super) use self::workers::{
    MAX_TASKS_PER_WORKER, QueueShare, TaskHandle, first_result, worker_count, yield_now,
};
use crate::Result;
use crate::device::DeviceInfo;

/// One or more open GPUs, with their common kernels loaded.
#[derive(Clone)]
pub struct Gpu(pub(super) Arc<[Arc<OpenDevice>]>);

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

impl Gpu {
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

    pub(super) fn healthy(self) -> Result<Self> {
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
