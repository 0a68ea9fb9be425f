//! Mends arrays that are valid Arrow, but that break the stricter rules of Rust's kernels.

use arrow::array::ArrayData;
use arrow::datatypes::{BinaryViewType, ByteViewType, DataType, StringViewType};
use rayon::prelude::*;

/// The views that one task looks through.
const TASK_ROWS: usize = 1 << 16;

/// The same values, for an array with no children.
pub fn repaired(data: ArrayData) -> ArrayData {
    match data.data_type() {
        // An empty slice of strings is imported with its offset, but not the bytes before that.
        other if data.is_empty() => ArrayData::new_empty(other),
        DataType::Utf8View => without_junk::<StringViewType>(data),
        DataType::BinaryView => without_junk::<BinaryViewType>(data),
        _ => data,
    }
}

/// A view under a null may hold anything, yet kernels follow it. The views are copied if any is junk.
fn without_junk<T: ByteViewType>(data: ArrayData) -> ArrayData {
    let Some(nulls) = data.nulls() else {
        return data;
    };
    let (views, text) = (&data.buffer::<u128>(0)[..data.len()], &data.buffers()[1..]);
    let has_junk = |(task, views): (usize, &[u128])| {
        let is_null = !&nulls.inner().slice(task * TASK_ROWS, views.len());
        let is_junk = |row: usize| views[row] != 0 && T::validate(&views[row..=row], text).is_err();
        is_null.set_indices().any(is_junk)
    };
    if !views.par_chunks(TASK_ROWS).enumerate().any(has_junk) {
        return data;
    }
    let emptied = views
        .iter()
        .zip(nulls)
        .map(|(view, is_valid)| if is_valid { *view } else { 0 });
    let mut buffers = data.buffers().to_vec();
    buffers[0] = Vec::from_iter(emptied).into();
    let builder = data.into_builder().offset(0).buffers(buffers);
    // SAFETY: the valid rows have their views as before, and the others have empty ones.
    unsafe { builder.build_unchecked() }
}
