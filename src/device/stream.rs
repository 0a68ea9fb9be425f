//! Ordered queues of device work.

use std::sync::Arc;

use parking_lot::Mutex;

use super::driver::{Handle, Transfer};
use super::{Device, Event, MemoryMeter};
use crate::Result;

/// A queue of work that a card does in order. Clones are the same queue.
#[derive(Clone)]
pub struct Stream {
    queue: Arc<Queue>,
    meter: Option<Arc<MemoryMeter>>,
}

struct Queue {
    device: Device,
    handle: Handle,
    /// Recorded whenever another stream has to follow this one.
    tail: Mutex<Event>,
}

impl Stream {
    pub(super) fn new(device: Device) -> Result<Self> {
        let tail = Mutex::new(Event::new(device, false)?);
        let handle = device.call(|driver| driver.create_stream())?;
        Ok(Self {
            queue: Arc::new(Queue {
                device,
                handle,
                tail,
            }),
            meter: None,
        })
    }

    /// The card that does the work.
    pub fn device(&self) -> Device {
        self.queue.device
    }

    /// The same queue, with the buffers made through it counted on `meter`.
    pub fn metered(&self, meter: &Arc<MemoryMeter>) -> Self {
        Self {
            queue: Arc::clone(&self.queue),
            meter: Some(Arc::clone(meter)),
        }
    }

    /// Blocks the thread until all queued work is done.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the handle is live.
        self.device()
            .call(|driver| unsafe { driver.synchronize_stream(self.handle()) })
    }

    /// As `synchronize`, after a failure. It outlasts one passing fault, so an error means a dead card.
    pub(crate) fn drain(&self) -> Result<()> {
        self.synchronize().or_else(|_| self.synchronize())
    }

    /// Makes later work on this stream wait for all that is now queued on `other`.
    pub fn follow(&self, other: &Self) -> Result<()> {
        if self.is(other) {
            return Ok(());
        }
        let mut tail = other.queue.tail.lock();
        tail.record_on_owner(other)?;
        self.wait(&tail)
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.queue, &other.queue)
    }

    pub(super) fn handle(&self) -> Handle {
        self.queue.handle
    }

    pub(super) fn meter(&self) -> Option<&Arc<MemoryMeter>> {
        self.meter.as_ref()
    }

    /// # Safety
    /// Both ends must hold `bytes`, and be left alone until the stream has done the copy.
    pub(super) unsafe fn transfer(&self, transfer: Transfer, bytes: usize) -> Result<()> {
        if bytes == 0 {
            return Ok(());
        }
        // SAFETY: the caller's promise.
        self.device()
            .call(|driver| unsafe { driver.copy(self.handle(), transfer, bytes) })
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: the handle is live and not used again. The driver finishes queued work first.
        self.device
            .clean_up(|driver| unsafe { driver.destroy_stream(self.handle) });
    }
}
