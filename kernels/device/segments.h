// Reading a list of segments, and sorting the short ones with a warp.
#pragma once
#include "device/columns.h"
#include "device/span.h"
#include "warp/scan.h"

// Sorts each lane's segment, of at most WINDOW items, by counting for every item the ones that go
// before it. Items are spread over the lanes whatever the segments' lengths, so all lanes stay busy.
// Lives in shared memory, one for each warp.
template <class Key, u32 WINDOW> struct ShortSegmentSort {
    Key keys[WINDOW];
    Value values[WINDOW];
    u8 owners[WINDOW];
    // Each lane's segment, and where its items start in the window.
    Span spans[WAVE];
    u16 starts[WAVE];

    // `order` has `load` and `store`, which convert a key, and `before(a, b, a_is_earlier)`.
    template <class Stored, class Order> METHOD void sort(const Columns<Stored>& columns, Span own, Order order) {
        spans[lane_id()] = own;
        const u32 end = warp_inclusive_scan(own.count), start = end - own.count;
        const u32 total = shuffle(end, WAVE - 1);
        for (u32 done = 0; done < total;) {
            const bool fits = start >= done && end - done <= WINDOW;
            const u32 count = shuffle(end, highest_bit(ballot(fits))) - done;
            if (fits) {
                starts[lane_id()] = u16(start - done);
                for (u32 i = start - done; i < end - done; ++i) owners[i] = u8(lane_id());
            }
            warp_sync();
            load(columns, count, order);
            warp_sync();
            for (u32 i = lane_id(); i < count; i += WAVE) store_in_order(columns, i, order);
            warp_sync();
            done += count;
        }
    }

  private:
    template <class Stored, class Order> METHOD void load(const Columns<Stored>& columns, u32 count, Order order) {
        // All loads are under way before the first is waited for.
        Stored own_keys[WINDOW / WAVE];
        Value own_values[WINDOW / WAVE];
#pragma unroll
        for (u32 round = 0; round < WINDOW / WAVE; ++round) {
            const u32 i = round * WAVE + lane_id();
            if (i >= count) break;
            const u32 place = spans[owners[i]].begin + i - starts[owners[i]];
            own_keys[round] = columns.read_keys(columns.start, 0)[place];
            if constexpr (HAS_VALUES<Value>) own_values[round] = columns.read_values(columns.start, 0)[place];
        }
#pragma unroll
        for (u32 round = 0; round < WINDOW / WAVE; ++round) {
            const u32 i = round * WAVE + lane_id();
            if (i >= count) break;
            keys[i] = order.load(own_keys[round]);
            if constexpr (HAS_VALUES<Value>) values[i] = own_values[round];
        }
    }

    template <class Stored, class Order> METHOD void store_in_order(const Columns<Stored>& columns, u32 i, Order order) {
        const Span span = spans[owners[i]];
        const u32 start = starts[owners[i]];
        const Key key = keys[i];
        u32 rank = 0;
        for (u32 other = start; other < start + span.count; ++other) rank += order.before(keys[other], key, other < i);
        // An inconsistent comparator can put an item before itself.
        const u32 place = span.begin + lesser(rank, span.count - 1);
        columns.keys.to(columns.output)[place] = order.store(key);
        if constexpr (HAS_VALUES<Value>) columns.values.to(columns.output)[place] = values[i];
    }
};

// Deals the segments out to the grid's warps, `per_warp` at a time. Those of up to `longest_short` items
// are sorted at once. Every lane then calls `on_long`, with a longer segment or with an empty one.
template <class Key, u32 WINDOW, class Stored, class Order, class OnLong>
DEVICE void sort_short_segments(ShortSegmentSort<Key, WINDOW>& sorter, const Columns<Stored>& columns,
                                const Segments& segments, u32 per_warp, u32 longest_short, Order order, OnLong on_long) {
    const u32 warps = blockDim.x / WAVE;
    const u64 step = u64(gridDim.x) * warps * per_warp;
    for (u64 first = u64(blockIdx.x * warps + warp_id()) * per_warp; first < segments.count; first += step) {
        const u64 index = first + lane_id();
        Span span = lane_id() < per_warp && index < segments.count ? segments[index] : Span{};
        if (span.count == 1 && columns.start == columns.output) span.count = 0;
        const bool is_short = span.count <= longest_short;
        sorter.sort(columns, is_short ? span : Span{}, order);
        on_long(is_short ? Span{} : span);
    }
}

// Reserves `count` entries for each lane of a list whose length is `*length`, with one atomic a warp.
DEVICE u32 warp_reserve(u32* length, u32 count) {
    const u32 end = warp_inclusive_scan(count);
    u32 first = 0;
    if (lane_id() == WAVE - 1 && end > 0) first = atomicAdd(length, end);
    return shuffle(first, WAVE - 1) + end - count;
}
