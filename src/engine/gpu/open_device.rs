//! A GPU with the streams and pinned memory that sorts use on it.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::budget::Budget;
use super::workers::worker_count;
use crate::columns::gather_program;
use crate::device::{Device, Program, SLOT_BYTES, StagingRing, Stream};
use crate::engine::order::{self, order_program};
use crate::engine::window::window_program;
use crate::primitives::range_reduce_program;
use crate::{Error, Result};

/// The programs besides the sorts, which compile quickly.
pub(in crate::engine) fn programs() -> [Program; 4] {
    [
        order_program(),
        gather_program(),
        window_program(),
        range_reduce_program(),
    ]
}

pub(crate) struct OpenDevice {
    pub device: Device,
    pub ring: StagingRing,
    /// Carries all chunks, so that a sort has one stream to follow.
    pub uploads: Stream,
    /// In bytes a second.
    pub transfer_speed: f64,
    worker_streams: Vec<Stream>,
    budgets: Mutex<HashMap<Option<usize>, Arc<Budget>>>,
    fatal_fault: OnceLock<Error>,
}

impl OpenDevice {
    /// The one `OpenDevice` of `device` in this process.
    pub fn open(device: Device) -> Result<Arc<Self>> {
        static OPEN: Mutex<Vec<Arc<OpenDevice>>> = Mutex::new(Vec::new());
        let mut devices = OPEN.lock();
        if let Some(open) = devices.iter().find(|open| open.device == device) {
            return Ok(Arc::clone(open));
        }
        let mut open = Self {
            device,
            ring: StagingRing::new(device, 2 * worker_count()),
            uploads: device.stream()?,
            worker_streams: (0..worker_count())
                .map(|_| device.stream())
                .collect::<Result<_>>()?,
            budgets: Mutex::default(),
            fatal_fault: OnceLock::new(),
            transfer_speed: 0.0,
        };
        open.warm()?;
        open.transfer_speed = open.measure_transfers()?;
        Ok(Arc::clone(devices.push_mut(Arc::new(open))))
    }

    /// Compiles the sorts' kernels side by side. The comparator is left for the few sorts that need
    /// it, since it takes several times as long as the rest.
    fn warm(&self) -> Result<()> {
        let programs = programs();
        std::thread::scope(|scope| {
            let mut threads: Vec<_> = programs
                .iter()
                .map(|program| scope.spawn(|| self.device.load(program).map(drop)))
                .collect();
            threads.push(scope.spawn(|| order::warm::<u32>(&self.uploads)));
            threads.push(scope.spawn(|| order::warm::<u64>(&self.uploads)));
            threads.into_iter().try_for_each(|thread| {
                thread
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
        })
    }

    /// The best of a few uploads: the first wakes PCIe from power saving, and any may wait for another program.
    fn measure_transfers(&self) -> Result<f64> {
        let (target, mut slot) = (self.uploads.uninit(SLOT_BYTES)?, self.ring.acquire()?);
        let mut time = || {
            let start = Instant::now();
            slot.upload(&self.uploads, &target, 0..SLOT_BYTES)?;
            slot.bytes().map(|_| start.elapsed())
        };
        let best = (0..6).try_fold(Duration::MAX, |best, _| time().map(|time| time.min(best)))?;
        Ok(SLOT_BYTES as f64 / best.as_secs_f64())
    }

    pub fn worker_stream(&self, worker: usize) -> &Stream {
        &self.worker_streams[worker]
    }

    pub(super) fn budget(&self, limit: Option<usize>) -> Arc<Budget> {
        let mut budgets = self.budgets.lock();
        Arc::clone(
            budgets
                .entry(limit)
                .or_insert_with(|| Arc::new(Budget::new(self.device.info().memory, limit))),
        )
    }

    /// After a failure: a fault that kills the context makes every later call fail too.
    pub fn check_health(&self, stream: &Stream) {
        if let Err(fault) = stream.drain() {
            let id = self.device.info().id;
            self.fatal_fault.get_or_init(|| {
                Error::Unavailable(format!("{id} is lost until the process restarts: {fault}"))
            });
        }
    }

    pub(super) fn health(&self) -> Result<()> {
        self.fatal_fault.get().cloned().map_or(Ok(()), Err)
    }
}
