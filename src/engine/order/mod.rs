//! Finds the sorted order of a table's rows, on the device.

mod marks;
mod rows;
mod window;

#[cfg(test)]
pub(super) use rows::comparator_program;
pub(super) use rows::{sort_rows, warm};
pub(super) use window::{WindowColumns, default_rows};

use bytemuck::{Pod, Zeroable};

use super::SortSpec;
use super::upload::{Table, TableView};
use crate::Result;
use crate::device::{DeviceBuffer, DevicePtr, Stream};
use crate::keys::Field;

/// An upper estimate of the device memory that ordering takes for each row.
pub(super) fn scratch_per_row(spec: &SortSpec) -> usize {
    // Two words and two row numbers, then the bounds of ties and the bitmaps that find them.
    let sorting = 2 * 8 + 2 * 4 + 6;
    // The order, three lists of marks, the kept order, and a column for each function.
    sorting.max(4 * (5 + spec.functions().len()) + 1)
}

/// Whole keys for a kernel to compare. `kernels/arrow/fields.h` describes the fields.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct RowOrder {
    table: TableView,
    fields: DevicePtr<Field>,
    field_count: u64,
}

impl RowOrder {
    fn new(stream: &Stream, table: &Table, fields: &DeviceBuffer<Field>) -> Result<Self> {
        Ok(Self {
            table: table.view,
            fields: fields.read_on(stream)?,
            field_count: fields.len() as u64,
        })
    }
}
