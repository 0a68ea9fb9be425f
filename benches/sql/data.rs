//! The benchmark's tables.

use std::f64::consts::TAU;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int32Array, Int64Array, RecordBatch, StringArray};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use rayon::prelude::*;
use tpchgen::generators::LineItemGenerator;
use tpchgen_arrow::LineItemArrow;

use crate::untuned::Untuned;
use crate::{options, tpch};

pub const MILLION: usize = 1_000_000;
pub const PARTITIONS: usize = 16;
const BATCH_ROWS: usize = 8192;

/// A table, with its size at full scale.
#[derive(Clone, Copy, PartialEq)]
pub enum Table {
    /// A random i64 `k` and the row number `v`.
    Integers(usize),
    /// A normal f64 `k`, 5% of it null, and `v`.
    Floats(usize),
    /// URLs `k` with a common prefix of 32 bytes, and `v`.
    Urls(usize),
    /// An i32 `g` with 100 rows a value, and a uniform f64 `k`.
    Groups(usize),
    /// TPC-H's lineitem at this scale factor.
    Lineitem(f64),
    Untuned(Untuned, usize),
}

impl Table {
    pub fn generate(self) -> Vec<RecordBatch> {
        let scale = options::scale();
        let scaled = |rows: usize| (rows as f64 * scale).ceil() as usize;
        match self {
            Self::Integers(rows) => numbered(scaled(rows), |rng, rows| {
                Arc::new(Int64Array::from_iter_values(rows.map(|_| rng.random())))
            }),
            Self::Floats(rows) => numbered(scaled(rows), |rng, rows| {
                let values = rows.map(|_| rng.random_bool(0.95).then(|| normal(rng)));
                Arc::new(values.collect::<Float64Array>())
            }),
            Self::Urls(rows) => numbered(scaled(rows), |rng, rows| {
                Arc::new(StringArray::from_iter_values(rows.map(|_| url(rng))))
            }),
            Self::Groups(rows) => groups(scaled(rows)),
            Self::Lineitem(factor) => lineitem(factor * scale),
            Self::Untuned(kind, rows) => kind.generate(scaled(rows)),
        }
    }

    pub fn partitions(self) -> usize {
        match self {
            Self::Untuned(Untuned::OnePartition | Untuned::OneBatch, _) => 1,
            _ => PARTITIONS,
        }
    }
}

pub fn count_rows(batches: &[RecordBatch]) -> usize {
    batches.iter().map(RecordBatch::num_rows).sum()
}

pub fn batches<Name: AsRef<str>, Columns: IntoIterator<Item = (Name, ArrayRef)>>(
    rows: usize,
    columns: impl Fn(&mut SmallRng, Range<usize>) -> Columns + Sync,
) -> Vec<RecordBatch> {
    let batch = |start: usize| {
        let mut rng = SmallRng::seed_from_u64(start as u64);
        let columns = columns(&mut rng, start..rows.min(start + BATCH_ROWS));
        let nullable = columns
            .into_iter()
            .map(|(name, column)| (name, column, true));
        RecordBatch::try_from_iter_with_nullable(nullable).unwrap()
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

pub fn numbered(
    rows: usize,
    keys: impl Fn(&mut SmallRng, Range<usize>) -> ArrayRef + Sync,
) -> Vec<RecordBatch> {
    batches(rows, |rng, rows| {
        let numbers = Int64Array::from_iter_values(rows.clone().map(|row| row as i64));
        [("k", keys(rng, rows)), ("v", Arc::new(numbers))]
    })
}

fn groups(rows: usize) -> Vec<RecordBatch> {
    let groups = 0..rows.div_ceil(100) as i32;
    batches(rows, |rng, rows| {
        let g =
            Int32Array::from_iter_values(rows.clone().map(|_| rng.random_range(groups.clone())));
        let k = Float64Array::from_iter_values(rows.map(|_| rng.random()));
        [("g", Arc::new(g) as ArrayRef), ("k", Arc::new(k))]
    })
}

fn lineitem(factor: f64) -> Vec<RecordBatch> {
    let part = |part| LineItemArrow::new(LineItemGenerator::new(factor, part, PARTITIONS as i32));
    tpch::in_parts(PARTITIONS as i32, |index| {
        part(index).with_batch_size(BATCH_ROWS)
    })
    .concat()
}

/// Box and Muller's method.
fn normal(rng: &mut SmallRng) -> f64 {
    let (radius, angle): (f64, f64) = rng.random();
    (-2.0 * (1.0 - radius).ln()).sqrt() * (TAU * angle).cos()
}

fn url(rng: &mut SmallRng) -> String {
    let (section, item) = (
        rng.random_range(0..1000),
        rng.random_range(0..10_u64.pow(12)),
    );
    format!("https://www.example.com/catalog/{section}/item/{item}")
}
