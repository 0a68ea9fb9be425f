//! The memory that rows use, as opposed to that of the buffers which they share with other rows.

use std::collections::HashSet;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::buffer::Buffer;
use arrow::datatypes::DataType;

use super::tree::{Kind, ListOffsets, children_of};
use super::views::{TextUse, Views};

/// The structs of an array and its buffers, which outweigh the values in a batch of one row.
const ARRAY_OVERHEAD: usize = 128;

/// About the bytes that the rows of `batch` would take in a batch of their own.
pub fn used_bytes(batch: &RecordBatch) -> usize {
    let columns = batch.columns().iter();
    let bytes =
        columns.map(|column| tree_bytes(column, &TextUse::max_distinct_bytes, shared_bytes));
    bytes.sum::<usize>() + ARRAY_OVERHEAD
}

/// The same for one array, if each row had its own copy of the text that views share.
pub(crate) fn array_bytes(array: &dyn Array) -> usize {
    tree_bytes(array, &|text| text.copied, shared_bytes)
}

/// The bytes that move when the rows do, given how much of the text of its views moves with them.
#[cfg(feature = "datafusion")]
pub(crate) fn moved_bytes(array: &dyn Array, text_bytes: impl Fn(TextUse) -> usize) -> usize {
    let bytes = |array: &dyn Array| tree_bytes(array, &text_bytes, |_| 0);
    bytes(array).saturating_sub(bytes(&array.slice(0, 0)))
}

fn tree_bytes(
    array: &dyn Array,
    text_bytes: &dyn Fn(TextUse) -> usize,
    value_bytes: fn(&dyn Array) -> usize,
) -> usize {
    let elsewhere = match Kind::of(array.data_type()) {
        Kind::Dictionary | Kind::OnHost => value_bytes(array),
        _ => Views::of(array).map_or(0, |views| text_bytes(views.text_use())),
    };
    let children = children_of(array).into_iter();
    let children = children.map(|child| tree_bytes(&child, text_bytes, value_bytes));
    own_bytes(array) + elsewhere + children.sum::<usize>()
}

/// The bytes of an array without its children, the text of its views or the values of its dictionary.
/// An array that stays on the host counts for its row numbers.
pub(crate) fn own_bytes(array: &dyn Array) -> usize {
    let rows = array.len();
    let values = match (Kind::of(array.data_type()), array.data_type()) {
        (Kind::Struct | Kind::FixedSizeList(_), _) => 0,
        (Kind::List, _) => ListOffsets::of(array).width() * (rows + 1),
        (Kind::Dictionary | Kind::OnHost, _) => 4 * rows,
        (_, DataType::Utf8View | DataType::BinaryView) => 16 * rows,
        (_, other) => match other.primitive_width() {
            Some(width) => width * rows,
            None => array
                .to_data()
                .get_slice_memory_size()
                .unwrap_or_else(|_| array.get_buffer_memory_size()),
        },
    };
    ARRAY_OVERHEAD + values + array.nulls().map_or(0, |_| rows / 8)
}

/// Rows that point into values which other rows may share: each counts for an average value, and
/// together for no more than all the values. Following the pointers would cost a pass over them.
fn shared_bytes(array: &dyn Array) -> usize {
    let rows = array.len();
    let values = match array.data_type() {
        DataType::ListView(_) => array
            .as_list_view::<i32>()
            .value_sizes()
            .iter()
            .map(|size| *size as usize)
            .sum(),
        DataType::LargeListView(_) => array
            .as_list_view::<i64>()
            .value_sizes()
            .iter()
            .map(|size| *size as usize)
            .sum(),
        _ => rows,
    };
    let data = array.to_data();
    let share = |child: &arrow::array::ArrayData| {
        let bytes = child.get_buffer_memory_size();
        bytes.min(bytes.div_ceil(child.len().max(1)).saturating_mul(values))
    };
    data.child_data().iter().map(share).sum()
}

/// Counts each allocation once, however many arrays point into it.
#[derive(Default)]
pub(crate) struct Allocations {
    addresses: HashSet<usize, foldhash::fast::RandomState>,
    bytes: usize,
}

impl Allocations {
    pub fn add(&mut self, buffer: &Buffer) {
        if self.addresses.insert(buffer.data_ptr().addr().get()) {
            self.bytes += buffer.capacity();
        }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{Int64Array, ListArray, StringViewArray};
    use arrow::datatypes::Int64Type;

    use super::*;

    #[test]
    fn a_slice_counts_for_its_own_rows() {
        let rows = 0..100_000;
        let arrays: [&dyn Array; 3] = [
            &Int64Array::from_iter_values(rows.clone()),
            &StringViewArray::from_iter_values(rows.clone().map(|row| format!("{row:040}"))),
            &ListArray::from_iter_primitive::<Int64Type, _, _>(
                rows.map(|row| Some([Some(row); 3])),
            ),
        ];
        for (array, row_bytes) in arrays.into_iter().zip([8, 56, 28]) {
            assert_eq!(array_bytes(&array.slice(500, 1000)) / 1000, row_bytes);
        }
    }
}
