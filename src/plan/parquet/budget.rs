//! The memory of one write, and how its steps share it.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::datasource::physical_plan::FileSinkConfig;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryReservation};
use datafusion::execution::object_store::ObjectStoreUrl;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// Enough that a row group's slowest column never leaves a thread without work.
const AMPLE_FOR_A_THREAD: usize = 256 * MIB;
/// Enough for row groups of the default size, however few the threads.
const AMPLE: usize = 4096 * MIB;
/// What to ask of a pool that does not tell its size.
const MODEST: usize = 256 * MIB;
const LEAST: usize = 256 * KIB;
/// With those that are being closed, well within a process's descriptors.
const MOST_OPEN_FILES: usize = 64;

pub struct Budget {
    pub threads: usize,
    /// Batches that are being split by partition.
    pub splitting: Queue,
    /// Bytes of rows that wait for their row group to fill.
    pub gathering: usize,
    /// Row groups that are being encoded, or wait for their turn in the file.
    pub encoding: Queue,
    pub uploads: Uploads,
    _reservation: MemoryReservation,
}

impl Budget {
    /// Takes a quarter of a limited pool, or as much of that as is free.
    pub fn reserve(context: &TaskContext, config: &FileSinkConfig) -> Result<Self> {
        let options = &context.session_config().options().execution;
        let threads = options.target_partitions.max(1);
        let pool = context.memory_pool();
        let ample = AMPLE.max(threads * AMPLE_FOR_A_THREAD);
        let mut bytes = match pool.memory_limit() {
            MemoryLimit::Infinite => ample,
            MemoryLimit::Finite(limit) => (limit / 4).clamp(LEAST, ample),
            MemoryLimit::Unknown => MODEST,
        };
        let reservation = MemoryConsumer::new("SortedParquetSink").register(pool);
        while let Err(error) = reservation.try_grow(bytes) {
            bytes /= 2;
            if bytes < LEAST {
                return Err(error);
            }
        }
        let tenth = bytes / 10;
        Ok(Self {
            threads,
            splitting: Queue::new(tenth, 2 * threads),
            gathering: 2 * tenth,
            encoding: Queue::new(6 * tenth, 2 * threads),
            uploads: Uploads::new(tenth, options.objectstore_writer_buffer_size, config),
            _reservation: reservation,
        })
    }
}

/// The bounds on encoded bytes on their way to the store.
#[derive(Clone, Copy)]
pub struct Uploads {
    /// Files that can take more rows. As many again may be closing.
    pub open_files: usize,
    pub part_bytes: usize,
    /// The parts of a file that are on their way, while one more fills.
    pub parts: usize,
}

impl Uploads {
    fn new(bytes: usize, part_bytes: usize, config: &FileSinkConfig) -> Self {
        let wanted = match config.table_partition_cols.is_empty() {
            true => 1,
            false => MOST_OPEN_FILES,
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

/// A place in a [`Queue`], until it drops.
pub type Place = OwnedSemaphorePermit;

/// A bound on both the bytes and the number of items in a step.
#[derive(Clone)]
pub struct Queue {
    free_kib: Arc<Semaphore>,
    all_kib: usize,
    least_kib: usize,
}

impl Queue {
    pub fn new(bytes: usize, items: usize) -> Self {
        let all_kib = (bytes / KIB).clamp(items, u32::MAX as usize);
        Self {
            free_kib: Arc::new(Semaphore::new(all_kib)),
            all_kib,
            least_kib: all_kib / items,
        }
    }

    /// Waits for room. An item that is larger than the queue goes through alone.
    pub async fn admit(&self, bytes: usize) -> Place {
        let kib = (bytes / KIB).clamp(self.least_kib, self.all_kib);
        let place = self.free_kib.clone().acquire_many_owned(kib as u32);
        place.await.expect("the semaphore is never closed")
    }
}
