//! The kernel source, embedded in the crate.

macro_rules! embed {
    ($($path:literal,)*) => {
        &[$(($path, include_str!(concat!("../kernels/", $path))),)*]
    };
}

/// Each file that a program can `#include`: its path under `kernels/`, and its text.
pub(crate) const FILES: &[(&str, &str)] = embed![
    "abi.h",
    "platform.h",
    "arrow/bitmap.h",
    "arrow/fields.h",
    "arrow/gather.h",
    "arrow/items.h",
    "arrow/marks.h",
    "arrow/order.h",
    "arrow/row_comparator.h",
    "arrow/table.h",
    "block/bucket_sort.h",
    "block/merge.h",
    "block/radix_rank.h",
    "block/scan.h",
    "block/sort.h",
    "block/stripes.h",
    "device/buffers.h",
    "device/checks.h",
    "device/comparator.h",
    "device/encoding.h",
    "device/merge_sort.h",
    "device/natural_order.h",
    "device/permutation.h",
    "device/radix_sort.h",
    "device/radix_split.h",
    "device/radix_work.h",
    "device/range_reduce.h",
    "device/scan.h",
    "device/segments.h",
    "device/span.h",
    "device/tile_sort.h",
    "warp/items.h",
    "warp/scan.h",
    "warp/sort.h",
    "window/frames.h",
    "window/functions.h",
    "window/groups.h",
    "window/window.h",
];
