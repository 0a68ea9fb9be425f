//! Points in a stream's work.

use std::time::Duration;

use super::driver::Handle;
use super::{Device, Stream};
use crate::Result;

/// A point in a stream's work, from [`Stream::record`].
pub struct Event {
    device: Device,
    handle: Handle,
    /// Kept alive, since HIP reads the recording stream when a thread waits for the event.
    stream: Option<Stream>,
}

impl Event {
    /// An event that counts as reached until it is recorded.
    pub(super) fn new(device: Device, timed: bool) -> Result<Self> {
        Ok(Self {
            device,
            handle: device.call(|driver| driver.create_event(timed))?,
            stream: None,
        })
    }

    /// Moves the event to the end of the work queued on `stream`.
    pub(super) fn record(&mut self, stream: &Stream) -> Result<()> {
        self.record_on_owner(stream)?;
        self.stream = Some(stream.clone());
        Ok(())
    }

    /// As `record`, for an event that `stream` owns, and which so must not keep it alive.
    pub(super) fn record_on_owner(&mut self, stream: &Stream) -> Result<()> {
        self.device.check_owns(stream.device())?;
        // SAFETY: both handles are live and of this card.
        self.device
            .call(|driver| unsafe { driver.record_event(self.handle, stream.handle()) })
    }

    /// Blocks the thread until the stream has reached this point.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the handle is live.
        self.device
            .call(|driver| unsafe { driver.synchronize_event(self.handle) })
    }

    /// Waits for both events, and gives the card's time from `start` to this one.
    pub fn elapsed_since(&self, start: &Self) -> Result<Duration> {
        start.device.check_owns(self.device)?;
        start.synchronize()?;
        self.synchronize()?;
        // SAFETY: both handles are live and of this card.
        let milliseconds = self
            .device
            .call(|driver| unsafe { driver.milliseconds_between(start.handle, self.handle) })?;
        Ok(Duration::from_secs_f64(
            f64::from(milliseconds.max(0.0)) / 1e3,
        ))
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the handle is live and not used again.
        self.device
            .clean_up(|driver| unsafe { driver.destroy_event(self.handle) });
    }
}

impl Stream {
    /// Marks the end of the work queued so far.
    pub fn record(&self) -> Result<Event> {
        let mut event = Event::new(self.device(), true)?;
        event.record(self)?;
        Ok(event)
    }

    /// Makes later work on this stream wait for `event`. The thread does not wait.
    pub fn wait(&self, event: &Event) -> Result<()> {
        event.device.check_owns(self.device())?;
        // SAFETY: both handles are live and of this card.
        event
            .device
            .call(|driver| unsafe { driver.wait_for_event(self.handle(), event.handle) })
    }
}
