//! The radix sort's kernels and work lists. `kernels/device/radix_work.h` explains each field.

use super::number::Encoding;
use super::request::{BufferId, SortBuffers};
use super::segments::SegmentsArgument;
use crate::device::{Code, DevicePtr, kernel_struct, kernels};

kernels! {
    pub(super) struct RadixKernels {
        fn radix_start(params: RadixParams, counters: u32, count: u32);
        fn radix_start_segments(params: RadixParams, segments: SegmentsArgument, per_warp: u32);
        fn radix_count(params: RadixParams);
        fn radix_scan(params: RadixParams);
        fn radix_scatter(params: RadixParams);
        fn radix_finish(params: RadixParams, count: u32);
        fn radix_merge_runs(params: RadixParams, count: u32, run: u32);
    }
}

kernel_struct! {
    pub(super) struct RadixParams as "RadixParams" {
        pub buffers: SortBuffers,
        pub encoding: Encoding,
        pub key_bits: u64,
        pub level: Level,
        pub next_level: Level,
        pub survey: DevicePtr<u64>,
        pub leaf_count: DevicePtr<u32>,
        pub leaves: DevicePtr<Leaf>,
        pub bucket_of_tile: DevicePtr<u32>,
        pub offsets: DevicePtr<u32>,
        pub tile_items: u32,
        pub tiles_per_chunk: u32,
        pub levels_left: u64,
    }
}

kernel_struct! {
    pub(super) struct Level as "Level" {
        pub size: DevicePtr<LevelSize>,
        pub buckets: DevicePtr<Bucket>,
        pub bucket_of_chunk: DevicePtr<u32>,
    }
}

// Only kernels read and write the rest. The host needs their sizes.

kernel_struct! {
    pub(super) struct LevelSize as "LevelSize" {
        buckets: u32,
        tiles: u32,
        chunks: u32,
        has_scatter: u32,
        tiles_taken: u32,
    }
}

kernel_struct! {
    pub(super) struct Bucket as "Bucket" {
        candidates: u64,
        varying: u64,
        span: Span,
        first_tile: u32,
        first_chunk: u32,
        buffer: Code<BufferId>,
        padding: u32,
    }
}

kernel_struct! {
    struct Span as "Span" {
        begin: u32,
        count: u32,
    }
}

kernel_struct! {
    pub(super) struct Leaf as "Leaf" {
        begin: u32,
        count: u16,
        buffer: u8,
        is_sorted: u8,
    }
}
