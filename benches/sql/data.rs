//! The benchmark's tables.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use rayon::prelude::*;

use crate::options;

pub const MILLION: usize = 1_000_000;
pub const PARTITIONS: usize = 16;
const BATCH_ROWS: usize = 8192;

/// A table, with its size at full scale.
#[derive(Clone, Copy, PartialEq)]
pub enum Table {
    /// A random i64 `k` and the row number `v`.
    Integers(usize),
    /// URLs `k` with a common prefix of 32 bytes, and `v`.
    Urls(usize),
}

impl Table {
    pub fn generate(self) -> Vec<RecordBatch> {
        let scale = options::scale();
        let scaled = |rows: usize| (rows as f64 * scale).ceil() as usize;
        match self {
            Self::Integers(rows) => numbered(scaled(rows), |rng, rows| {
                Arc::new(Int64Array::from_iter_values(rows.map(|_| rng.random())))
            }),
            Self::Urls(rows) => numbered(scaled(rows), |rng, rows| {
                Arc::new(StringArray::from_iter_values(rows.map(|_| url(rng))))
            }),
        }
    }
}

pub fn count_rows(batches: &[RecordBatch]) -> usize {
    batches.iter().map(RecordBatch::num_rows).sum()
}

/// Batches of these keys as `k`, and the number of each row as `v`.
fn numbered(
    rows: usize,
    keys: impl Fn(&mut SmallRng, Range<usize>) -> ArrayRef + Sync,
) -> Vec<RecordBatch> {
    let batch = |start: usize| {
        let rows = start..rows.min(start + BATCH_ROWS);
        let keys = keys(&mut SmallRng::seed_from_u64(start as u64), rows.clone());
        let numbers: ArrayRef = Arc::new(Int64Array::from_iter_values(rows.map(|row| row as i64)));
        RecordBatch::try_from_iter_with_nullable([("k", keys, true), ("v", numbers, true)]).unwrap()
    };
    // One schema for all, as a reader gives them.
    let schema = batch(0).schema();
    let shared = |start| batch(start).with_schema(schema.clone()).unwrap();
    (0..rows)
        .into_par_iter()
        .step_by(BATCH_ROWS)
        .map(shared)
        .collect()
}

fn url(rng: &mut SmallRng) -> String {
    let (section, item) = (
        rng.random_range(0..1000),
        rng.random_range(0..10_u64.pow(12)),
    );
    format!("https://www.example.com/catalog/{section}/item/{item}")
}
