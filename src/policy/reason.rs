//! Every reason for which work stays on the CPU, with its message and its remedy.

use std::fmt;

use super::limits::{MAX_SMALL_LIMIT, MAX_STREAMED_BYTES};
use crate::Error;

/// Why a sort, a window or an ordered aggregate ran on the CPU.
///
/// It displays as the text that `EXPLAIN` shows.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum CpuReason {
    /// The mode is `off`.
    Off,
    /// The GPU cannot do this sort, such as one by a Union. The message says what it lacks.
    Unsupported(String),
    /// There is no usable GPU, or it failed, with this message.
    GpuError(String),
    /// The input had too few rows to pay for the transfers.
    FewRows {
        /// How many it needed.
        min_rows: usize,
    },
    /// The input was too small to wait for the driver, which is starting in the background.
    GpuIsStarting,
    /// The input was too small to pay for starting the driver, in a process that may soon exit.
    TooSmallToStart,
    /// The kernel cache is empty, and the input was too small to pay for filling it.
    KernelsNotCompiled,
    /// The memory pool filled before there were enough rows for the GPU.
    PoolIsFull,
    /// DataFusion's TopK takes a small `LIMIT`.
    SmallLimit {
        /// `LIMIT` plus `OFFSET`.
        limit: usize,
    },
    /// TopK also takes a somewhat larger one, rather than start the GPU.
    LimitWithGpuStopped {
        /// `LIMIT` plus `OFFSET`.
        limit: usize,
    },
    /// The first rows of a Parquet scan are clustered by the key, so TopK can skip most of the others.
    ClusteredScan,
    /// A window only totals whole partitions of input that needs no sort, or an aggregate with no groups
    /// only takes first and last values.
    NothingToSort,
    /// `datafusion.optimizer.enable_window_topn` chose DataFusion's TopK.
    WindowTopN,
    /// The input never ends, and the GPU would wait for its end.
    UnboundedInput,
    /// A `LIMIT` lets DataFusion's merge stop before the end of its input.
    LimitStopsMerge,
    /// A `LIMIT` lets DataFusion stop early, since the input is sorted on the first keys.
    LimitOverSortedPrefix,
    /// The operators above a merge rely on an order besides that of its keys.
    MergeKeepsOtherOrders,
    /// DataFusion streams the input, and statistics do not show that it is small enough to hold.
    LargeStreamedInput,
    /// A merge's input may be over half of the memory pool.
    MergeInSmallPool,
    /// The rows that the GPU holds could take the memory of a join that cannot spill.
    BesideJoin,
    /// The PCIe transfers would take longer than DataFusion's sort.
    SlowTransfer,
    /// A partition or a group does not fit the GPU, which only sorted it. DataFusion computed the rest.
    WindowLargerThanDevice,
    /// The input of a sort is already in order, so DataFusion passes it on.
    AlreadySorted,
    /// The GPU lacks a window function or an ordered aggregate, or lacks this use of one.
    UnsupportedFunction {
        /// Its name in SQL, such as `median`.
        function: String,
        /// The use, such as `with IGNORE NULLS`.
        usage: &'static str,
    },
    /// A window function of an expression is under a `LIMIT`. The GPU would evaluate the expression
    /// for every row, and it might fail in one that DataFusion never reaches.
    ExpressionUnderLimit {
        /// Its name in SQL, such as `lag`.
        function: String,
    },
}

impl CpuReason {
    pub(crate) fn unsupported(function: &str, usage: &'static str) -> Self {
        let function = function.into();
        Self::UnsupportedFunction { function, usage }
    }

    /// Whether this is about a sort that the GPU gave up. Otherwise it is about an operator that
    /// sorts no input, and any sort below that operator may still be on the GPU.
    pub(crate) fn is_fallback(&self) -> bool {
        !matches!(
            self,
            Self::AlreadySorted
                | Self::UnsupportedFunction { .. }
                | Self::ExpressionUnderLimit { .. }
        )
    }

