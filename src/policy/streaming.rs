//! The GPU holds its whole input. Where DataFusion would not, that can cost more than it saves.

use super::CpuReason;
use super::limits::{MAX_SMALL_LIMIT, MAX_STREAMED_BYTES};

/// Why a sort with this `limit` stays on the CPU, if it does.
pub fn for_limit(limit: Option<usize>) -> Option<CpuReason> {
    let limit = limit.filter(|&limit| limit <= MAX_SMALL_LIMIT)?;
    Some(CpuReason::SmallLimit { limit })
}

/// The same for an input that DataFusion streams, of about these `bytes`.
pub fn for_streamed_input(bytes: Option<usize>) -> Option<CpuReason> {
    let fits = bytes.is_some_and(|bytes| bytes <= MAX_STREAMED_BYTES);
    (!fits).then_some(CpuReason::LargeStreamedInput)
}

/// The same for a merge of about these `bytes`, which may take half of a pool of `pool_bytes`.
pub fn for_merge(bytes: Option<usize>, pool_bytes: usize) -> Option<CpuReason> {
    let fits = bytes.is_some_and(|bytes| bytes <= pool_bytes / 2);
    (!fits).then_some(CpuReason::MergeInSmallPool)
}
