//! When a file of a directory is full.
//!
//! A file must end before its last rows are encoded, or the encoder's threads would wait. So its
//! size is predicted from the bytes that its rows take in memory, and from how much the latest
//! row groups have shrunk.

use std::sync::Arc;

use parking_lot::Mutex;

/// The size of some rows in memory.
#[derive(Clone, Copy, Default)]
pub struct Amount {
    pub rows: usize,
    pub bytes: usize,
}

#[derive(Clone)]
pub enum FileLimit {
    Rows(usize),
    Bytes(usize, Arc<Mutex<Shrinkage>>),
}

/// Sums over the row groups that were encoded last, about a file's worth.
#[derive(Default)]
pub struct Shrinkage {
    in_memory: f64,
    encoded: f64,
}

impl FileLimit {
    pub fn bytes(bytes: usize) -> Self {
        Self::Bytes(bytes, Arc::default())
    }

    /// How many more rows fit in a file that has `so_far`, if they are like `next`.
    pub fn room(&self, so_far: Amount, next: Amount) -> usize {
        match self {
            Self::Rows(rows) => rows.saturating_sub(so_far.rows),
            Self::Bytes(bytes, shrinkage) => {
                let Shrinkage { in_memory, encoded } = *shrinkage.lock();
                let capacity = *bytes as f64 * (in_memory + 1.0) / (encoded + 1.0);
                ((capacity - so_far.bytes as f64) * next.rows as f64 / next.bytes as f64) as usize
            }
        }
    }

    /// Whether too little has been encoded to predict the size of rows that take `bytes` in memory.
    pub fn needs_sample(&self, bytes: usize) -> bool {
        matches!(self, Self::Bytes(_, shrinkage) if 2.0 * shrinkage.lock().in_memory < bytes as f64)
    }

    pub fn record(&self, in_memory: usize, encoded: usize) {
        if let Self::Bytes(bytes, shrinkage) = self {
            let mut sums = shrinkage.lock();
            let kept = (bytes.saturating_sub(encoded) as f64 / (sums.encoded + 1.0)).min(1.0);
            sums.in_memory = sums.in_memory * kept + in_memory as f64;
            sums.encoded = sums.encoded * kept + encoded as f64;
        }
    }
}
