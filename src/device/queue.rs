//! Owned handles of the driver's streams and events. The memory pool orders its work with these,
//! and [`Stream`](super::Stream) and [`Event`](super::Event) are built on them.

use parking_lot::Mutex;

use super::context::Context;
use super::driver::Handle;
use crate::Result;

/// A driver's stream.
pub(super) struct Queue {
    context: Context,
    handle: Handle,
    /// Recorded whenever another queue has to follow this one.
    tail: Mutex<RawEvent>,
}

impl Queue {
    pub fn new(context: Context) -> Result<Self> {
        let tail = Mutex::new(RawEvent::new(context, false)?);
        let handle = context.call(|driver| driver.create_stream())?;
        Ok(Self {
            context,
            handle,
            tail,
        })
    }

    pub fn handle(&self) -> Handle {
        self.handle
    }

    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the handle is live.
        self.context
            .call(|driver| unsafe { driver.synchronize_stream(self.handle) })
    }

    /// Moves `event` to the end of the work queued so far.
    pub fn record(&self, event: &mut RawEvent) -> Result<()> {
        event.context.check_owns(self.context)?;
        // SAFETY: both handles are live and of this GPU.
        self.context
            .call(|driver| unsafe { driver.record_event(event.handle, self.handle) })
    }

    /// Makes later work wait for `event`.
    pub fn wait(&self, event: &RawEvent) -> Result<()> {
        event.context.check_owns(self.context)?;
        // SAFETY: both handles are live and of this GPU.
        self.context
            .call(|driver| unsafe { driver.wait_for_event(self.handle, event.handle) })
    }

    /// Makes later work wait for all that is now queued on `other`.
    pub fn follow(&self, other: &Self) -> Result<()> {
        if self.is(other) {
            return Ok(());
        }
        let mut tail = other.tail.lock();
        other.record(&mut tail)?;
        self.wait(&tail)
    }

    pub fn is(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: the handle is live and not used again. The driver finishes queued work first.
        self.context
            .clean_up(|driver| unsafe { driver.destroy_stream(self.handle) });
    }
}

/// A driver's event. The queue that recorded it must outlive every wait for it.
pub(super) struct RawEvent {
    context: Context,
    handle: Handle,
}

impl RawEvent {
    /// An event that counts as reached until it is recorded.
    pub fn new(context: Context, timed: bool) -> Result<Self> {
        let handle = context.call(|driver| driver.create_event(timed))?;
        Ok(Self { context, handle })
    }

    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the handle is live.
        self.context
            .call(|driver| unsafe { driver.synchronize_event(self.handle) })
    }

    /// Waits for both events.
    pub fn milliseconds_since(&self, start: &Self) -> Result<f32> {
        start.context.check_owns(self.context)?;
        start.synchronize()?;
        self.synchronize()?;
        // SAFETY: both handles are live and of this GPU.
        self.context
            .call(|driver| unsafe { driver.milliseconds_between(start.handle, self.handle) })
    }
}

impl Drop for RawEvent {
    fn drop(&mut self) {
        // SAFETY: the handle is live and not used again.
        self.context
            .clean_up(|driver| unsafe { driver.destroy_event(self.handle) });
    }
}
