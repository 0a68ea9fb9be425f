// Checks of data that is already on the device.
#pragma once
#include "device/encoding.h"
#include "device/span.h"
#include "warp/scan.h"

// Adds to `total` the number of keys that should come before the one before them.
KERNEL(BLOCK_THREADS) count_out_of_order(const u8* keys, u64 count, u32 bytes, const Encoding encoding, u64* total) {
    const auto key = [&](u64 place) {
        return encoding.encode(load_number(keys + place * bytes, bytes), 8 * bytes - 1);
    };
    u32 found = 0;
    for_each_in_grid(count, [&](u64 place) { found += place > 0 && key(place) < key(place - 1); });
    found = warp_reduce(found, Sum{});
    if (lane_id() == 0 && found) atomicAdd(total, u64(found));
}

// Starts as zeros. A fault is the complement of the first faulty segment's index, so zero is none.
struct SegmentReport {
    u32 malformed;
    u32 overlapping;
    u32 extent;
    u32 longest;
};

// Narrows the offsets, and gives each segment a key that puts it in buffer order, empty ones last.
KERNEL(BLOCK_THREADS)
narrow_segments(const u64* wide_begins, const u64* wide_ends, u64 count, u64 limit, u32* begins, u32* ends, u32* keys,
                SegmentReport* report) {
    u32 extent = 0, longest = 0;
    for_each_in_grid(count, [&](u64 index) {
        const u64 begin = wide_begins[index], end = wide_ends[index];
        if (begin > end || end > limit) atomicMax(&report->malformed, ~u32(index));
        begins[index] = u32(begin);
        ends[index] = u32(end);
        keys[index] = begin == end ? u32(limit) : u32(begin);
        extent = greater(extent, u32(end));
        longest = greater(longest, u32(end - begin));
    });
    extent = warp_reduce(extent, Max{});
    longest = warp_reduce(longest, Max{});
    if (lane_id() == 0) {
        atomicMax(&report->extent, extent);
        atomicMax(&report->longest, longest);
    }
}

// `order` lists the segments by those keys.
KERNEL(BLOCK_THREADS) find_overlap(const Segments segments, const u32* order, SegmentReport* report) {
    for_each_in_grid(segments.count, [&](u64 rank) {
        const Span span = segments[order[rank]];
        if (rank > 0 && span.count > 0 && span.begin < segments.ends[order[rank - 1]]) {
            atomicMax(&report->overlapping, ~order[rank]);
        }
    });
}
