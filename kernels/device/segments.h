// Reading a list of segments, and sorting the short ones with a warp.
#pragma once
#include "device/buffers.h"
#include "device/span.h"
#include "warp/sort.h"

// Sorts segments of up to MAX_SEGMENT items with a warp, stably. Lives in shared memory, one for each warp.
template <class Key, u32 MAX_SEGMENT> struct ShortSegmentSort {
    static constexpr u32 WINDOW = 256;
    // Up to this length, comparing every item with every other beats a network.
    static constexpr u32 MAX_COUNTED_LEN = 48;
    static_assert(MAX_SEGMENT <= WINDOW && MAX_SEGMENT % (2 * WAVE) == 0, "a segment passes through the window");

    Key keys[WINDOW];
    Value values[WINDOW];
    // For each item, the lane with its segment, or in a network the place that it came from.
    u8 origins[WINDOW];
    // Each lane's segment, and where its items start in the window.
    Span spans[WAVE];
    u16 starts[WAVE];

    // Sorts each lane's segment. `order` has `load` and `store`, which convert a key, and
    // `before(a, b, a_is_earlier)`.
    template <class Stored, class Order> METHOD void sort(const SortBuffers<Stored>& buffers, Span own, Order order) {
        sort_by_counting(buffers, own.count <= MAX_COUNTED_LEN ? own : Span{}, order);
        for (LaneMask left = ballot(own.count > MAX_COUNTED_LEN); left; left &= left - 1) {
            const Span span = shuffle(own, lowest_bit(left));
            if (MAX_SEGMENT > 128 && span.count <= MAX_SEGMENT / 2) {
                sort_by_network<MAX_SEGMENT / 2 / WAVE>(buffers, span, order);
            } else {
                sort_by_network<MAX_SEGMENT / WAVE>(buffers, span, order);
            }
        }
    }

  private:
    // A key with its place, which breaks ties. It is in words, so that no padding is shuffled.
    struct Placed {
        u32 key_words[(sizeof(Key) + 3) / 4];
        u32 place;

        METHOD Key key() const {
            Key key;
            copy_bytes<sizeof(Key)>(&key, key_words);
            return key;
        }
    };

    template <u32 ITEMS, class Stored, class Order>
    METHOD void sort_by_network(const SortBuffers<Stored>& buffers, Span span, Order order) {
        using Sorter = WarpSort<Placed, NoValue, WAVE, ITEMS>;
        const u32 first = lane_id() * ITEMS;
        Stored loaded[ITEMS] = {};
        buffers.read_keys(buffers.start, span.begin).template read<1>(first, span.count, loaded);
        Value own_values[ITEMS] = {};
        if constexpr (HAS_VALUES<Value>) {
            buffers.read_values(buffers.start, span.begin).template read<WAVE>(lane_id(), span.count, own_values);
            store_tile<STRIPED, WAVE>(values, lane_id(), span.count, own_values);
        }
        typename Sorter::Items items = {};
#pragma unroll
        for (u32 i = 0; i < ITEMS; ++i) {
            const Key key = order.load(loaded[i]);
            copy_bytes<sizeof(Key)>(items.keys[i].key_words, &key);
            items.keys[i].place = first + i;
        }
        Sorter::sort(items, span.count, [&](const Placed& a, const Placed& b) {
            return order.before(a.key(), b.key(), a.place < b.place);
        });
#pragma unroll
        for (u32 i = 0; i < ITEMS; ++i)
            keys[first + i] = items.keys[i].key(), origins[first + i] = u8(items.keys[i].place);
        warp_sync();
        for (u32 rank = lane_id(); rank < span.count; rank += WAVE) {
            buffers.keys.to(buffers.output)[span.begin + rank] = order.store(keys[rank]);
            if constexpr (HAS_VALUES<Value>)
                buffers.values.to(buffers.output)[span.begin + rank] = values[origins[rank]];
        }
        warp_sync();
    }

    // Counts for every item the ones that go before it. The items of many segments are spread over the
    // lanes together, so all lanes stay busy whatever the lengths.
    template <class Stored, class Order>
    METHOD void sort_by_counting(const SortBuffers<Stored>& buffers, Span own, Order order) {
        spans[lane_id()] = own;
        const u32 end = warp_inclusive_scan(own.count), start = end - own.count;
        const u32 total = shuffle(end, WAVE - 1);
        for (u32 done = 0; done < total;) {
            const bool fits = start >= done && end - done <= WINDOW;
            const u32 count = shuffle(end, highest_bit(ballot(fits))) - done;
            if (fits) {
                starts[lane_id()] = u16(start - done);
                for (u32 i = start - done; i < end - done; ++i) origins[i] = u8(lane_id());
            }
            warp_sync();
            load(buffers, count, order);
            warp_sync();
            for (u32 i = lane_id(); i < count; i += WAVE) store_in_order(buffers, i, order);
            warp_sync();
            done += count;
        }
    }

    template <class Stored, class Order> METHOD void load(const SortBuffers<Stored>& buffers, u32 count, Order order) {
        // All loads are under way before the first is waited for.
        Stored own_keys[WINDOW / WAVE] = {};
        Value own_values[WINDOW / WAVE] = {};
#pragma unroll
        for (u32 round = 0; round < WINDOW / WAVE; ++round) {
            const u32 i = round * WAVE + lane_id();
            if (i >= count) continue;
            const u32 place = spans[origins[i]].begin + i - starts[origins[i]];
            own_keys[round] = buffers.read_keys(buffers.start, 0)[place];
            if constexpr (HAS_VALUES<Value>) own_values[round] = buffers.read_values(buffers.start, 0)[place];
        }
#pragma unroll
        for (u32 round = 0; round < WINDOW / WAVE; ++round) {
            const u32 i = round * WAVE + lane_id();
            if (i >= count) continue;
            keys[i] = order.load(own_keys[round]);
            if constexpr (HAS_VALUES<Value>) values[i] = own_values[round];
        }
    }

    template <class Stored, class Order>
    METHOD void store_in_order(const SortBuffers<Stored>& buffers, u32 i, Order order) {
        const Span span = spans[origins[i]];
        const u32 start = starts[origins[i]];
        const Key key = keys[i];
        u32 rank = 0;
        for (u32 other = start; other < start + span.count; ++other) rank += order.before(keys[other], key, other < i);
        // An inconsistent comparator can put an item before itself.
        const u32 place = span.begin + lesser(rank, span.count - 1);
        buffers.keys.to(buffers.output)[place] = order.store(key);
        if constexpr (HAS_VALUES<Value>) buffers.values.to(buffers.output)[place] = values[i];
    }
};

// Distributes the segments over the grid's warps, `per_warp` at a time. Those of up to MAX_SEGMENT items
// are sorted at once. Every lane then calls `on_long`, with a longer segment or with an empty one.
template <class Key, u32 MAX_SEGMENT, class Stored, class Order, class OnLong>
DEVICE void sort_short_segments(ShortSegmentSort<Key, MAX_SEGMENT>& sorter, const SortBuffers<Stored>& buffers,
                                const Segments& segments, u32 per_warp, Order order, OnLong on_long) {
    const u32 warps = blockDim.x / WAVE;
    const u64 step = u64(gridDim.x) * warps * per_warp;
    for (u64 first = u64(blockIdx.x * warps + warp_id()) * per_warp; first < segments.count; first += step) {
        const u64 index = first + lane_id();
        Span span = lane_id() < per_warp && index < segments.count ? segments[index] : Span{};
        if (span.count == 1 && buffers.start == buffers.output) span.count = 0;
        const bool is_short = span.count <= MAX_SEGMENT;
        sorter.sort(buffers, is_short ? span : Span{}, order);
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
