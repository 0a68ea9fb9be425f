//! The cards, threads and budgets that all sorts in a process share.

mod budget;
mod card;
mod job;

use std::collections::HashMap;
use std::future::poll_fn;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use futures::FutureExt;
use futures::future::Shared;
use parking_lot::Mutex;

pub(super) use self::budget::{Budget, Lease};
pub(super) use self::card::Card;
pub(super) use self::job::{Job, MOST_JOBS_A_WORKER, Share, first_result, worker_count, yield_now};
use crate::device::{self, Device, DeviceInfo, DeviceSelector};
use crate::{Error, Result};

/// One or more open cards, with their common kernels loaded.
#[derive(Clone)]
pub struct Gpu(Arc<[Arc<Card>]>);

/// Whether a sort could start at once.
pub enum GpuState {
    /// The cards are not open yet. Opening them takes 0.2 s, and longer with an empty kernel cache.
    Cold,
    /// They are open.
    Ready(Gpu),
    /// They cannot be used, for this reason.
    Unavailable(Error),
}

/// A card, and the budget on it that a sort draws from.
#[derive(Clone)]
pub(super) struct Site {
    pub card: Arc<Card>,
    pub budget: Arc<Budget>,
}

impl Site {
    /// Cuts the budget to `most`, and to what other programs leave of the card.
    pub fn shrink_budget(&self, most: usize) -> Result<()> {
        let available = Budget::usable_part(self.card.device.available_memory()?);
        self.budget.shrink_to(most.min(available));
        Ok(())
    }
}

type Opening = Shared<Job<Gpu>>;

static OPENINGS: LazyLock<Mutex<HashMap<DeviceSelector, Opening>>> = LazyLock::new(Mutex::default);

impl Gpu {
    /// Opens the cards on another thread, once in a process.
    pub async fn open(selector: &DeviceSelector) -> Result<Self> {
        device::check_process()?;
        let mut opening = Self::opening(selector);
        // `Shared` leaves a wake-up to whoever is polling it just then, and a caller that only
        // looks at the state never polls again. So every poll is under the lock.
        let opened = poll_fn(|context| {
            let _openings = OPENINGS.lock();
            opening.poll_unpin(context)
        });
        opened.await?.healthy()
    }

    /// Starts to open the cards in the background.
    pub fn warm_up(selector: &DeviceSelector) {
        if device::check_process().is_ok() {
            drop(Self::opening(selector));
        }
    }

    /// Never blocks, and starts nothing.
    pub fn state(selector: &DeviceSelector) -> GpuState {
        let outcome = match device::check_process() {
            Ok(()) => OPENINGS.lock().get(selector).and_then(lasting_outcome),
            Err(forked) => Some(Err(forked)),
        };
        match outcome.map(|opened| opened?.healthy()) {
            None => GpuState::Cold,
            Some(Ok(gpu)) => GpuState::Ready(gpu),
            Some(Err(reason)) => GpuState::Unavailable(reason),
        }
    }

    /// The first card.
    pub fn info(&self) -> &DeviceInfo {
        self.0[0].device.info()
    }

    /// The bytes a second that the slowest card's link carried when it was opened.
    pub fn link_speed(&self) -> f64 {
        self.0
            .iter()
            .map(|card| card.link_speed)
            .fold(f64::INFINITY, f64::min)
    }

    fn opening(selector: &DeviceSelector) -> Opening {
        let mut openings = OPENINGS.lock();
        let is_current = |opening: &&Opening| {
            Opening::clone(opening).now_or_never().is_none() || lasting_outcome(opening).is_some()
        };
        if let Some(opening) = openings.get(selector).filter(is_current) {
            return opening.clone();
        }
        device::guard_exit();
        let wanted = selector.clone();
        let opening = Job::on_thread(async move { Self::open_cards(&wanted) }).shared();
        openings.insert(selector.clone(), opening.clone());
        opening
    }

    /// A card that does not open, as when another program fills it, is left out if any other does.
    fn open_cards(selector: &DeviceSelector) -> Result<Self> {
        let opened: Vec<_> = Device::open_each(selector)?
            .map(|device| Card::open(device?))
            .collect();
        let cards: Arc<[_]> = opened.iter().flatten().cloned().collect();
        for error in opened.into_iter().filter_map(Result::err) {
            if cards.is_empty() {
                return Err(error);
            }
            log::warn!("a card did not open, and is left out: {error}");
        }
        Ok(Self(cards))
    }

    fn healthy(self) -> Result<Self> {
        self.sites(None).map(drop).map(|()| self)
    }

    /// At least one card: those that no fault has killed, less any that would hold the rest back.
    fn sites(&self, limit: Option<usize>) -> Result<Vec<Site>> {
        let alive = self.0.iter().filter(|card| card.health().is_ok());
        let mut sites = Vec::from_iter(alive.map(|card| Site {
            card: Arc::clone(card),
            budget: card.budget(limit),
        }));
        let capacities = Vec::from_iter(sites.iter().map(|site| site.budget.capacity()));
        let Some(largest) = capacities.iter().max() else {
            return self.0[0].health().map(|()| sites);
        };
        let mut is_large = capacities.iter().map(|capacity| *capacity > largest / 16);
        sites.retain(|_| is_large.next() == Some(true));
        Ok(sites)
    }

    /// The cards take turns, except one that has just `refused` these rows, if there is another.
    pub(super) fn site(&self, limit: Option<usize>, refused: Option<&Site>) -> Result<Site> {
        static TURN: AtomicUsize = AtomicUsize::new(0);
        let mut sites = self.sites(limit)?;
        if let Some(refused) = refused.filter(|_| sites.len() > 1) {
            sites.retain(|site| !Arc::ptr_eq(&site.card, &refused.card));
        }
        Ok(sites.swap_remove(TURN.fetch_add(1, Relaxed) % sites.len()))
    }

    /// The smallest budget among the cards that take turns.
    pub(super) fn capacity(&self, limit: Option<usize>) -> Result<usize> {
        let sites = self.sites(limit)?.into_iter();
        Ok(sites
            .map(|site| site.budget.capacity())
            .fold(usize::MAX, usize::min))
    }

    pub(super) fn card_count(&self) -> usize {
        self.0.len()
    }
}

/// How an opening ended, unless it is under way or met a fault that may pass.
fn lasting_outcome(opening: &Opening) -> Option<Result<Gpu>> {
    let outcome = opening.clone().now_or_never()?;
    matches!(
        outcome,
        Ok(_) | Err(Error::Unavailable(_) | Error::Compile(_))
    )
    .then_some(outcome)
}
