//! Comparisons on the host, against the few rows that decide what goes to the device.

use std::cmp::Ordering;

use arrow::array::{Array, BooleanArray, DynComparator, RecordBatch, Scalar, make_comparator};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::cmp;

use super::SortKey;
use crate::Result;
use crate::keys::Storage;

/// One row that others are compared with.
#[derive(Clone)]
pub(super) struct Bound(RecordBatch);

impl Bound {
    pub fn last_of(batch: &RecordBatch) -> Self {
        Self(batch.slice(batch.num_rows() - 1, 1))
    }

    /// How each row of `batch` compares with this one.
    fn comparator(
        &self,
        keys: &[SortKey],
        batch: &RecordBatch,
    ) -> Result<impl Fn(usize) -> Ordering + use<>> {
        let of_key = |key: &SortKey| {
            make_comparator(
                batch.column(key.column),
                self.0.column(key.column),
                key.options,
            )
        };
        let comparators: Vec<DynComparator> = keys.iter().map(of_key).collect::<Result<_, _>>()?;
        Ok(move |row| {
            comparators
                .iter()
                .map(|compare| compare(row, 0))
                .find(|order| order.is_ne())
                .unwrap_or(Ordering::Equal)
        })
    }

    pub fn compare(&self, keys: &[SortKey], other: &Self) -> Result<Ordering> {
        Ok(other.comparator(keys, &self.0)?(0))
    }

    /// How many rows of a sorted batch come before this one, or also tie with it.
    pub fn count_before(
        &self,
        keys: &[SortKey],
        sorted: &RecordBatch,
        with_ties: bool,
    ) -> Result<usize> {
        let compare = self.comparator(keys, sorted)?;
        let (mut low, mut high) = (0, sorted.num_rows());
        while low < high {
            let middle = low.midpoint(high);
            match compare(middle) {
                Ordering::Less => low = middle + 1,
                Ordering::Equal if with_ties => low = middle + 1,
                _ => high = middle,
            }
        }
        Ok(low)
    }

    /// The rows of `batch` that come strictly before this one.
    pub fn rows_before(&self, keys: &[SortKey], batch: &RecordBatch) -> Result<BooleanArray> {
        let candidates = self.first_key_no_later(keys[0], batch)?;
        let compare = self.comparator(keys, batch)?;
        let mut before = arrow::array::BooleanBufferBuilder::new(batch.num_rows());
        before.advance(batch.num_rows());
        candidates
            .set_indices()
            .for_each(|row| before.set_bit(row, compare(row).is_lt()));
        Ok(BooleanArray::new(before.finish(), None))
    }

    /// A vectorised first cut. It may keep too many rows, never too few.
    fn first_key_no_later(&self, key: SortKey, batch: &RecordBatch) -> Result<BooleanBuffer> {
        let (column, bound) = (batch.column(key.column), self.0.column(key.column));
        if Storage::of(column.data_type()).is_none() || bound.is_null(0) {
            return Ok(BooleanBuffer::new_set(column.len()));
        }
        let no_later = if key.options.descending {
            cmp::gt_eq
        } else {
            cmp::lt_eq
        };
        let (values, nulls) = no_later(column, &Scalar::new(bound))?.into_parts();
        Ok(nulls.map_or(values.clone(), |nulls| &values | &!nulls.inner()))
    }
}
