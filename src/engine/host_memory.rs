//! A sort's use of its host's memory budget, and the copies of rows that it keeps for recovery.
//!
//! A sort starts with enough memory, and keeps every row on the host so that the CPU can take over
//! after a fault. When the host refuses a reservation, the recovery copies go first. If that does not
//! make room, the sort is *short of memory* for good: rows then live only on the device or the disk.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use parking_lot::Mutex;

use super::host::Host;
use super::host_rows::{HostRows, Reservation};
use super::layout::{DeviceLayout, RowsSize};

type CopiedRows = Mutex<Option<Vec<Arc<HostRows>>>>;

/// The rows of a run that another thread is sorting, for the CPU if that fails.
#[derive(Clone)]
pub(super) struct RecoveryCopy(Arc<CopiedRows>);

impl RecoveryCopy {
    pub fn is_held(&self) -> bool {
        self.0.lock().is_some()
    }

    /// `None` if some rows were only on the device, or if the host has needed their memory since.
    pub fn take(&self) -> Option<Vec<Arc<HostRows>>> {
        self.0.lock().take()
    }
}

/// A buffer that rows only point to, such as a dictionary. It is reserved once for all runs that use it.
struct SharedBuffer {
    /// Held so that no other buffer gets its address.
    _buffer: Buffer,
    reservation: Option<Arc<Reservation>>,
}

/// The shared buffers of one run.
#[derive(Clone, Default)]
pub(super) struct SharedBuffers {
    by_address: HashMap<usize, Arc<SharedBuffer>, foldhash::fast::RandomState>,
    pub bytes: usize,
    /// Those for which the host had no room.
    pub unreserved_bytes: usize,
}

impl SharedBuffers {
    pub fn add(&mut self, memory: &HostMemory, layout: &DeviceLayout, rows: &HostRows) {
        for batch in &rows.batches {
            layout.host_buffers(batch, &rows.size, |buffer| {
                if let Entry::Vacant(entry) = self.by_address.entry(buffer.data_ptr().addr().get())
                {
                    let shared = memory.share(*entry.key(), buffer);
                    self.bytes += buffer.capacity();
                    self.unreserved_bytes +=
                        shared.reservation.as_ref().map_or(buffer.capacity(), |_| 0);
                    entry.insert(shared);
                }
            });
        }
    }
}

pub(super) struct HostMemory {
    host: Arc<dyn Host>,
    is_short: AtomicBool,
    recovery_copies: Mutex<Vec<Weak<CopiedRows>>>,
    shared_buffers: Mutex<HashMap<usize, Weak<SharedBuffer>>>,
}

impl HostMemory {
    pub fn new(host: &Arc<dyn Host>) -> Self {
        Self {
            host: Arc::clone(host),
            is_short: AtomicBool::new(false),
            recovery_copies: Mutex::default(),
            shared_buffers: Mutex::default(),
        }
    }

    pub fn is_short(&self) -> bool {
        self.is_short.load(Relaxed)
    }

    /// Has the effect of a refusal.
    pub fn note_shortage(&self) {
        if !self.is_short.swap(true, Relaxed) {
            self.drop_recovery_copies();
        }
    }

    /// `None` if the host refuses, which leaves the sort short of memory.
    fn reserve(&self, bytes: usize) -> Option<Arc<Reservation>> {
        let reserve = || Reservation::try_new(&self.host, bytes);
        let reservation = reserve().or_else(|| {
            // A run that is being downloaded is on the host twice, which is no reason to spill.
            (!self.is_short()).then(|| self.drop_recovery_copies())?;
            reserve()
        });
        self.is_short.fetch_or(reservation.is_none(), Relaxed);
        reservation.map(Arc::new)
    }

    fn share(&self, address: usize, buffer: &Buffer) -> Arc<SharedBuffer> {
        let mut known = self.shared_buffers.lock();
        if let Some(shared) = known.get(&address).and_then(Weak::upgrade) {
            return shared;
        }
        if known.len() == known.capacity() {
            known.retain(|_, shared| shared.strong_count() > 0);
            let room = known.len();
            known.reserve(room);
        }
        let shared = Arc::new(SharedBuffer {
            _buffer: buffer.clone(),
            reservation: self.reserve(buffer.capacity()),
        });
        known.insert(address, Arc::downgrade(&shared));
        shared
    }

    /// Holds batches, under a reservation if the host grants one.
    pub fn hold(&self, batches: Vec<RecordBatch>, size: RowsSize) -> HostRows {
        // A quarter more stands for the input that we have freed and the allocator still has.
        let reservations = Vec::from_iter(self.reserve(size.host + size.host / 4));
        HostRows {
            batches,
            size,
            reservations,
        }
    }

    /// Keeps `rows` until the result drops, or until the host first runs out of room.
    pub fn keep_for_recovery(&self, rows: Option<Vec<Arc<HostRows>>>) -> RecoveryCopy {
        let (copy, mut copies) = (Arc::new(Mutex::new(rows)), self.recovery_copies.lock());
        copies.retain(|earlier| earlier.strong_count() > 0);
        copies.push(Arc::downgrade(&copy));
        RecoveryCopy(copy)
    }

    fn drop_recovery_copies(&self) {
        for copy in self.recovery_copies.lock().iter().filter_map(Weak::upgrade) {
            *copy.lock() = None;
        }
    }
}
