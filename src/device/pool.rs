//! Recycles device memory in stream order. Freeing through the driver would stall the whole GPU.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::context::Context;
use super::queue::Queue;
use crate::{Error, Result};

/// Memory that nobody reuses for this long goes back to the driver, for other programs.
const IDLE_TIME: Duration = Duration::from_secs(2);
/// Live and cached bytes together may exceed the peak of live bytes by this much.
const SLACK_BYTES: usize = 256 << 20;

/// One allocation from the driver.
pub(super) struct Block {
    pub address: u64,
    pub bytes: usize,
    /// The streams that may still have work queued on it. The last to write comes first.
    pub users: Mutex<Vec<Arc<Queue>>>,
}

impl Block {
    fn free(self, context: Context) {
        for queue in self.users.lock().iter() {
            // A stream that fails here belongs to a dead context, which runs nothing.
            queue.synchronize().ok();
        }
        // SAFETY: no stream uses the block any more, and nothing else holds its address.
        context.clean_up(|driver| unsafe { driver.free(self.address) });
    }
}

pub(super) struct Pool {
    context: Context,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Oldest first.
    cached: Vec<(Block, Instant)>,
    cached_bytes: usize,
    live_bytes: usize,
    peak_live_bytes: usize,
    has_sweeper: bool,
}

impl Pool {
    pub fn new(context: Context) -> Self {
        Self {
            context,
            state: Mutex::default(),
        }
    }

    /// The size of the block that holds `bytes`: at most 3% more, so that sizes recur.
    pub fn block_size(bytes: usize) -> usize {
        bytes
            .max(1)
            .next_multiple_of((bytes.next_power_of_two() / 64).max(512))
    }

    pub fn cached_bytes(&self) -> usize {
        self.state.lock().cached_bytes
    }

    /// All that we have from the driver, in use or not.
    pub fn held_bytes(&self) -> usize {
        let state = self.state.lock();
        state.live_bytes + state.cached_bytes
    }

    /// A block of exactly `bytes`, if possible one that `queue` can use without waiting.
    /// Cached blocks are freed before a new one would take the pool past `footprint` bytes.
    pub fn take(&self, queue: &Queue, bytes: usize, footprint: Option<usize>) -> Result<Block> {
        let block = match self.take_cached(queue, bytes) {
            Some(block) => block,
            None => self.allocate(bytes, footprint)?,
        };
        let mut state = self.state.lock();
        state.live_bytes += bytes;
        state.peak_live_bytes = state.peak_live_bytes.max(state.live_bytes);
        Ok(block)
    }

    fn take_cached(&self, queue: &Queue, bytes: usize) -> Option<Block> {
        let mut state = self.state.lock();
        let mut fitting = state
            .cached
            .iter()
            .enumerate()
            .filter(|(_, (block, _))| block.bytes == bytes);
        let oldest = fitting.clone().next();
        let own =
            fitting.rfind(|(_, (block, _))| block.users.lock().iter().all(|user| user.is(queue)));
        let (index, _) = own.or(oldest)?;
        state.cached_bytes -= bytes;
        Some(state.cached.remove(index).0)
    }

    fn allocate(&self, bytes: usize, footprint: Option<usize>) -> Result<Block> {
        self.release_while(|state, _| {
            let live = state.live_bytes + bytes;
            let usual = live.max(state.peak_live_bytes) + SLACK_BYTES;
            live + state.cached_bytes > footprint.map_or(usual, |limit| limit.min(usual))
        });
        let allocate = || self.context.call(|driver| driver.allocate(bytes));
        let address = match allocate() {
            Err(Error::DeviceMemory(_)) if self.cached_bytes() > 0 => {
                self.release_all();
                allocate()
            }
            result => result,
        }?;
        Ok(Block {
            address,
            bytes,
            users: Mutex::default(),
        })
    }

    pub fn give_back(&'static self, block: Block) {
        let mut state = self.state.lock();
        state.live_bytes -= block.bytes;
        state.cached_bytes += block.bytes;
        state.cached.push((block, Instant::now()));
        if !state.has_sweeper {
            let thread = std::thread::Builder::new().name("gpu-sort-sweeper".into());
            state.has_sweeper = thread.spawn(move || self.sweep()).is_ok();
        }
    }

    fn sweep(&self) {
        loop {
            std::thread::sleep(IDLE_TIME / 4);
            self.release_while(|_, cached_at| cached_at.elapsed() >= IDLE_TIME);
            let mut state = self.state.lock();
            if state.cached.is_empty() {
                state.peak_live_bytes = state.live_bytes;
                state.has_sweeper = false;
                return;
            }
        }
    }

    pub fn release_all(&self) {
        self.release_while(|_, _| true);
    }

    /// Frees cached blocks, oldest first, while `condition` holds. It is given when the block was cached.
    fn release_while(&self, condition: impl Fn(&State, Instant) -> bool) {
        loop {
            let mut state = self.state.lock();
            if !state
                .cached
                .first()
                .is_some_and(|(_, cached_at)| condition(&state, *cached_at))
            {
                return;
            }
            let (block, _) = state.cached.remove(0);
            state.cached_bytes -= block.bytes;
            drop(state);
            block.free(self.context);
        }
    }
}
