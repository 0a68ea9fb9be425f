//! Window functions and ordered aggregates, as a caller describes them.

use arrow::array::ArrayRef;
use arrow::datatypes::FieldRef;

use super::sort_key::SortKey;

/// Functions to compute over the sorted rows. Their results follow the sort's output columns.
///
/// Columns are numbered as in the sort's schema, and then come the results of the functions in turn.
/// A later step can read a result that is a number or a time.
#[derive(Debug, Clone)]
pub struct Window {
    /// What follows the sort by the spec's own keys.
    pub steps: Vec<Step>,
    /// The rows that come out, in the order of the last sort.
    pub rows: WindowRows,
}

/// A step of a [`Window`]. All steps share one upload.
#[derive(Debug, Clone)]
pub enum Step {
    /// Sorts the rows again, by these keys.
    Sort(Vec<SortKey>),
    /// Computes a function. The rows are in the order of its partitions and of its `order_by`.
    Function(Box<WindowFunction>),
}

/// The rows that a [`Window`] gives.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WindowRows {
    /// Every row.
    All,
    /// This many of the first. An input that is larger than the device gives that many of each of its parts.
    First(usize),
    /// Those whose `row_number`, `rank` or `dense_rank` is at most `max_rank`.
    TopRanks {
        /// Which function that is, counted from 0.
        function: usize,
        /// The last rank that comes out.
        max_rank: u64,
    },
    /// One for each group of rows that tie on this many leading keys, which every sort starts with.
    /// Each function's frame is then the group, and the output columns are those of its first row.
    Groups(usize),
}

/// One function of a [`Window`].
#[derive(Debug, Clone)]
pub struct WindowFunction {
    /// Its result.
    pub field: FieldRef,
    /// What it computes.
    pub kind: FunctionKind,
    /// The column that it reads, if any.
    pub argument: Option<usize>,
    /// Whether it passes over the rows in which that is null.
    pub skips_nulls: bool,
    /// A Boolean column. It passes over the rows in which that is not true.
    pub filter: Option<usize>,
    /// The keys that the rows of a partition share. Their directions do not matter.
    pub partition_by: Vec<SortKey>,
    /// The keys that peers share too.
    pub order_by: Vec<SortKey>,
    /// Where each row's frame begins and ends, both included.
    pub frame: [FrameBound; 2],
}

/// What a [`WindowFunction`] computes. With no row to read, all but `Count` give null.
#[derive(Debug, Clone)]
pub enum FunctionKind {
    /// The row's place in its partition. It has no frame.
    Ranking(Ranking),
    /// The number of rows, as an `Int64`.
    Count,
    /// The sum of 64-bit numbers, decimals, durations or intervals. A decimal's may be a wider one.
    /// All but floats wrap.
    Sum,
    /// The mean of `Float64`.
    Mean,
    /// The least value, in the order of a sort.
    Min,
    /// The greatest.
    Max,
    /// The value of one row.
    Nth {
        /// Counted from 1, or from the end of the frame if negative.
        n: i64,
        /// One row of the argument's type, for a frame with too few rows.
        default: Option<ArrayRef>,
    },
    /// The value of the row at a fraction of the way from the first to the last.
    Quantile {
        /// From 0 to 1.
        fraction: f64,
        /// Which row it takes if that falls between two.
        rounds_up: bool,
    },
    /// A list of the values. Only for [`WindowRows::Groups`].
    List,
}

/// SQL's functions of the same names. The two fractions are `Float64`, and the others `UInt64`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Ranking {
    RowNumber,
    Rank,
    DenseRank,
    PercentRank,
    CumeDist,
    /// With this many buckets.
    Ntile(u64),
}

/// The first or the last row of a frame. Offsets are negative for earlier rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FrameBound {
    /// That of the partition.
    Unbounded,
    /// So many rows from the current one.
    Rows(i64),
    /// So many groups of peers from the current row's.
    Peers(i64),
    /// Where the one key of `order_by` passes the row's value in another column. A null there, for a key
    /// that is not null, lies beyond all keys.
    Value {
        /// That column, which has the key's width.
        column: usize,
        /// Whether its values come before the keys of their rows.
        precedes: bool,
        /// Whether they can be out of order, as when a month is added to the 30th and the 31st. The bound
        /// then stays at the furthest that it has reached.
        may_be_unordered: bool,
    },
}

impl Ranking {
    /// Whether rows that tie get the same value.
    pub(crate) fn has_peers(self) -> bool {
        !matches!(self, Self::RowNumber | Self::Ntile(_))
    }

    /// Whether [`WindowRows::TopRanks`] can keep rows by it.
    pub(crate) fn is_rank(self) -> bool {
        matches!(self, Self::RowNumber | Self::Rank | Self::DenseRank)
    }
}

impl Window {
    /// The functions, in the order of their results.
    pub fn functions(&self) -> impl Iterator<Item = &WindowFunction> + Clone {
        self.steps.iter().filter_map(|step| match step {
            Step::Function(function) => Some(&**function),
            Step::Sort(_) => None,
        })
    }

    /// The keys of each further sort.
    pub fn sorts(&self) -> impl Iterator<Item = &[SortKey]> + Clone {
        self.steps.iter().filter_map(|step| match step {
            Step::Sort(keys) => Some(&keys[..]),
            Step::Function(_) => None,
        })
    }

    /// How many leading keys of the first sort cut the rows into parts that can be computed separately.
    pub(super) fn separating_keys(&self, first_sort: &[SortKey]) -> usize {
        let separates = |(index, key): &(usize, &SortKey)| {
            let partitions =
                |of: &WindowFunction| of.partition_by.iter().any(|by| by.column == key.column);
            self.sorts().all(|keys| keys.get(*index) == Some(key))
                && self.functions().all(partitions)
        };
        match self.rows {
            WindowRows::Groups(keys) => keys,
            _ => first_sort.iter().enumerate().take_while(separates).count(),
        }
    }
}

impl Step {
    pub(super) fn reads(&self, column: usize) -> bool {
        match self {
            Self::Sort(keys) => keys.iter().any(|key| key.column == column),
            Self::Function(function) => {
                let is_bound = |bound: &FrameBound| matches!(*bound, FrameBound::Value { column: at, .. } if at == column);
                function.keys().any(|key| key.column == column)
                    || function.argument == Some(column)
                    || function.frame.iter().any(is_bound)
            }
        }
    }
}

impl WindowFunction {
    /// Every key that the device compares for it.
    pub(super) fn keys(&self) -> impl Iterator<Item = SortKey> {
        let keys = self.partition_by.iter().chain(&self.order_by);
        keys.copied().chain(self.best_last())
    }

    /// For `Min` and `Max`: the key that puts the best value last.
    pub(super) fn best_last(&self) -> Option<SortKey> {
        let descending = match self.kind {
            FunctionKind::Min => true,
            FunctionKind::Max => false,
            _ => return None,
        };
        Some(SortKey {
            column: self.argument?,
            options: arrow::compute::SortOptions::new(descending, true),
        })
    }

    /// Whether it looks at which rows tie on `order_by`.
    pub(super) fn has_peers(&self) -> bool {
        let is_by_peers =
            |bound| matches!(bound, &FrameBound::Peers(_) | &FrameBound::Value { .. });
        match self.kind {
            FunctionKind::Ranking(ranking) => ranking.has_peers(),
            _ => self.frame.iter().any(is_by_peers),
        }
    }
}
