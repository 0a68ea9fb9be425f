//! A ring of pinned host buffers. A PCIe transfer reaches full speed only from pinned memory.

use std::collections::VecDeque;
use std::ops::Range;
use std::ptr::NonNull;

use parking_lot::{Condvar, Mutex};

use super::driver::Transfer;
use super::{Device, DeviceBuffer, Event, Stream};
use crate::{Error, Result};

/// The size of a slot. Smaller transfers do not saturate PCIe, and larger ones overflow a core's cache.
pub const SLOT_BYTES: usize = 2 << 20;

/// Up to a fixed number of pinned slots, made when first needed and lent to one thread at a time.
pub struct StagingRing {
    device: Device,
    state: Mutex<State>,
    returned: Condvar,
}

struct State {
    /// Longest idle first, since its copy is the most likely to be done.
    idle: VecDeque<Pinned>,
    /// Slots that exist or are being made.
    made: usize,
    capacity: usize,
}

struct Pinned {
    device: Device,
    memory: NonNull<u8>,
    /// Recorded after the last copy to or from the memory.
    copied: Event,
    activity: Activity,
}

enum Activity {
    Idle,
    Copying,
    /// A call failed, so a copy may be queued on this stream that `copied` does not cover.
    Untracked(Stream),
}

// SAFETY: the memory has one owner and is not tied to a thread.
unsafe impl Send for Pinned {}

impl Pinned {
    fn new(device: Device) -> Result<Self> {
        let copied = Event::new(device, false)?;
        let memory = device
            .context()
            .call(|driver| driver.allocate_pinned(SLOT_BYTES))?;
        let memory =
            NonNull::new(memory).ok_or_else(|| Error::HostMemory("pinning was refused".into()))?;
        // SAFETY: the allocation has this size.
        unsafe { memory.write_bytes(0, SLOT_BYTES) };
        Ok(Self {
            device,
            memory,
            copied,
            activity: Activity::Idle,
        })
    }

    fn wait(&mut self) -> Result<()> {
        match &self.activity {
            Activity::Idle => {}
            Activity::Copying => self.copied.synchronize()?,
            Activity::Untracked(stream) => stream.synchronize()?,
        }
        self.activity = Activity::Idle;
        Ok(())
    }

    /// # Safety
    /// The device's end of the copy must hold `bytes` and be claimed for `stream`.
    unsafe fn transfer(&mut self, stream: &Stream, transfer: Transfer, bytes: usize) -> Result<()> {
        self.wait()?;
        self.activity = Activity::Untracked(stream.clone());
        // SAFETY: the caller's promise, and every later use of the slot waits for the copy.
        unsafe { stream.transfer(transfer, bytes) }?;
        self.copied.record(stream)?;
        self.activity = Activity::Copying;
        Ok(())
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        if self.wait().is_ok() {
            // SAFETY: no copy uses the memory any more.
            self.device
                .context()
                .clean_up(|driver| unsafe { driver.free_pinned(self.memory.as_ptr()) });
        }
    }
}

impl StagingRing {
    /// A ring that grows to `slots` slots, or as many as the system will pin.
    pub fn new(device: Device, slots: usize) -> Self {
        let state = State {
            idle: VecDeque::new(),
            made: 0,
            capacity: slots.max(1),
        };
        Self {
            device,
            state: Mutex::new(state),
            returned: Condvar::new(),
        }
    }

    /// Blocks until a slot is free. A thread that holds a slot must not ask for another.
    pub fn acquire(&self) -> Result<Slot<'_>> {
        let mut state = self.state.lock();
        loop {
            // With few slots idle, the first is likely still being copied.
            let may_grow = state.made < state.capacity;
            if may_grow && state.idle.len() * 2 <= state.made {
                state.made += 1;
                match parking_lot::MutexGuard::unlocked(&mut state, || Pinned::new(self.device)) {
                    Ok(pinned) => {
                        return Ok(Slot {
                            ring: self,
                            pinned: Some(pinned),
                        });
                    }
                    Err(error) => {
                        state.made -= 1;
                        state.capacity = state.made.max(1);
                        self.returned.notify_all();
                        if state.made == 0 {
                            return Err(error);
                        }
                        log::debug!("the staging ring stops at {} slots: {error}", state.made);
                    }
                }
            } else if let Some(pinned) = state.idle.pop_front() {
                return Ok(Slot {
                    ring: self,
                    pinned: Some(pinned),
                });
            } else {
                self.returned.wait(&mut state);
            }
        }
    }
}

/// [`SLOT_BYTES`] of pinned memory, on loan from a [`StagingRing`].
pub struct Slot<'a> {
    ring: &'a StagingRing,
    pinned: Option<Pinned>,
}

impl Slot<'_> {
    fn pinned(&mut self) -> &mut Pinned {
        self.pinned
            .as_mut()
            .expect("a slot holds its memory until it drops")
    }

    /// The slot's bytes, once its last copy is done.
    pub fn bytes(&mut self) -> Result<&mut [u8]> {
        let pinned = self.pinned();
        pinned.wait()?;
        // SAFETY: the memory is initialised, no copy uses it, and the slot is borrowed mutably.
        Ok(unsafe { std::slice::from_raw_parts_mut(pinned.memory.as_ptr(), SLOT_BYTES) })
    }

    /// Queues a copy of the slot's first bytes over `range` of `target`.
    ///
    /// Threads may fill one buffer together, so this counts as a read of it: a stream that is to
    /// see the bytes must [follow](Stream::follow) `stream`.
    pub(crate) fn upload(
        &mut self,
        stream: &Stream,
        target: &DeviceBuffer<u8>,
        range: Range<usize>,
    ) -> Result<()> {
        assert!(range.end <= target.len() && range.len() <= SLOT_BYTES);
        let to = target.read_on(stream)?.offset(range.start).address();
        let from = self.pinned().memory.as_ptr().cast_const();
        // SAFETY: the range is inside both, and the buffer is claimed.
        unsafe {
            self.pinned()
                .transfer(stream, Transfer::Upload { from, to }, range.len())
        }
    }

    /// Queues a copy of `range` of `source` over the slot's first bytes.
    pub(crate) fn download(
        &mut self,
        stream: &Stream,
        source: &DeviceBuffer<u8>,
        range: Range<usize>,
    ) -> Result<()> {
        assert!(range.end <= source.len() && range.len() <= SLOT_BYTES);
        let from = source.read_on(stream)?.offset(range.start).address();
        let to = self.pinned().memory.as_ptr();
        // SAFETY: the range is inside both, and the buffer is claimed.
        unsafe {
            self.pinned()
                .transfer(stream, Transfer::Download { from, to }, range.len())
        }
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        self.ring.state.lock().idle.extend(self.pinned.take());
        self.ring.returned.notify_one();
    }
}
