//! The limits that `streaming` applies, and that the messages of its reasons quote.

/// Up to this LIMIT, DataFusion's TopK is faster even than a running GPU.
pub const MAX_SMALL_LIMIT: usize = 500;
/// Up to this one, it is faster than starting the GPU, and on files that it can mostly skip.
pub const MAX_MODEST_LIMIT: usize = 10_000;
/// The most that the GPU holds of an input that DataFusion would stream.
pub const MAX_STREAMED_BYTES: usize = 4 << 30;
