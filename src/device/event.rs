//! Points in a stream's work.

use std::sync::Arc;
use std::time::Duration;

use super::queue::{Queue, RawEvent};
use super::{Device, Stream};
use crate::Result;

/// A point in a stream's work, from [`Stream::record`].
pub struct Event {
    raw: RawEvent,
    /// Kept alive, since HIP reads the recording stream when a thread waits for the event.
    queue: Option<Arc<Queue>>,
}

impl Event {
    /// An event that counts as reached until it is recorded.
    pub(super) fn new(device: Device, timed: bool) -> Result<Self> {
        Ok(Self {
            raw: RawEvent::new(device.context(), timed)?,
            queue: None,
        })
    }

    /// Moves the event to the end of the work queued on `stream`.
    pub(super) fn record(&mut self, stream: &Stream) -> Result<()> {
        stream.queue().record(&mut self.raw)?;
        self.queue = Some(Arc::clone(stream.queue()));
        Ok(())
    }

    /// Blocks the thread until the stream has reached this point.
    pub fn synchronize(&self) -> Result<()> {
        self.raw.synchronize()
    }

    /// Waits for both events, and gives the GPU's time from `start` to this one.
    pub fn elapsed_since(&self, start: &Self) -> Result<Duration> {
        let milliseconds = self.raw.milliseconds_since(&start.raw)?;
        Ok(Duration::from_secs_f64(
            f64::from(milliseconds.max(0.0)) / 1e3,
        ))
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
        self.queue().wait(&event.raw)
    }
}
