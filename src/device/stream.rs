//! Ordered queues of device work.

use std::sync::Arc;

use super::context::Context;
use super::driver::Transfer;
use super::queue::Queue;
use super::{Device, MemoryMeter};
use crate::Result;

/// A queue of work that a GPU does in order. Clones are the same queue.
#[derive(Clone)]
pub struct Stream {
    device: Device,
    queue: Arc<Queue>,
    meter: Option<Arc<MemoryMeter>>,
}

impl Device {
    /// A new stream.
    pub fn stream(self) -> Result<Stream> {
        Ok(Stream {
            device: self,
            queue: Arc::new(Queue::new(self.context())?),
            meter: None,
        })
    }
}

impl Stream {
    /// The GPU that does the work.
    pub fn device(&self) -> Device {
        self.device
    }

    /// The same queue, with the buffers made through it counted on `meter`.
    pub fn metered(&self, meter: &Arc<MemoryMeter>) -> Self {
        Self {
            device: self.device,
            queue: Arc::clone(&self.queue),
            meter: Some(Arc::clone(meter)),
        }
    }

    /// Blocks the thread until all queued work is done.
    pub fn synchronize(&self) -> Result<()> {
        self.queue.synchronize()
    }

    /// As `synchronize`, after a failure. It tries twice, so an error means that the GPU is lost.
    pub(crate) fn drain(&self) -> Result<()> {
        self.synchronize().or_else(|_| self.synchronize())
    }

    /// Makes later work on this stream wait for all that is now queued on `other`.
    pub fn follow(&self, other: &Self) -> Result<()> {
        self.queue.follow(&other.queue)
    }

    pub(super) fn context(&self) -> Context {
        self.device.context()
    }

    pub(super) fn queue(&self) -> &Arc<Queue> {
        &self.queue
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
        self.context()
            .call(|driver| unsafe { driver.copy(self.queue.handle(), transfer, bytes) })
    }
}
