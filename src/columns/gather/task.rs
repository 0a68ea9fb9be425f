//! The gather kernels, and their unit of work.

use crate::columns::table::TableView;
use crate::device::{Code, DevicePtr, Program, kernel_enum, kernel_struct, kernels};

kernel_enum! {
    /// The buffers that the kernel writes for an array, besides its validity.
    pub(in crate::columns) enum Form as "Form" {
        /// Values of 1, 2, 4, 8 or 16 bytes.
        Fixed = "FIXED",
        /// Values of any other width.
        Wide = "WIDE",
        Bits = "BITS",
        /// Offsets and text.
        Offsets = "OFFSETS",
        /// Views, and the text that does not fit in them.
        Views = "VIEWS",
        /// The offsets of a list.
        List = "LIST",
        /// No other, as for a struct or a fixed-size list.
        Validity = "VALIDITY",
    }
}

impl Form {
    /// Whether only the device knows how much text or how many list items some rows have.
    pub fn is_measured(self) -> bool {
        matches!(self, Self::Offsets | Self::Views | Self::List)
    }

    pub fn has_offsets(self) -> bool {
        matches!(self, Self::Offsets | Self::List)
    }

    /// The size of the first buffer.
    pub fn value_bytes(self, width: usize, items: usize) -> usize {
        match self {
            Self::Bits => items.div_ceil(8),
            _ => (items + usize::from(self.has_offsets())) * width,
        }
    }
}

kernel_struct! {
    /// The items that some rows have in one column of the table.
    pub(super) struct Selection as "Selection" {
        pub rows: DevicePtr<u32>,
        /// The columns of the `depth` lists that it is inside, outermost first.
        pub lists: DevicePtr<u32>,
        pub row_count: u64,
        pub depth: u32,
        pub column: u32,
    }
}

kernel_struct! {
    /// One tile of one array, for one block. The buffers are those of the tile's record batch.
    pub(super) struct Task as "Task" {
        pub selection: Selection,
        /// The first of its offsets is left to the host.
        pub values: DevicePtr<u8>,
        /// Null if there is no bitmap.
        pub validity: DevicePtr<u8>,
        pub text: DevicePtr<u8>,
        /// The place of the tile's first item among the batch's.
        pub first_item: u32,
        pub batch_items: u32,
        /// Where the tile starts in the batch's text, list items or wide values.
        pub start: u32,
        pub form: Code<Form>,
        /// The bytes of each value that is written, and what is first taken off it if it is narrowed.
        pub width: u64,
        pub base: i64,
    }
}

kernels! {
    pub(super) struct GatherKernels {
        fn gather(table: TableView, tasks: DevicePtr<Task>);
        fn measure_tiles(
            table: TableView,
            selection: Selection,
            form: Code<Form>,
            tile_starts: DevicePtr<u32>,
            sums: DevicePtr<u64>,
        );
    }
}

pub(crate) fn gather_program() -> Program {
    GatherKernels::checked(Program::file("arrow/gather.h"))
}
