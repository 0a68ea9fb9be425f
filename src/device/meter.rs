//! Counts, and can cap, the device memory of one job.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::{Error, Result};

/// The device memory held by the buffers of a [metered](super::Stream::metered) stream.
#[derive(Debug, Default)]
pub struct MemoryMeter {
    limit: Option<usize>,
    used: AtomicUsize,
    peak: AtomicUsize,
}

impl MemoryMeter {
    /// A meter that refuses buffers past `limit` bytes.
    pub fn new(limit: Option<usize>) -> Self {
        Self {
            limit,
            ..Self::default()
        }
    }

    /// The most bytes held at one time.
    pub fn peak(&self) -> usize {
        self.peak.load(Relaxed)
    }

    pub(super) fn charge(self: &Arc<Self>, bytes: usize) -> Result<Charge> {
        let limit = self.limit.unwrap_or(usize::MAX);
        let add = |used: usize| used.checked_add(bytes).filter(|total| *total <= limit);
        let before = self
            .used
            .fetch_update(Relaxed, Relaxed, add)
            .map_err(|used| {
                Error::DeviceMemory(format!(
                    "{bytes} bytes on top of {used} pass the limit of {limit}"
                ))
            })?;
        self.peak.fetch_max(before + bytes, Relaxed);
        Ok(Charge {
            meter: Arc::clone(self),
            bytes,
        })
    }
}

/// Bytes on a meter, until this drops.
pub(super) struct Charge {
    meter: Arc<MemoryMeter>,
    bytes: usize,
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.meter.used.fetch_sub(self.bytes, Relaxed);
    }
}