    /// What the user can change to have the GPU do the work, if anything.
    pub fn remedy(&self) -> Option<&'static str> {
        Some(match self {
            Self::Off => "set gpu_sort.mode to 'auto'",
            Self::FewRows { .. } => "lower gpu_sort.min_rows",
            Self::GpuIsStarting => "set gpu_sort.min_rows to wait for it",
            Self::PoolIsFull | Self::MergeInSmallPool => "raise the memory limit",
            Self::BesideJoin => "remove the memory limit",
            Self::WindowTopN => "turn off datafusion.optimizer.enable_window_topn",
            Self::KernelsNotCompiled => {
                "run `datafusion-gpu-cli check` or `python -m datafusion_gpu_sort check` once"
            }
            Self::TooSmallToStart | Self::LimitWithGpuStopped { .. } => {
                "set gpu_sort.min_rows to start it"
            }
            Self::ClusteredScan
            | Self::NothingToSort
            | Self::SmallLimit { .. }
            | Self::LargeStreamedInput => "set gpu_sort.mode to 'require'",
            Self::WindowLargerThanDevice => "raise gpu_sort.device_memory_limit if it is set",
            Self::ExpressionUnderLimit { .. } => "compute the expression in a subquery",
            _ => return None,
        })
    }
}

impl From<&Error> for CpuReason {
    fn from(error: &Error) -> Self {
        match error {
            Error::Unsupported(_) => Self::Unsupported(error.to_string()),
            _ => Self::GpuError(error.to_string()),
        }
    }
}

impl fmt::Display for CpuReason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Off => "the mode is 'off'",
            Self::Unsupported(message) | Self::GpuError(message) => message,
            Self::FewRows { min_rows } => return write!(f, "fewer than {min_rows} rows"),
            Self::GpuIsStarting => "the device is still starting",
            Self::TooSmallToStart => "this input does not pay for starting the GPU",
            Self::KernelsNotCompiled => "the GPU's kernels have not been compiled yet",
            Self::PoolIsFull => "the memory pool is full",
            Self::SmallLimit { limit } => {
                return write!(f, "a LIMIT of {limit} is at most {MAX_SMALL_LIMIT}");
            }
            Self::LimitWithGpuStopped { limit } => {
                return write!(f, "a LIMIT of {limit} does not pay for starting the GPU");
            }
            Self::ClusteredScan => "the files are clustered by the key, so TopK skips most of them",
            Self::NothingToSort => "this needs no sort, and DataFusion computes it in one pass",
            Self::WindowTopN => "enable_window_topn asks for DataFusion's TopK",
            Self::UnboundedInput => "the input is unbounded",
            Self::LimitStopsMerge => "a LIMIT stops this merge early",
            Self::LimitOverSortedPrefix => "a LIMIT over input sorted on a prefix stops early",
            Self::MergeKeepsOtherOrders => "this merge keeps more orders than its keys give",
            Self::LargeStreamedInput => {
                let size = MAX_STREAMED_BYTES >> 30;
                return write!(
                    f,
                    "DataFusion streams this input, which may be over {size} GiB"
                );
            }
            Self::MergeInSmallPool => "memory is limited, and a merge needs little",
            Self::BesideJoin => "memory is limited, and a join beside this sort cannot spill",
            Self::SlowTransfer => "the link is too slow for this many bytes a row",
            Self::WindowLargerThanDevice => {
                "a partition is larger than the device, so the GPU only sorts it"
            }
            Self::AlreadySorted => "the input is already in order",
            Self::UnsupportedFunction { function, usage } => {
                return write!(f, "the GPU does not compute {function} {usage}");
            }
            Self::ExpressionUnderLimit { function } => {
                return write!(
                    f,
                    "a LIMIT may skip rows in which the argument of {function} fails"
                );
            }
        })
    }
}
