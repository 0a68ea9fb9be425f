// Stable merge sort: sort tiles in a block, then double the sorted runs with each pass.
// A device-wide sort is one segment. Each segment starts in the buffer that makes it end at HOME.
#pragma once
#include "block/sort.h"
#include "block/stripes.h"
#include "device/comparator.h"
#include "device/segments.h"

// The caller's names are global too, so ours stay apart.
namespace merge_sort {

constexpr u32 TILE = MERGE_THREADS * MERGE_ITEMS;

#if SORTS_INDICES
// Keys too wide for registers stay where they are, and their indices are sorted.
using Sorted = u32;
#else
using Sorted = Key;
#endif

struct Order {
    const Key* unmoved_keys;
    const KeyOrder& order;

    METHOD bool operator()(const Sorted& a, const Sorted& b) const {
#if SORTS_INDICES
        return order(unmoved_keys[a], unmoved_keys[b]);
#else
        return order(a, b);
#endif
    }

    METHOD Sorted load(Sorted key) const { return key; }
    METHOD Sorted store(Sorted key) const { return key; }
    METHOD bool before(Sorted a, Sorted b, bool a_is_earlier) const {
        Sorted earlier = a, later = b;
        if (!a_is_earlier) earlier = b, later = a;
        return (*this)(later, earlier) != a_is_earlier;
    }
};

struct Tile {
    u32 segment_begin;
    u32 segment_count;
    u32 index;

    METHOD u32 begin() const { return segment_begin + index * TILE; }
    METHOD u32 count() const { return lesser(+TILE, segment_count - index * TILE); }
    METHOD u32 passes() const { return segment_count > TILE ? highest_bit((segment_count - 1) / TILE) + 1 : 0; }
    METHOD BufferId buffer_before(u32 pass) const { return (passes() - pass) % 2 ? SPARE : HOME; }
};

// With no `tiles`, the list is the tiles of the first `count` items.
struct TileList {
    u32* length;
    Tile* tiles;
    u64 count;

    METHOD u32 size() const { return tiles ? *length : divide_up(u32(count), TILE); }
    METHOD Tile operator[](u32 index) const { return tiles ? tiles[index] : Tile{0, u32(count), index}; }

    // Every lane of the warp must call it. A segment's tiles are listed together and in order.
    METHOD void add(Span segment) const {
        const u32 added = divide_up(segment.count, TILE), first = warp_reserve(length, added);
        for (u32 index = 0; index < added; ++index) tiles[first + index] = {segment.begin, segment.count, index};
    }
};

struct MergeParams {
    SortBuffers<Sorted> buffers;
    const Key* unmoved_keys;
    // For each listed tile, how many items of its pair's first run go before it in this pass.
    // Null for a short input, where a launch to find them costs more than each block's own search.
    u32* splits;
};

// The two runs that a pass merges into the range that holds a tile.
struct RunPair {
    u32 begin;
    u32 a_count;
    u32 b_count;
    // The tile's first place in the merged run.
    u32 rank;

    METHOD RunPair(Tile tile, u32 pass) {
        const u64 run = u64(TILE) << pass;
        const u32 first = u32(u64(tile.index) >> (pass + 1) << (pass + 1)) * TILE;
        begin = tile.segment_begin + first;
        a_count = u32(lesser<u64>(run, tile.segment_count - first));
        b_count = u32(lesser<u64>(run, tile.segment_count - first - a_count));
        rank = tile.index * TILE - first;
    }
};

// Sorts the short segments, and lists the tiles of the others: in `single` if the segment is one tile,
// which needs no merge pass, and otherwise in `several`.
KERNEL(SHORT_THREADS)
merge_start_segments(const MergeParams params, const Segments segments, u32 per_warp, const TileList single,
                     const TileList several, const KeyOrder key_order) {
    __shared__ ShortSegmentSort<Sorted, MAX_SHORT_SEGMENT> sorters[SHORT_THREADS / WAVE];
    const Order order = {params.unmoved_keys, key_order};
    sort_short_segments(sorters[warp_id()], params.buffers, segments, per_warp, order, [&](Span span) {
        single.add(span.count <= TILE ? span : Span{});
        several.add(span.count > TILE ? span : Span{});
    });
}

RESIDENT_KERNEL(MERGE_THREADS, MERGE_BLOCKS)
merge_sort_tiles(const MergeParams params, const TileList list, const KeyOrder key_order) {
    __shared__ BlockSort<Sorted, Value, MERGE_THREADS, MERGE_ITEMS, TILE_ALGORITHM> sorter;
    const auto& buffers = params.buffers;
    for (u32 index = blockIdx.x, size = list.size(); index < size; index += gridDim.x) {
        const Tile tile = list[index];
        const u32 begin = tile.begin(), count = tile.count();
        const BufferId buffer = tile.buffer_before(0);
        auto items = sorter.load(buffers.read_keys(INPUT, begin), buffers.read_values(INPUT, begin), count);
        sorter.sort(items, count, Order{params.unmoved_keys, key_order});
        sorter.store(buffers.keys.to(buffer) + begin, buffers.values.to(buffer) + begin, count, items);
    }
}

KERNEL(SHORT_THREADS)
merge_find_splits(const MergeParams params, const TileList list, u32 pass, const KeyOrder key_order) {
    for_each_in_grid(list.size(), [&](u64 index) {
        const Tile tile = list[u32(index)];
        if (pass >= tile.passes()) return;
        const RunPair pair(tile, pass);
        const Sorted* const a = params.buffers.keys.to(tile.buffer_before(pass)) + pair.begin;
        const Order order = {params.unmoved_keys, key_order};
        params.splits[index] = merge_split(a, pair.a_count, a + pair.a_count, pair.b_count, pair.rank, order);
    });
}

// The ranges of the two runs that make up one tile of the merged run.
struct TileSources {
    u32 a_begin;
    u32 a_count;
    u32 b_begin;

