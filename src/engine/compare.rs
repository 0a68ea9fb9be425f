//! Comparisons on the host, against the few rows that decide what goes to the device.

use std::cmp::Ordering;

use arrow::array::{
    Array, ArrayRef, ArrowNativeTypeOp, BooleanArray, DynComparator, RecordBatch, Scalar,
    downcast_primitive_array, make_comparator,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::cmp;

use super::sort_key::SortKey;
use crate::Result;
use crate::columns::Storage;
use crate::device::with_wide_vectors;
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
        // A row that ties or comes before is one that does not come after.
        let wants_less = key.options.descending == with_ties;
        let (values, last) = (column.as_ref(), bound.as_ref());
        let found = downcast_primitive_array!(
            (values, last) => compare_each(values.values(), last.value(0), wants_less),
            _ => {
                let compare = if wants_less { cmp::lt } else { cmp::gt };
                compare(&column, &Scalar::new(&bound))?.into_parts().0
            }
        );
        let before = if with_ties { !&found } else { found };
        Ok(Some(match column.logical_nulls() {
            None => before,
            Some(nulls) if key.options.nulls_first => &before | &!nulls.inner(),
            Some(nulls) => &before & nulls.inner(),
        }))
    }
}

/// The values that are less than `bound`, or else greater. Arrow's kernels are not built for wide vectors,
/// and every row under a limit passes through here.
fn compare_each<T: ArrowNativeTypeOp>(values: &[T], bound: T, wants_less: bool) -> BooleanBuffer {
    #[inline(always)]
    fn bits<T: Copy>(values: &[T], is_set: impl Fn(T) -> bool) -> u64 {
        (values.iter().zip(0..)).fold(0, |word, (&value, bit): (_, u64)| {
            word | u64::from(is_set(value)) << bit
        })
    }
    let mut words = vec![0; values.len().div_ceil(64)];
    with_wide_vectors(|| {
        for (word, values) in words.iter_mut().zip(values.chunks(64)) {
            *word = match wants_less {
                true => bits(values, |value| value.is_lt(bound)),
                false => bits(values, |value| value.is_gt(bound)),
            };
        }
    });
    BooleanBuffer::new(words.into(), 0, values.len())
}
