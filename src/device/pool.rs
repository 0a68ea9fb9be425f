//! Recycles device memory in stream order. Freeing through the driver would stall the whole card.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{Device, Stream};
use crate::{Error, Result};

/// Memory that nobody reuses for this long goes back to the driver, for other programs.
const IDLE_TIME: Duration = Duration::from_secs(2);
/// How far the cache may push our footprint past the most that buffers have held.
const SLACK_BYTES: usize = 256 << 20;

/// One allocation from the driver.
pub(super) struct Block {
    pub address: u64,
    pub bytes: usize,
    /// The streams that may still have work queued on it. The last to write comes first.
    pub users: Mutex<Vec<Stream>>,
}

impl Block {
    fn free(self, device: Device) {
        for stream in self.users.lock().iter() {
            // A stream that fails here belongs to a dead context, which runs nothing.
            stream.synchronize().ok();
        }
        // SAFETY: no stream uses the block any more, and nothing else holds its address.
        device.clean_up(|driver| unsafe { driver.free(self.address) });
    }
}

#[derive(Default)]
pub(super) struct Pool(Mutex<State>);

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
    /// The size of the block that holds `bytes`: at most 3% more, so that sizes recur.
    pub fn block_size(bytes: usize) -> usize {
        bytes
            .max(1)
            .next_multiple_of((bytes.next_power_of_two() / 64).max(512))
    }

    pub fn cached_bytes(&self) -> usize {
        self.0.lock().cached_bytes
    }

    /// All that we have from the driver, in use or not.
    pub fn held_bytes(&self) -> usize {
        let state = self.0.lock();
        state.live_bytes + state.cached_bytes
    }

    /// A block of exactly `bytes`, if possible one that `stream` can use without waiting.
    pub fn take(&self, stream: &Stream, bytes: usize) -> Result<Block> {
        let block = match self.take_cached(stream, bytes) {
            Some(block) => block,
            None => self.allocate(stream, bytes)?,
        };
        let mut state = self.0.lock();
        state.live_bytes += bytes;
        state.peak_live_bytes = state.peak_live_bytes.max(state.live_bytes);
        Ok(block)
    }

    fn take_cached(&self, stream: &Stream, bytes: usize) -> Option<Block> {
        let mut state = self.0.lock();
        let mut fitting = state
            .cached
            .iter()
            .enumerate()
            .filter(|(_, (block, _))| block.bytes == bytes);
        let oldest = fitting.clone().next();
        let own =
            fitting.rfind(|(_, (block, _))| block.users.lock().iter().all(|user| user.is(stream)));
        let (index, _) = own.or(oldest)?;
        state.cached_bytes -= bytes;
        Some(state.cached.remove(index).0)
    }

    fn allocate(&self, stream: &Stream, bytes: usize) -> Result<Block> {
        let device = stream.device();
        let footprint = stream.meter().and_then(|meter| meter.footprint);
        self.release_while(device, |state, _| {
            let live = state.live_bytes + bytes;
            let usual = live.max(state.peak_live_bytes) + SLACK_BYTES;
            live + state.cached_bytes > footprint.map_or(usual, |most| most.min(usual))
        });
        let allocate = || device.call(|driver| driver.allocate(bytes));
        let address = match allocate() {
            Err(Error::DeviceMemory(_)) if self.cached_bytes() > 0 => {
                self.release_all(device);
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

    pub fn give_back(&'static self, device: Device, block: Block) {
        let mut state = self.0.lock();
        state.live_bytes -= block.bytes;
        state.cached_bytes += block.bytes;
        state.cached.push((block, Instant::now()));
        if !state.has_sweeper {
            let thread = std::thread::Builder::new().name("gpu-sort-sweeper".into());
            state.has_sweeper = thread.spawn(move || self.sweep(device)).is_ok();
        }
    }

    fn sweep(&self, device: Device) {
        loop {
            std::thread::sleep(IDLE_TIME / 4);
            self.release_while(device, |_, cached_at| cached_at.elapsed() >= IDLE_TIME);
            let mut state = self.0.lock();
            if state.cached.is_empty() {
                state.peak_live_bytes = state.live_bytes;
                state.has_sweeper = false;
                return;
            }
        }
    }

    pub fn release_all(&self, device: Device) {
        self.release_while(device, |_, _| true);
    }

    /// Frees the oldest cached blocks for as long as `condition` holds of the oldest.
    fn release_while(&self, device: Device, condition: impl Fn(&State, Instant) -> bool) {
        loop {
            let mut state = self.0.lock();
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
            block.free(device);
        }
    }
}
