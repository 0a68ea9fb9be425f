//! The kernels of `kernels/window`, which describes each of them.

use crate::columns::TableView;
use crate::device::{Code, DevicePtr, Program, kernel_enum, kernel_struct, kernels};
use crate::engine::order::{MarksView, RowOrder};

/// Stands for a column that a function does not have.
pub(super) const NO_COLUMN: u32 = u32::MAX;

kernel_enum! {
    pub(super) enum BoundKind as "BoundKind" {
        PartitionEdge = "PARTITION_EDGE",
        /// So many rows from the current one.
        RowOffset = "ROW_OFFSET",
        /// So many groups of peers from the current row's.
        PeerOffset = "PEER_OFFSET",
    }
}

kernel_enum! {
    pub(super) enum RankKind as "Ranking" {
        RowNumber = "ROW_NUMBER",
        Rank = "RANK",
        DenseRank = "DENSE_RANK",
        PercentRank = "PERCENT_RANK",
        CumeDist = "CUME_DIST",
        Ntile = "NTILE",
    }
}

kernel_enum! {
    pub(super) enum Total as "Total" {
        Count = "COUNT",
        Sum = "SUM",
        Mean = "MEAN",
    }
}

kernel_enum! {
    pub(super) enum Choice as "Choice" {
        Nth = "NTH",
        QuantileBelow = "QUANTILE_BELOW",
        QuantileAbove = "QUANTILE_ABOVE",
        Best = "BEST",
    }
}

kernel_struct! {
    pub(super) struct GroupsView as "Groups" {
        pub partitions: MarksView,
        pub peers: MarksView,
    }
}

kernel_struct! {
    /// Ranges of sorted positions. One that ends before it begins is empty.
    pub(super) struct FramesView as "Frames" {
        pub begins: DevicePtr<u32>,
        pub ends: DevicePtr<u32>,
        pub count: u64,
    }
}

kernel_struct! {
    /// Where a function stores the result of each frame.
    pub(super) struct ResultsView as "Results" {
        /// The index of each result, or null if that is the frame's.
        pub places: DevicePtr<u32>,
        pub values: DevicePtr<u8>,
        /// It starts with every bit set. Both are null for a function that gives no nulls.
        pub validity: DevicePtr<u32>,
        pub null_count: DevicePtr<u32>,
    }
}

kernels! {
    pub(super) struct WindowKernels {
        fn mark_groups(
            keys: RowOrder,
            partition_fields: u32,
            order: DevicePtr<u32>,
            rows: u64,
            partitions: DevicePtr<u32>,
            peers: DevicePtr<u32>,
        );
        fn mark_read_rows(
            table: TableView,
            valid_in: u32,
            true_in: u32,
            order: DevicePtr<u32>,
            rows: u64,
            marks: DevicePtr<u32>,
        );
        fn mark_top_ranks(
            ranks: DevicePtr<u32>,
            places: DevicePtr<u32>,
            max_rank: u64,
            rows: u64,
            marks: DevicePtr<u32>,
        );
        fn find_bounds(
            groups: GroupsView,
            kind: Code<BoundKind>,
            offset: i64,
            is_end: u32,
            rows: u64,
            bounds: DevicePtr<u32>,
        );
        fn copy_sorted_keys(key: RowOrder, order: DevicePtr<u32>, rows: u64, values: DevicePtr<u64>);
        fn search_bounds(
            groups: GroupsView,
            key: RowOrder,
            sorted_keys: DevicePtr<u64>,
            target_column: u32,
            precedes: u32,
            is_end: u32,
            order: DevicePtr<u32>,
            rows: u64,
            bounds: DevicePtr<u32>,
        );
        fn store_ranks(
            groups: GroupsView,
            ranking: Code<RankKind>,
            buckets: u64,
            rows: u64,
            results: ResultsView,
        );
        fn load_terms(
            table: TableView,
            column: u32,
            width: u32,
            extends_sign: u32,
            read: MarksView,
            order: DevicePtr<u32>,
            rows: u64,
            words: u32,
            terms: DevicePtr<u64>,
        );
        fn store_totals(
            frames: FramesView,
            read: MarksView,
            total: Code<Total>,
            sums: DevicePtr<u64>,
            words: u32,
            width: u32,
            results: ResultsView,
        );
        fn load_places(
            places: DevicePtr<u32>,
            read: MarksView,
            order: DevicePtr<u32>,
            rows: u64,
            terms: DevicePtr<u32>,
        );
        fn choose_rows(
            frames: FramesView,
            read: MarksView,
            choice: Code<Choice>,
            n: i64,
            fraction: f64,
            best: DevicePtr<u32>,
            order: DevicePtr<u32>,
            default_row: u32,
            results: ResultsView,
        );
        fn store_list_offsets(frames: FramesView, read: MarksView, results: ResultsView);
        fn copy_chosen(
            table: TableView,
            column: u32,
            width: u32,
            rows: DevicePtr<u32>,
            count: u64,
            results: ResultsView,
        );
        fn store_indices(places: DevicePtr<u32>, count: u64, indices: DevicePtr<u32>);
        fn take_numbers(
            numbers: DevicePtr<u32>,
            indices: DevicePtr<u32>,
            count: u64,
            taken: DevicePtr<u32>,
        );
    }
}

pub(in crate::engine) fn window_program() -> Program {
    WindowKernels::checked(Program::file("window/window.h"))
}
