//! Checks an answer without sorting again: its order, and a checksum of its rows.

use std::hash::{DefaultHasher, Hash, Hasher};

use arrow::array::RecordBatch;
use arrow::compute::SortOptions;
use arrow::row::{RowConverter, Rows, SortField};
use rayon::prelude::*;

use crate::cases::Case;
use crate::data::count_rows;

/// Panics unless `output` is the answer to `case` over `input`.
pub fn verify(case: &Case, input: &[RecordBatch], mut output: Vec<RecordBatch>) {
    let keys = |batch: &RecordBatch| encode(batch, &["k"]);
    let key_at = |batch: &RecordBatch, row| keys(&batch.slice(row, 1)).row(0).owned();
    let last_key = |batch: &RecordBatch| key_at(batch, batch.num_rows() - 1);
    output.retain(|batch| batch.num_rows() > 0);
    assert!(
        output
            .par_iter()
            .all(|batch| keys(batch).iter().is_sorted()),
        "a batch is out of order"
    );
    let ordered = |pair: &[RecordBatch]| last_key(&pair[0]) <= key_at(&pair[1], 0);
    assert!(
        output.par_windows(2).all(ordered),
        "batches are out of order"
    );

    let (expected_rows, threshold) = match case.limit {
        Some(limit) => (limit.min(count_rows(input)), output.last().map(last_key)),
        None => (count_rows(input), None),
    };
    assert_eq!(count_rows(&output), expected_rows);

    // The limited case has no ties, so its rows are those up to its last key.
    let checksum = |batches: &[RecordBatch]| {
        let sums = batches.par_iter().map(|batch| {
            let bound = threshold
                .as_ref()
                .map(|threshold| (keys(batch), threshold.row()));
            let kept = |row| {
                bound
                    .as_ref()
                    .is_none_or(|(keys, last)| keys.row(row) <= *last)
            };
            let rows = encode(batch, &["k", "v"]);
            let hashes = (0..batch.num_rows())
                .filter(|&row| kept(row))
                .map(|row| hash(rows.row(row)));
            hashes.fold(0, u64::wrapping_add)
        });
        sums.reduce(|| 0, u64::wrapping_add)
    };
    assert_eq!(checksum(&output), checksum(input), "the rows differ");
}

/// Panics unless two answers have the same rows, and differ in order only where `keys` tie.
pub fn assert_same(ours: &[RecordBatch], theirs: &[RecordBatch], keys: &[&str]) {
    let hashes = |answer: &[RecordBatch]| -> Vec<_> {
        let of_batch = |batch: &RecordBatch| {
            let names =
                Vec::from_iter(batch.schema_ref().fields().iter().map(|field| field.name()));
            let (keys, rows) = (encode(batch, keys), encode(batch, &names));
            Vec::from_iter((0..rows.num_rows()).map(|row| {
                // With no keys, every row ties.
                let key = (keys.num_rows() > 0).then(|| keys.row(row));
                (hash(key), hash(rows.row(row)))
            }))
        };
        let mut hashes: Vec<_> = answer.par_iter().flat_map_iter(of_batch).collect();
        hashes
            .chunk_by_mut(|a, b| a.0 == b.0)
            .for_each(<[_]>::sort_unstable);
        hashes
    };
    assert!(hashes(ours) == hashes(theirs), "the answers differ");
}

/// The named columns as bytes that compare in SQL's default order.
fn encode(batch: &RecordBatch, names: &[impl AsRef<str>]) -> Rows {
    let columns: Vec<_> = names
        .iter()
        .map(|name| batch[name.as_ref()].clone())
        .collect();
    let options = SortOptions::default().nulls_last();
    let fields = columns
        .iter()
        .map(|c| SortField::new_with_options(c.data_type().clone(), options));
    let converter = RowConverter::new(fields.collect()).unwrap();
    converter.convert_columns(&columns).unwrap()
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
