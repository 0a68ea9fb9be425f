//! Comparisons on the host, against the few rows that decide what goes to the device.

use std::cmp::Ordering;

use arrow::array::{
    Array, ArrayRef, BooleanArray, DynComparator, RecordBatch, Scalar, make_comparator,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::cmp;

use super::sort_key::SortKey;
use crate::Result;
use crate::columns::Storage;
use crate::keys::FloatOrder;

/// One row that others are compared with.
#[derive(Clone)]
pub(super) struct BoundaryRow {
    row: RecordBatch,
    floats: FloatOrder,
}

impl BoundaryRow {
    pub fn last_of(batch: &RecordBatch, floats: FloatOrder) -> Self {
        let row = batch.slice(batch.num_rows() - 1, 1);
        Self { row, floats }
    }

    pub fn key(&self, key: SortKey) -> ArrayRef {
        self.key_of(&self.row, key)
    }

    fn key_of(&self, batch: &RecordBatch, key: SortKey) -> ArrayRef {
        self.floats.comparable(batch.column(key.column))
    }

    /// How each row of `batch` compares with this one.
    fn comparator(
        &self,
        keys: &[SortKey],
        batch: &RecordBatch,
    ) -> Result<impl Fn(usize) -> Ordering + use<>> {
        let of_key =
            |&key: &SortKey| make_comparator(&self.key_of(batch, key), &self.key(key), key.options);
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
        Ok(other.comparator(keys, &self.row)?(0))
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
        let is_only_key = keys.len() == 1;
        let candidates = match self.cut_by_first_key(keys[0], batch, !is_only_key)? {
            Some(before) if is_only_key => return Ok(BooleanArray::new(before, None)),
            Some(candidates) => candidates,
            None => BooleanBuffer::new_set(batch.num_rows()),
        };
        let compare = self.comparator(keys, batch)?;
        let mut before = arrow::array::BooleanBufferBuilder::new(batch.num_rows());
        before.advance(batch.num_rows());
        candidates
            .set_indices()
            .for_each(|row| before.set_bit(row, compare(row).is_lt()));
        Ok(BooleanArray::new(before.finish(), None))
    }

    /// The rows whose first key comes before this one's, or also ties, where vectors can tell.
    fn cut_by_first_key(
        &self,
        key: SortKey,
        batch: &RecordBatch,
        with_ties: bool,
    ) -> Result<Option<BooleanBuffer>> {
        let (column, bound) = (self.key_of(batch, key), self.key(key));
        if Storage::of(column.data_type()).is_none() || bound.is_null(0) {
            return Ok(None);
        }
        let is_before = match (key.options.descending, with_ties) {
            (false, false) => cmp::lt,
            (false, true) => cmp::lt_eq,
            (true, false) => cmp::gt,
            (true, true) => cmp::gt_eq,
        };
        Ok(Some(
            match is_before(&column, &Scalar::new(bound))?.into_parts() {
                (values, None) => values,
                (values, Some(nulls)) if key.options.nulls_first => &values | &!nulls.inner(),
                (values, Some(nulls)) => &values & nulls.inner(),
            },
        ))
    }
}
