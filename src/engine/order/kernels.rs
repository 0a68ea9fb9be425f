//! The kernels that find the order of a table's rows.

use crate::Result;
use crate::columns::{DeviceTable, TableView};
use crate::device::{DeviceBuffer, DevicePtr, Program, Stream, kernel_struct, kernels};
use crate::keys::{Extent, Field, Slice};

kernels! {
    /// `kernels/arrow/order.h` and `marks.h` describe them.
    pub(super) struct OrderKernels {
        fn measure_fields(
            table: TableView,
            rows: u64,
            fields: DevicePtr<Field>,
            extents: DevicePtr<Extent>,
        );
        fn encode_word(
            table: TableView,
            rows: u64,
            slices: DevicePtr<Slice>,
            slice_count: u32,
            order: DevicePtr<u32>,
            heads: DevicePtr<u32>,
            words: DevicePtr<u8>,
            word_bytes: u32,
        );
        fn mark_heads(words: DevicePtr<u8>, word_bytes: u32, rows: u64, heads: DevicePtr<u32>);
        fn mark_ties(heads: DevicePtr<u32>, words: u64, begins: DevicePtr<u32>, ends: DevicePtr<u32>);
        fn count_marks(bits: DevicePtr<u32>, words: u64, counts: DevicePtr<u32>);
        fn list_marks(
            bits: DevicePtr<u32>,
            words: u64,
            counts_before: DevicePtr<u32>,
            positions: DevicePtr<u32>,
        );
    }
}

pub(in crate::engine) fn order_program() -> Program {
    OrderKernels::checked(Program::file("arrow/order.h"))
}

pub(super) fn order_kernels(stream: &Stream) -> Result<OrderKernels> {
    OrderKernels::load(stream.device(), order_program())
}

kernel_struct! {
    /// Whole keys for a kernel to compare. `kernels/arrow/fields.h` describes the fields.
    pub(in crate::engine) struct RowOrder as "RowOrder" {
        table: TableView,
        fields: DevicePtr<Field>,
        field_count: u64,
    }
}

impl RowOrder {
    pub fn new(stream: &Stream, table: &DeviceTable, fields: &DeviceBuffer<Field>) -> Result<Self> {
        Ok(Self {
            table: table.view,
            fields: fields.read_on(stream)?,
            field_count: fields.len() as u64,
        })
    }
}
