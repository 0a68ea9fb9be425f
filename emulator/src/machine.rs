//! The state of all emulated cards, behind one lock that is also held while work runs.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use crate::error::{Error, Result};
use crate::memory::Memory;
use crate::module::{Kernel, Module};
use crate::settings::SETTINGS;
use crate::streams::{Handle, Streams};

thread_local! {
    pub static CURRENT_CARD: Cell<Option<usize>> = const { Cell::new(None) };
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
    pub dead_cards: BTreeSet<usize>,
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
    pub fn alive(&self, card: usize) -> Result<usize> {
        if self.dead_cards.contains(&card) {
            Err(Error::IllegalAddress)
        } else {
            Ok(card)
        }
    }

    /// HIP would assume card 0, which hides a task that moved to another thread.
    pub fn current_card(&self) -> Result<usize> {
        let unset = || Error::InvalidContext.because("this thread has not called hipSetDevice");
        self.alive(CURRENT_CARD.get().ok_or_else(unset)?)
    }

    /// The current card, if `owner`, the card of some stream, event or kernel, is that card.
    pub fn on_current_card(&self, what: &str, owner: usize) -> Result<usize> {
        let card = self.current_card()?;
        if owner != card {
            return Err(Error::InvalidContext.because(format_args!(
                "the {what} belongs to card {owner}, but this thread is on card {card}"
            )));
        }
        Ok(card)
    }

    pub fn card_for_work(&self, stream: Handle) -> Result<usize> {
        self.on_current_card("stream", self.streams.card_of(stream)?)
    }

    /// Counts a call, and fails it with `error` if it is the chosen one.
    pub fn count_call(&mut self, card: usize, error: Error) -> Result {
        self.calls += 1;
        if self.calls != self.failing_call {
            return Ok(());
        }
        if self.failure_is_sticky {
            self.dead_cards.insert(card);
            self.streams.discard_work(card);
            return Err(Error::IllegalAddress);
        }
        Err(error)
    }
}
