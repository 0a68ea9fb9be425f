//! The memory that rows use, as opposed to that of the buffers which they share with other rows.

use arrow::array::{
    Array, AsArray, GenericByteViewArray, GenericListArray, OffsetSizeTrait, RecordBatch,
};
use arrow::datatypes::{ByteViewType, DataType};

/// The structs of an array and its buffers, which outweigh the values in a batch of one row.
const ARRAY_OVERHEAD: usize = 128;

/// About the bytes that the rows of `batch` would take in a batch of their own.
pub fn used_bytes(batch: &RecordBatch) -> usize {
    batch
        .columns()
        .iter()
        .map(|column| array_bytes(column))
        .sum::<usize>()
        + ARRAY_OVERHEAD
}

pub(crate) fn array_bytes(array: &dyn Array) -> usize {
    let rows = array.len();
    let values = match array.data_type() {
        DataType::Utf8View => view_bytes(array.as_string_view()),
        DataType::BinaryView => view_bytes(array.as_binary_view()),
        DataType::List(_) => list_bytes(array.as_list::<i32>()),
        DataType::LargeList(_) => list_bytes(array.as_list::<i64>()),
        DataType::FixedSizeList(..) => array_bytes(array.as_fixed_size_list().values()),
        DataType::Struct(_) => array
            .as_struct()
            .columns()
            .iter()
            .map(|field| array_bytes(field))
            .sum(),
        DataType::Map(..) => {
            spanned_bytes(array.as_map().value_offsets(), array.as_map().entries())
        }
        DataType::Dictionary(..)
        | DataType::RunEndEncoded(..)
        | DataType::ListView(_)
        | DataType::LargeListView(_)
        | DataType::Union(..) => shared_bytes(array),
        other => match other.primitive_width() {
            Some(width) => width * rows,
            None => array
                .to_data()
                .get_slice_memory_size()
                .unwrap_or_else(|_| array.get_buffer_memory_size()),
        },
    };
    ARRAY_OVERHEAD + values + array.nulls().map_or(0, |_| rows / 8)
}

fn view_bytes<T: ByteViewType>(views: &GenericByteViewArray<T>) -> usize {
    16 * views.len() + copied_text_bytes(views)
}

/// The text outside the views, with a copy for each row.
pub(crate) fn copied_text_bytes<T: ByteViewType>(views: &GenericByteViewArray<T>) -> usize {
    // Reading the views costs a pass over memory, which those that are all inline can skip.
    let is_inline = views.data_buffers().iter().all(|buffer| buffer.is_empty());
    if is_inline {
        0
    } else {
        views.total_buffer_bytes_used()
    }
}

fn list_bytes<O: OffsetSizeTrait>(list: &GenericListArray<O>) -> usize {
    spanned_bytes(list.value_offsets(), list.values())
}

fn spanned_bytes<O: OffsetSizeTrait>(offsets: &[O], values: &dyn Array) -> usize {
    let (start, end) = (offsets[0].as_usize(), offsets[offsets.len() - 1].as_usize());
    size_of_val(offsets) + array_bytes(&values.slice(start, end - start))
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
    4 * rows + data.child_data().iter().map(share).sum::<usize>()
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
