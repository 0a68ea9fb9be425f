//! The device memory that sorting some rows takes. Every lease and every size of a run comes from here.

use super::sizes::StepSizes;
use super::spec::SortSpec;
use super::window_check::reduction_for;
use super::window_spec::{FrameBound, FunctionKind, WindowFunction};

/// For each row: two words and two row numbers, then the bounds of ties and the bitmaps that find them.
const SORTING_BYTES: usize = 2 * 8 + 2 * 4 + 6;

/// Upper estimates, in bytes.
#[derive(Clone, Copy)]
pub(super) struct DeviceEstimate {
    /// The uploaded columns.
    pub table: usize,
    /// The most that finding the order and the window functions takes at one time.
    pub ordering: usize,
    /// What stays of that: the permutation, and a column for each function.
    ordered: usize,
    /// The memory that gathered batches pass through.
    pub gathering: usize,
}

impl DeviceEstimate {
    /// For rows whose [device size](super::layout::RowsSize::device) is `bytes`.
    pub fn new(spec: &SortSpec, sizes: StepSizes, rows: usize, bytes: usize) -> Self {
        // A quarter more covers slabs that are not full.
        let table = bytes + bytes / 4;
        // A sum has its own width, and a choice of rows may be copied to the order of the output.
        let result = |function: &WindowFunction| {
            function
                .field
                .data_type()
                .primitive_width()
                .unwrap_or(0)
                .max(4)
                + 5
        };
        let results: usize = spec.functions().map(result).sum();
        // The permutation, and for a window the frames and rows that come out.
        let ordered = if spec.window.is_some() {
            3 * 4 + results
        } else {
            4
        };
        let computing = spec.functions().map(scratch_for).max();
        Self {
            table,
            ordering: rows * computing.map_or(SORTING_BYTES, |scratch| results + scratch),
            ordered: rows * ordered,
            gathering: (sizes.capacity / 16)
                .min(160 << 20)
                .min((2 * table).max(16 << 20)),
        }
    }

    pub fn while_sorting(self) -> usize {
        self.table + self.ordering + self.gathering
    }

    pub fn while_downloading(self) -> usize {
        self.table + self.ordered + self.gathering
    }
}

/// The most that computing a function, or sorting again after it, takes for each row beside the results.
fn scratch_for(function: &WindowFunction) -> usize {
    // The order, three lists of marks with their bitmaps, and the two bounds of the frames.
    let framed = 4 + 3 * 5 + 2 * 4;
    let own = match function.kind {
        // The terms, their tree and the sums.
        FunctionKind::Sum | FunctionKind::Mean => {
            3 * reduction_for(function.field.data_type()).map_or(0, |sum| sum.bytes())
        }
        FunctionKind::Min | FunctionKind::Max => SORTING_BYTES,
        _ => 0,
    };
    // A search of the widest key, which is also more than a running maximum of the bounds takes.
    let is_searched = |bound| matches!(bound, &FrameBound::Value { .. });
    let search = if function.frame.iter().any(is_searched) {
        32
    } else {
        0
    };
    (framed + own.max(search)).max(4 + SORTING_BYTES)
}
