//! Every reason for which a sort runs on the CPU, with its words and its remedy.

use std::fmt;

use super::streaming::{MAX_SMALL_LIMIT, MAX_STREAMED_BYTES};
use crate::Error;

/// Why a sort ran on the CPU. It displays as the text that `EXPLAIN` shows.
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
    /// The input had too few rows to wait for the driver or for the kernel compiler.
    GpuIsStarting,
    /// The memory pool filled before there were enough rows for the GPU.
    PoolIsFull,
    /// DataFusion's TopK takes a small `LIMIT`.
    SmallLimit {
        /// `LIMIT` plus `OFFSET`.
        limit: usize,
    },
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
    /// Rows share the text of their views, and the GPU would make a copy for each.
    SharedText,
    /// The PCIe transfers would take longer than DataFusion's sort.
    SlowTransfer,
    /// The GPU sorted the rows in several runs, so DataFusion computed the window over them.
    WindowLargerThanDevice,
}

impl CpuReason {
    /// What the user can change to have the GPU do the sort, if anything.
    pub fn remedy(&self) -> Option<&'static str> {
        Some(match self {
            Self::Off => "set gpu_sort.mode to 'auto'",
            Self::FewRows { .. } => "lower gpu_sort.min_rows",
            Self::GpuIsStarting => "set gpu_sort.min_rows to wait for it",
            Self::PoolIsFull | Self::MergeInSmallPool => "raise the memory limit",
            Self::BesideJoin => "remove the memory limit",
            Self::WindowTopN => "turn off datafusion.optimizer.enable_window_topn",
            Self::SmallLimit { .. } | Self::LargeStreamedInput => "set gpu_sort.mode to 'require'",
            Self::WindowLargerThanDevice => "raise gpu_sort.device_memory_limit if it is set",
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
            Self::PoolIsFull => "the memory pool is full",
            Self::SmallLimit { limit } => {
                return write!(f, "a LIMIT of {limit} is at most {MAX_SMALL_LIMIT}");
            }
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
            Self::SharedText => "rows share long text, which the GPU would copy for each",
            Self::SlowTransfer => "the link is too slow for this many bytes a row",
            Self::WindowLargerThanDevice => {
                "the input is larger than the device, so the GPU only sorts it"
            }
        })
    }
}
