//! The memory of one write, and how its steps share it.
//!
//! Each step has a small allowance outside the pool, so that a write always makes progress. Beyond
//! that it reserves bytes only while it holds them, and only while a quarter of the pool stays
//! free.

use std::sync::Arc;

use datafusion::datasource::physical_plan::FileSinkConfig;
use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::execution::{DiskManager, TaskContext};
use parking_lot::Mutex;
use tokio::sync::Notify;

const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;

/// Enough that a row group's slowest column never leaves a thread without work.
const AMPLE_BYTES_PER_THREAD: usize = 256 * MIB;
/// Enough for row groups of the default size, however few the threads.
const AMPLE_BYTES: usize = 4096 * MIB;
/// What to take of a pool that does not tell its size.
const UNKNOWN_POOL_BYTES: usize = 256 * MIB;
/// As many again may be closing, which is still well within the usual limit on file descriptors.
pub const MAX_OPEN_FILES: usize = 64;
/// The allowance for rows that wait for their row group.
pub const GATHERING_ALLOWANCE: usize = 8 * MIB;

pub struct Budget {
    pub threads: usize,
    /// Batches that are being split by partition.
    pub splitting: Queue,
    /// Rows that wait for their row group to fill.
    pub gathering: Queue,
    /// Columns that are being encoded, or wait for their turn in the file.
    pub encoding: Queue,
    /// What the open files remember of their row groups, for their footers.
    pub footers: Queue,
    pub uploads: UploadLimits,
    /// `None` if the session may not spill.
    pub disk: Option<Arc<DiskManager>>,
}

impl Budget {
    /// A write takes at most a quarter of a limited pool.
    pub fn new(context: &TaskContext, config: &FileSinkConfig) -> Self {
        let options = &context.session_config().options().execution;
        let threads = options.target_partitions.max(1);
        let pool = context.memory_pool();
        let ample = AMPLE_BYTES.max(threads * AMPLE_BYTES_PER_THREAD);
        let tenth = match pool.memory_limit() {
            MemoryLimit::Infinite => ample,
            MemoryLimit::Finite(limit) => ample.min(limit / 4),
            MemoryLimit::Unknown => UNKNOWN_POOL_BYTES,
        } / 10;
        let reservation = MemoryConsumer::new("SortedParquetSink").register(pool);
        let queue = |allowance, reserved, max_items| {
            Queue(Arc::new(QueueState {
                pool: pool.clone(),
                reservation: reservation.new_empty(),
                allowance,
                max_bytes: allowance + reserved,
                max_items,
                held: Mutex::default(),
                freed: Notify::new(),
            }))
        };
        let disk = context.runtime_env().disk_manager.clone();
        Self {
            threads,
            splitting: queue(4 * MIB, tenth, 2 * threads),
            gathering: queue(GATHERING_ALLOWANCE, 2 * tenth, usize::MAX),
            encoding: queue(32 * MIB, 6 * tenth, 2 * threads),
            footers: queue(4 * MIB, 0, usize::MAX),
            uploads: UploadLimits::new(
                tenth + 4 * MIB,
                options.objectstore_writer_buffer_size,
                config,
            ),
            disk: disk.tmp_files_enabled().then_some(disk),
        }
    }
}

/// The bounds on encoded bytes on their way to the store.
#[derive(Clone, Copy)]
pub struct UploadLimits {
    /// Files that can take more rows. As many again may be closing.
    pub open_files: usize,
    pub part_bytes: usize,
    /// The parts of a file that are on their way, while one more fills.
    pub parts: usize,
}

impl UploadLimits {
    fn new(bytes: usize, part_bytes: usize, config: &FileSinkConfig) -> Self {
        let wanted = match config.table_partition_cols.is_empty() {
            true => 1,
            false => MAX_OPEN_FILES,
        };
        if config.object_store_url == ObjectStoreUrl::local_filesystem() {
            // A disk takes parts of any size, one at a time.
            let parts = 2;
            let affordable = bytes / (2 * wanted * (parts + 1));
            return Self {
                open_files: wanted,
                part_bytes: affordable.min(part_bytes).max(4 * KIB),
                parts,
            };
        }
        let part_bytes = part_bytes.max(1);
        let affordable = bytes / (2 * part_bytes);
        let open_files = (affordable / 2).clamp(1, wanted);
        Self {
            open_files,
            part_bytes,
            parts: (affordable / open_files).clamp(2, 9) - 1,
        }
    }
}

/// A bound on both the bytes and the number of items in a step.
#[derive(Clone)]
pub struct Queue(Arc<QueueState>);

struct QueueState {
    pool: Arc<dyn MemoryPool>,
    reservation: MemoryReservation,
    allowance: usize,
    max_bytes: usize,
    max_items: usize,
    /// Bytes and items.
    held: Mutex<(usize, usize)>,
    freed: Notify,
}

/// Room in a [`Queue`], until it drops.
pub struct Permit {
    queue: Queue,
    bytes: usize,
}

impl Queue {
    /// Room, if there is some now. An item that is larger than the queue goes through alone.
    pub fn try_admit(&self, bytes: usize) -> Option<Permit> {
        let state = &self.0;
        let mut held = state.held.lock();
        let total = held.0 + bytes;
        let fits = total <= state.max_bytes && held.1 < state.max_items && state.reserve(total);
        (fits || held.1 == 0).then(|| self.permit(&mut held, bytes))
    }

    /// Waits for room.
    pub async fn admit(&self, bytes: usize) -> Permit {
        loop {
            let freed = self.0.freed.notified();
            match self.try_admit(bytes) {
                Some(permit) => return permit,
                None => freed.await,
            }
        }
    }

    /// Charges the pool for memory that is in use already, whether or not it has room.
    pub fn charge(&self, bytes: usize) -> Permit {
        let mut held = self.0.held.lock();
        (self.0.reservation).resize((held.0 + bytes).saturating_sub(self.0.allowance));
        self.permit(&mut held, bytes)
    }

    fn permit(&self, held: &mut (usize, usize), bytes: usize) -> Permit {
        *held = (held.0 + bytes, held.1 + 1);
        let queue = self.clone();
        Permit { queue, bytes }
    }
}

impl QueueState {
    fn reserve(&self, total: usize) -> bool {
        let more = total.saturating_sub(self.allowance + self.reservation.size());
        let leaves_room = match self.pool.memory_limit() {
            MemoryLimit::Finite(limit) => self.pool.reserved() + more <= limit / 4 * 3,
            _ => true,
        };
        more == 0 || (leaves_room && self.reservation.try_grow(more).is_ok())
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let state = &self.queue.0;
        let mut held = state.held.lock();
        *held = (held.0 - self.bytes, held.1 - 1);
        let needed = held.0.saturating_sub(state.allowance);
        (state.reservation).resize(needed.min(state.reservation.size()));
        state.freed.notify_waiters();
    }
}
