//! The limits that `streaming` applies, and that the messages of its reasons quote.

/// Up to this LIMIT, DataFusion's TopK stays. It can lose on random rows in memory, but it prunes
/// scans and uploads nothing.
pub const MAX_SMALL_LIMIT: usize = 10_000;
/// The most that the GPU holds of an input that DataFusion would stream.
pub const MAX_STREAMED_BYTES: usize = 4 << 30;
