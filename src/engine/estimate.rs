//! The device memory that sorting some rows takes. Every lease and every size of a run comes from here.

use super::sizes::StepSizes;
use super::spec::SortSpec;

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
        let ordered = 4 * (1 + spec.functions().len());
        // Two words and two row numbers, then the bounds of ties and the bitmaps that find them.
        let sorting = 2 * 8 + 2 * 4 + 6;
        // Three lists of marks with their bitmaps, and the rows that are kept.
        let windows = ordered + 3 * 4 + 1 + 4;
        Self {
            table,
            ordering: rows * windows.max(sorting),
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