    METHOD TileSources(Tile tile, u32 pass, const u32* splits) {
        const RunPair pair(tile, pass);
        const u32 count = tile.count(), a = splits[0], b = pair.rank - a;
        const bool is_last = pair.rank + count == pair.a_count + pair.b_count;
        const u32 a_end = is_last ? pair.a_count : splits[1];
        // The splits of an inconsistent comparator may cross, so keep both ranges inside their runs.
        const u32 min_count = count - lesser(count, pair.b_count - b), max_count = lesser(count, pair.a_count - a);
        a_count = greater(min_count, lesser(max_count, a_end - a));
        a_begin = pair.begin + a;
        b_begin = pair.begin + pair.a_count + b;
    }

    // The place in the buffer of an item of the two ranges laid end to end.
    METHOD u32 place(u32 item) const { return item + (item < a_count ? a_begin : b_begin - a_count); }
};

// Two warps find the splits at the tile's two ends.
DEVICE void find_own_splits(const Sorted* keys, Tile tile, u32 pass, Order order, u32 (&splits)[2]) {
    static_assert(MERGE_THREADS >= 2 * WAVE, "each end needs a warp");
    if (warp_id() < 2) {
        const RunPair pair(tile, pass);
        const Sorted* const a = keys + pair.begin;
        const u32 rank = pair.rank + warp_id() * tile.count();
        const u32 split = warp_merge_split(a, pair.a_count, a + pair.a_count, pair.b_count, rank, order);
        if (lane_id() == 0) splits[warp_id()] = split;
    }
    __syncthreads();
}

RESIDENT_KERNEL(MERGE_THREADS, MERGE_BLOCKS)
merge_runs(const MergeParams params, const TileList list, u32 pass, const KeyOrder key_order) {
    __shared__ Sorted keys[TILE + 1];
    __shared__ u16 merged[TILE];
    __shared__ u32 own_splits[2];
    const auto& buffers = params.buffers;
    for (u32 index = blockIdx.x, size = list.size(); index < size; index += gridDim.x) {
        const Tile tile = list[index];
        if (pass >= tile.passes()) continue;
        const BufferId from = tile.buffer_before(pass), to = next_buffer(from);
        const Order order = {params.unmoved_keys, key_order};
        if (!params.splits) find_own_splits(buffers.keys.to(from), tile, pass, order, own_splits);
        const TileSources sources(tile, pass, params.splits ? params.splits + index : own_splits);
        const u32 count = tile.count();
        const Stripes<MERGE_THREADS, MERGE_ITEMS> stripes = {count};

        // Past the end it reads the last item again: a struct that is loaded under a condition stays out
        // of registers on AMD.
        Sorted loaded[MERGE_ITEMS];
        const u32 thread = fresh_thread_id();
#pragma unroll
        for (u32 i = 0; i < MERGE_ITEMS; ++i) {
            loaded[i] = buffers.keys.to(from)[sources.place(lesser(i * MERGE_THREADS + thread, count - 1))];
        }
        store_tile<STRIPED, MERGE_THREADS>(keys, thread, TILE, loaded);
        __syncthreads();
        const u32 first = threadIdx.x * MERGE_ITEMS;
        merge_share<MERGE_ITEMS>(keys, 0, sources.a_count, count, first, order,
                                 [&](u32 i, const Sorted&, u32 item) { merged[first + i] = u16(item); });
        __syncthreads();
        Value values[MERGE_ITEMS] = {};
        if constexpr (HAS_VALUES<Value>) {
            stripes.each([&](u32 i, u32 rank) { values[i] = buffers.values.to(from)[sources.place(merged[rank])]; });
        }
        Sorted* const keys_out = buffers.keys.to(to) + tile.begin() + threadIdx.x;
        stripes.each([&](u32 i, u32 rank) { keys_out[i * MERGE_THREADS] = keys[merged[rank]]; });
        if constexpr (HAS_VALUES<Value>) {
            Value* const values_out = buffers.values.to(to) + tile.begin() + threadIdx.x;
            stripes.each([&](u32 i, u32) { values_out[i * MERGE_THREADS] = values[i]; });
        }
        __syncthreads();
    }
}

} // namespace merge_sort
