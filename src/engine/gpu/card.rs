//! A card with the streams and pinned memory that sorts use on it.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::{Budget, worker_count};
use crate::device::{Device, Program, StagingRing, Stream};
use crate::engine::launch::{GATHER, ORDER};
use crate::engine::order;
use crate::{Error, Result};

pub(crate) struct Card {
    pub device: Device,
    pub ring: StagingRing,
    /// Carries all chunks, so that a sort has one stream to follow.
    pub uploads: Stream,
    worker_streams: Vec<Stream>,
    budgets: Mutex<HashMap<Option<usize>, Arc<Budget>>>,
    fatal_fault: OnceLock<Error>,
}

impl Card {
    /// The one `Card` of `device` in this process.
    pub(super) fn open(device: Device) -> Result<Arc<Self>> {
        static CARDS: Mutex<Vec<Arc<Card>>> = Mutex::new(Vec::new());
        let mut cards = CARDS.lock();
        if let Some(card) = cards.iter().find(|card| card.device == device) {
            return Ok(Arc::clone(card));
        }
        let card = Self {
            device,
            ring: StagingRing::new(device, 2 * worker_count()),
            uploads: device.stream()?,
            worker_streams: (0..worker_count())
                .map(|_| device.stream())
                .collect::<Result<_>>()?,
            budgets: Mutex::default(),
            fatal_fault: OnceLock::new(),
        };
        card.warm()?;
        Ok(Arc::clone(cards.push_mut(Arc::new(card))))
    }

    /// Compiles, side by side, what nearly every sort needs.
    fn warm(&self) -> Result<()> {
        let load = |file| self.device.load(&Program::file(file)).map(drop);
        let steps: [&(dyn Fn() -> Result<()> + Sync); 5] = [
            &|| load(ORDER),
            &|| load(GATHER),
            &|| order::warm::<u32>(&self.uploads),
            &|| order::warm::<u64>(&self.uploads),
            &|| self.ring.acquire().map(drop),
        ];
        std::thread::scope(|scope| {
            let mut threads = steps.map(|step| scope.spawn(step)).into_iter();
            threads.try_for_each(|thread| {
                thread
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
        })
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
        if let Err(fault) = stream.synchronize().or_else(|_| stream.synchronize()) {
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
