//! Shares a GPU's memory among sorts so that they cannot deadlock.
//!
//! Memory is *parked* while its holder waits for someone else: for more input, or for a consumer.
//! It is *working* while a step runs that ends by itself. Parking never waits and may take half of
//! the budget. Working waits, but only for other working memory, which is sure to come back.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::channel::oneshot;
use parking_lot::Mutex;

/// A smaller budget would spend its time on launches.
const MIN_CAPACITY: usize = 256 << 10;
/// How long a budget stays small. The program that caused it may be gone by then.
const REFUSAL_MEMORY: Duration = Duration::from_secs(10);

pub(crate) struct Budget {
    full_capacity: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The capacity since the GPU last turned out to have less, and when that was.
    reduced: Option<(usize, Instant)>,
    parked: usize,
    working: usize,
    waiters: Vec<oneshot::Sender<()>>,
}

impl Budget {
    pub(super) fn new(device_memory: usize, limit: Option<usize>) -> Self {
        let usable = Self::usable_part(device_memory);
        Self {
            full_capacity: limit.map_or(usable, |limit| limit.min(usable)),
            state: Mutex::default(),
        }
    }

    /// The rest is for the driver's context and for code.
    pub fn usable_part(bytes: usize) -> usize {
        bytes / 16 * 15
    }

    fn capacity_in(&self, state: &mut State) -> usize {
        let is_idle = state.parked + state.working == 0;
        state
            .reduced
            .take_if(|(_, since)| is_idle && since.elapsed() > REFUSAL_MEMORY);
        state
            .reduced
            .map_or(self.full_capacity, |(capacity, _)| capacity)
            .max(MIN_CAPACITY)
    }

    pub fn capacity(&self) -> usize {
        self.capacity_in(&mut self.state.lock())
    }

    /// Others use the GPU too, so plan with no more than `bytes`.
    pub fn shrink_to(&self, bytes: usize) {
        let mut state = self.state.lock();
        if bytes < self.capacity_in(&mut state) {
            state.reduced = Some((bytes, Instant::now()));
        }
    }

    /// Whether half is left for work. It may not be after the budget has shrunk.
    pub fn has_room_to_work(&self) -> bool {
        let mut state = self.state.lock();
        state.parked <= self.capacity_in(&mut state) / 2
    }
}

/// One run's part of a budget.
pub(crate) struct Lease {
    budget: Arc<Budget>,
    parked: usize,
    working: usize,
}

impl Lease {
    pub fn new(budget: &Arc<Budget>) -> Self {
        Self {
            budget: Arc::clone(budget),
            parked: 0,
            working: 0,
        }
    }

    /// Changes the lease if `allows` holds, given the capacity and what other leases have parked
    /// and working. Otherwise the receiver says when to try again.
    fn try_set(
        &mut self,
        parked: usize,
        working: usize,
        allows: impl FnOnce(usize, usize, usize) -> bool,
    ) -> Result<(), oneshot::Receiver<()>> {
        let mut state = self.budget.state.lock();
        let (others_parked, others_working) =
            (state.parked - self.parked, state.working - self.working);
        if !allows(
            self.budget.capacity_in(&mut state),
            others_parked,
            others_working,
        ) {
            let (sender, receiver) = oneshot::channel();
            state.waiters.retain(|waiter| !waiter.is_canceled());
            state.waiters.push(sender);
            return Err(receiver);
        }
        if parked < self.parked || working < self.working {
            state.waiters.clear();
        }
        (state.parked, state.working) = (others_parked + parked, others_working + working);
        (self.parked, self.working) = (parked, working);
        Ok(())
    }

    /// Makes the lease `bytes` of parked memory, if there is room.
    pub fn try_park(&mut self, bytes: usize) -> bool {
        self.try_set(bytes, 0, |capacity, parked, working| {
            parked + bytes <= capacity / 2 && parked + working + bytes <= capacity
        })
        .is_ok()
    }

    pub fn parked(&self) -> usize {
        self.parked
    }

    pub fn try_park_more(&mut self, bytes: usize) -> bool {
        self.try_park(self.parked + bytes)
    }

    /// Waits to make the lease `bytes` of working memory. A step that is alone always goes ahead,
    /// so a row that is larger than the budget still sorts.
    pub async fn work(&mut self, bytes: usize) {
        let fits = |capacity, parked, working| working == 0 || parked + working + bytes <= capacity;
        while let Err(changed) = self.try_set(0, bytes, fits) {
            changed.await.ok();
        }
    }

    /// Gives back all working memory over `bytes`.
    pub fn shrink_work(&mut self, bytes: usize) {
        self.try_set(self.parked, self.working.min(bytes), |_, _, _| true)
            .ok();
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.try_set(0, 0, |_, _, _| true).ok();
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    const MB: usize = 1 << 20;

    #[test]
    fn work_waits_for_other_work_and_never_for_parked_memory() {
        let budget = Arc::new(Budget::new(usize::MAX, Some(100 * MB)));
        let [mut stalled, mut first, mut second] = std::array::from_fn(|_| Lease::new(&budget));
        assert!(stalled.try_park(50 * MB));
        assert!(!first.try_park(1));
        assert!(first.work(500 * MB).now_or_never().is_some());
        let mut waiting = Box::pin(second.work(10 * MB));
        assert!(waiting.as_mut().now_or_never().is_none());
        drop(first);
        assert!(waiting.now_or_never().is_some());
    }
}
