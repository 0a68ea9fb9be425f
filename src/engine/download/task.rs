//! The unit of work of the gather kernel.

use arrow::datatypes::DataType;
use bytemuck::{Pod, Zeroable};

use crate::device::DevicePtr;
use crate::keys::Storage;

/// The buffers that the kernel writes for a column. `kernels/arrow/gather.h` has the same list.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    Fixed,
    Bits,
    /// Offsets and bytes.
    Offsets,
    /// Views, and the bytes that do not fit in them.
    Views,
    /// The row numbers themselves.
    Numbers,
}

impl Form {
    /// The form of a flat column, and the width of an item in its first buffer.
    pub fn of(data_type: &DataType, storage: Storage) -> (Self, usize) {
        match (storage, data_type) {
            (Storage::Fixed(width), _) => (Self::Fixed, width),
            (Storage::Bits, _) => (Self::Bits, 0),
            (Storage::Text, DataType::Utf8 | DataType::Binary) => (Self::Offsets, 4),
            (Storage::Text, DataType::LargeUtf8 | DataType::LargeBinary) => (Self::Offsets, 8),
            (Storage::Text, _) => (Self::Views, 16),
        }
    }

    pub fn has_text(self) -> bool {
        matches!(self, Self::Offsets | Self::Views)
    }

    /// The size of the first buffer.
    pub fn value_bytes(self, width: usize, rows: usize) -> usize {
        match self {
            Self::Bits => rows.div_ceil(8),
            Self::Offsets => (rows + 1) * width,
            _ => rows * width,
        }
    }
}

/// One tile of one column, for one block.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(super) struct Task {
    pub rows: DevicePtr<u32>,
    /// The tile's place in the first buffer. The first offset of a batch is left to the host.
    pub values: DevicePtr<u8>,
    /// The tile's place in the validity bitmap, or null.
    pub validity: DevicePtr<u8>,
    /// The batch's bytes, in which the tile starts at `text_start`.
    pub text: DevicePtr<u8>,
    pub text_start: u32,
    pub count: u32,
    pub column: u32,
    pub form: u32,
    /// The bytes of each item that is written, and what is first taken off it if it is narrowed.
    pub width: u64,
    pub base: i64,
}
