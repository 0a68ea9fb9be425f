//! The fields of each key type.

use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, IntervalUnit};

use super::FloatOrder;
use crate::device::{Code, kernel_enum, kernel_struct};

kernel_enum! {
    /// How a field is read.
    pub(super) enum FieldKind as "FieldKind" {
        Unsigned = "UNSIGNED",
        Signed = "SIGNED",
        Floating = "FLOATING",
        Boolean = "BOOLEAN",
        /// Always zero, so that only the code for null tells rows apart.
        Presence = "PRESENCE",
        /// `size` bytes of a text from `offset`.
        Text = "TEXT",
        Length = "LENGTH",
        /// How many leading bytes a text shares with that of row `offset`. It is only measured.
        SharedPrefix = "SHARED_PREFIX",
        /// A float in [`FloatOrder::Numeric`].
        Numeric = "NUMERIC",
    }
}

kernel_struct! {
    /// Up to 64 bits of a key, as the kernels take it.
    #[derive(Debug)]
    pub(crate) struct Field as "Field" {
        column: u32,
        kind: Code<FieldKind>,
        /// The bytes of one value, or 0 if they vary.
        stride: u32,
        /// Where the field starts in its value.
        offset: u32,
        size: u32,
        descending: u16,
        nulls_first: u16,
    }
}

/// A sort key whose column is flat.
#[derive(Debug, Clone)]
pub(crate) struct Key {
    /// The column's number on the device.
    pub column: usize,
    pub data_type: DataType,
    pub options: SortOptions,
    pub floats: FloatOrder,
}

impl Key {
    pub(super) fn field(&self, kind: FieldKind, offset: u32, size: u32) -> Field {
        let stride = match self.data_type {
            DataType::FixedSizeBinary(width) => width as usize,
            _ => self.data_type.primitive_width().unwrap_or(0),
        };
        Field {
            column: self.column as u32,
            kind: kind.into(),
            stride: stride as u32,
            offset,
            size,
            descending: self.options.descending.into(),
            nulls_first: self.options.nulls_first.into(),
        }
    }

    pub(super) fn is_text(&self) -> bool {
        !self.data_type.is_primitive() && self.data_type != DataType::Boolean
    }

    /// The fields that compare two rows whose texts are known to share `prefix` bytes.
    pub fn fields(&self, prefix: u32) -> Vec<Field> {
        use FieldKind::{Boolean, Floating, Numeric, Signed, Text, Unsigned};
        let width = self.data_type.primitive_width().unwrap_or(0) as u32;
        let parts = match &self.data_type {
            _ if self.is_text() => vec![(Text, prefix, 0)],
            DataType::Boolean => vec![(Boolean, 0, 0)],
            DataType::Interval(IntervalUnit::DayTime) => vec![(Signed, 0, 4), (Signed, 4, 4)],
            DataType::Interval(IntervalUnit::MonthDayNano) => {
                vec![(Signed, 0, 4), (Signed, 4, 4), (Signed, 8, 8)]
            }
            DataType::Decimal128(..) => vec![(Signed, 8, 8), (Unsigned, 0, 8)],
            DataType::Decimal256(..) => vec![
                (Signed, 24, 8),
                (Unsigned, 16, 8),
                (Unsigned, 8, 8),
                (Unsigned, 0, 8),
            ],
            other if other.is_floating() => match self.floats {
                FloatOrder::Total => vec![(Floating, 0, width)],
                FloatOrder::Numeric => vec![(Numeric, 0, width)],
            },
            other if other.is_unsigned_integer() => vec![(Unsigned, 0, width)],
            _ => vec![(Signed, 0, width)],
        };
        parts
            .into_iter()
            .map(|(kind, offset, size)| self.field(kind, offset, size))
            .collect()
    }

    /// The fields whose extents [`Packing`](super::Packing) needs, given any row that is not null.
    pub fn probes(&self, valid_row: u32) -> Vec<Field> {
        if !self.is_text() {
            return self.fields(0);
        }
        vec![
            self.field(FieldKind::SharedPrefix, valid_row, 0),
            self.field(FieldKind::Length, 0, 0),
        ]
    }
}
