//! The GPU holds its whole input. Where DataFusion would not, that can cost more than it saves.

use super::CpuReason;
use super::limits::{MAX_MODEST_LIMIT, MAX_SMALL_LIMIT, MAX_STREAMED_BYTES};

/// Why a sort with this `limit` stays with DataFusion's TopK, if it does.
pub(super) fn for_limit(
    limit: Option<usize>,
    may_use_gpu: impl FnOnce() -> bool,
) -> Option<CpuReason> {
    match limit? {
        limit @ ..=MAX_SMALL_LIMIT => Some(CpuReason::SmallLimit { limit }),
        limit @ ..=MAX_MODEST_LIMIT if !may_use_gpu() => {
            Some(CpuReason::LimitWithGpuStopped { limit })
        }
        _ => None,
    }
}

/// Whether TopK is the faster of the two if it can skip most of its input.
pub fn is_modest_limit(limit: Option<usize>) -> bool {
    limit.is_some_and(|limit| limit <= MAX_MODEST_LIMIT)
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
