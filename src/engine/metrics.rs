//! What a sort moved and how long it took.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::device::{Device, MemoryMeter};

/// The running totals of one sort.
#[derive(Debug)]
pub struct SortMetrics {
    totals: Mutex<MetricsSnapshot>,
    devices: Mutex<Vec<Device>>,
    pub(super) meter: Arc<MemoryMeter>,
}

/// A sort's totals so far. Times add up over runs, which can overlap.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct MetricsSnapshot {
    /// Bytes sent to the device.
    pub upload_bytes: usize,
    /// Bytes fetched from the device.
    pub download_bytes: usize,
    /// The most device memory held at one time.
    pub peak_device_bytes: usize,
    /// The most that one sort on the device took from the budget. If there was only one, it is a
    /// bound on `peak_device_bytes`.
    pub estimated_device_bytes: usize,
    /// How many times rows were sorted on the device: once, unless there were runs to merge.
    pub device_sorts: usize,
    /// From a run's first row until all are on the device. It includes waiting for the input.
    pub upload_time: Duration,
    /// Ordering the rows on the device.
    pub sort_time: Duration,
    /// From the first gather to the last batch. It includes waiting for the consumer.
    pub download_time: Duration,
}

impl SortMetrics {
    pub(super) fn new(device_memory_limit: Option<usize>) -> Self {
        Self {
            totals: Mutex::default(),
            devices: Mutex::default(),
            meter: Arc::new(MemoryMeter::new(device_memory_limit)),
        }
    }

    /// The totals now.
    pub fn snapshot(&self) -> MetricsSnapshot {
        MetricsSnapshot {
            peak_device_bytes: self.meter.peak(),
            ..*self.totals.lock()
        }
    }

    /// The GPUs that have sorted rows, or the one that was chosen for an empty input.
    pub fn devices(&self) -> Vec<Device> {
        self.devices.lock().clone()
    }

    pub(super) fn note_device(&self, device: Device) {
        let mut devices = self.devices.lock();
        if !devices.contains(&device) {
            devices.push(device);
        }
    }

    pub(super) fn note_estimate(&self, bytes: usize) {
        self.update(|totals| {
            totals.estimated_device_bytes = totals.estimated_device_bytes.max(bytes)
        });
    }

    pub(super) fn note_sort(&self, device: Device, upload_time: Duration, sort_time: Duration) {
        self.note_device(device);
        self.update(|totals| {
            totals.device_sorts += 1;
            totals.upload_time += upload_time;
            totals.sort_time += sort_time;
        });
    }

    pub(super) fn update(&self, change: impl FnOnce(&mut MetricsSnapshot)) {
        change(&mut self.totals.lock());
    }
}
