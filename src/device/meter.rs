//! Counts the device memory of one sort.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The device memory held by the buffers of a [metered](super::Stream::metered) stream.
#[derive(Debug, Default)]
pub struct MemoryMeter {
    pub(super) footprint: Option<usize>,
    used: AtomicUsize,
    peak: AtomicUsize,
}

impl MemoryMeter {
    /// With a `footprint`, recycled memory goes back to the driver before a new buffer of this sort
    /// would take the process past that many bytes.
    pub fn new(footprint: Option<usize>) -> Self {
        Self {
            footprint,
            ..Self::default()
        }
    }

    /// The most bytes held at one time.
    pub fn peak(&self) -> usize {
        self.peak.load(Relaxed)
    }

    pub(super) fn charge(self: &Arc<Self>, bytes: usize) -> Charge {
        self.peak
            .fetch_max(self.used.fetch_add(bytes, Relaxed) + bytes, Relaxed);
        Charge {
            meter: Arc::clone(self),
            bytes,
        }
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
