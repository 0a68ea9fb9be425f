// The radix sort's first and last kernels. radix_work.h describes the whole.
#pragma once
#include "block/bucket_sort.h"
#include "device/radix_split.h"

// Clears the `counters` words that start with the leaf count, lists the whole buffer, and surveys it.
KERNEL(COUNT_THREADS) radix_start(const RadixParams params, u32 counters, u32 count) {
    __shared__ BlockScan<Key, COUNT_THREADS> reducer;
    if (blockIdx.x == 0) {
        for (u32 i = threadIdx.x; i < counters; i += COUNT_THREADS) params.leaf_count[i] = 0;
        __syncthreads();
        if (threadIdx.x == 0) params.add_bucket({0, count}, params.buffers.start, params.key_bits);
    }
    if (!params.survey) return;
    const u32 share = divide_up(count, SURVEY_BLOCKS), begin = lesser(count, blockIdx.x * share);
    const Stored* const keys = params.buffers.keys.input;
    const Key any_key = keys[0];
    Key differences = 0;
    for_each_key(keys + begin, lesser(share, count - begin), [&](Key key) { differences |= key ^ any_key; });
    const u64 varying = warp_varying(params, reducer.reduce(differences, BitOr{}));
    if (threadIdx.x == 0) params.survey[blockIdx.x] = varying;
}

struct EncodedOrder {
    const RadixParams& params;

    METHOD Key load(Stored key) const { return params.encode(key); }
    METHOD Stored store(Key key) const { return params.decode(key); }
    METHOD bool before(Key a, Key b, bool a_is_earlier) const {
        a &= Key(params.key_bits);
        b &= Key(params.key_bits);
        return (a < b) | ((a == b) & a_is_earlier);
    }
};

// Sorts the short segments, and lists the others.
KERNEL(SHORT_THREADS) radix_start_segments(const RadixParams params, const Segments segments, u32 per_warp) {
    __shared__ ShortSegmentSort<Key, MAX_SHORT_SEGMENT> sorters[SHORT_THREADS / WAVE];
    const BufferId buffer = params.buffers.start;
    sort_short_segments(sorters[warp_id()], params.buffers, segments, per_warp, EncodedOrder{params}, [&](Span span) {
        const bool is_leaf = span.count > 0 && span.count <= LEAF_CAPACITY;
        const u32 leaf = warp_reserve(params.leaf_count, is_leaf);
        if (is_leaf) params.leaves[leaf] = {span.begin, u16(span.count), u8(buffer), false};
        if (span.count > LEAF_CAPACITY) params.add_bucket(span, buffer, params.key_bits);
    });
}

struct LeafStorage {
    BlockBucketSort<Key, LEAF_THREADS, LEAF_ITEMS> sorter;
    BlockScan<Key, LEAF_THREADS> reducer;
};
static_assert(sizeof(LeafStorage) <= LEAF_SHARED_BYTES, "the host reserves too little");

// Sorts a leaf into the output, which may be where it lies.
DEVICE void finish_leaf(const RadixParams& params, Leaf leaf) {
    auto& sorter = dynamic_shared<LeafStorage>().sorter;
    auto& reducer = dynamic_shared<LeafStorage>().reducer;
    const BufferId buffer = BufferId(leaf.buffer), output = params.buffers.output;
    const Stripes<LEAF_THREADS, LEAF_ITEMS> own = {leaf.count};

    const auto keys_in = params.buffers.read_keys(buffer, leaf.begin);
    Stored keys[LEAF_ITEMS] = {};
    keys_in.read<LEAF_THREADS>(fresh_thread_id(), leaf.count, keys);
    const Key any_key = params.encode(keys_in[0]);
    if constexpr (HAS_VALUES<Value>) params.buffers.read_values(buffer, leaf.begin).prefetch<LEAF_THREADS>(leaf.count);
    Key varying = 0;
    own.each([&](u32 i, u32 place) { varying |= (sorter.keys[place] = params.encode(keys[i])) ^ any_key; });
    varying = reducer.reduce(varying, BitOr{}) & Key(leaf.is_sorted ? 0 : params.key_bits);
    if (varying) sorter.sort(leaf.count, varying);
    else if (buffer == output) return;

    Value values[LEAF_ITEMS] = {};
    if constexpr (HAS_VALUES<Value>)
        params.buffers.read_values(buffer, leaf.begin).read<LEAF_THREADS>(fresh_thread_id(), leaf.count, values);
    u32 sources[LEAF_ITEMS] = {};
    Stored* const keys_out = params.buffers.keys.to(output) + leaf.begin + threadIdx.x;
    own.each([&](u32 i, u32 rank) {
        sources[i] = varying ? sorter.order[rank] : rank;
        keys_out[i * LEAF_THREADS] = params.decode(sorter.keys[sources[i]]);
    });
    __syncthreads();
    if constexpr (HAS_VALUES<Value>) {
        static_assert(sizeof(sorter) >= LEAF_CAPACITY * sizeof(Value), "values pass through the sorter's memory");
        Value* const staged = &dynamic_shared<Value>();
        own.each_in_turn([&](u32 i, u32 place) { staged[place] = values[i]; });
        __syncthreads();
        Value* const values_out = params.buffers.values.to(output) + leaf.begin + threadIdx.x;
        own.each([&](u32 i, u32) { values_out[i * LEAF_THREADS] = staged[sources[i]]; });
        __syncthreads();
    }
}

// Finishes the listed leaves. With no list, the leaves are the first `count` items, cut evenly.
RESIDENT_KERNEL(LEAF_THREADS, LEAF_BLOCKS) radix_finish(const RadixParams params, u32 count) {
    const u32 leaves = params.leaves ? *params.leaf_count : divide_up(count, LEAF_CAPACITY);
    for (u32 index = blockIdx.x; index < leaves; index += gridDim.x) {
        const u32 begin = index * LEAF_CAPACITY;
        Leaf leaf = {begin, u16(lesser(+LEAF_CAPACITY, count - begin)), u8(params.buffers.start), false};
        if (params.leaves) leaf = params.leaves[index];
        finish_leaf(params, leaf);
    }
}

// Merges each MERGED_RUNS sorted runs of `run` items, from the start buffer to the output. That sorts a
// short buffer in three launches where levels take a dozen. An item has a lane for each run, which counts
// the item's predecessors there.
KERNEL(RADIX) radix_merge_runs(const RadixParams params, u32 count, u32 run) {
    // Neighbouring lanes take neighbouring items, whose searches read the same lines.
    constexpr u32 PER_WARP = WAVE / MERGED_RUNS;
    const u32 item = (blockIdx.x * RADIX + threadIdx.x) / WAVE * PER_WARP + lane_id() % PER_WARP;
    const u32 place = lesser(item, count - 1), first = place - place % (MERGED_RUNS * run);
    const u32 begin = lesser(count, first + lane_id() / PER_WARP * run);
    const Stored* const keys = params.buffers.keys.to(params.buffers.start);
    const Stored own = keys[place];
    const Key key = params.encode(own);

    u32 low = begin;
    for (u32 width = lesser(run, count - begin); width > 0;) {
        const u32 middle = low + width / 2;
        const bool is_before = EncodedOrder{params}.before(params.encode(keys[middle]), key, middle < place);
        low = is_before ? middle + 1 : low;
        width = (width - is_before) / 2;
    }
    u32 rank = low - begin;
    for (u32 distance = PER_WARP; distance < WAVE; distance *= 2) rank += shuffle(rank, lane_id() ^ distance);
    if (lane_id() >= PER_WARP || item >= count) return;
    params.buffers.keys.to(params.buffers.output)[first + rank] = own;
    if constexpr (HAS_VALUES<Value>) {
        const auto& values = params.buffers.values;
        values.to(params.buffers.output)[first + rank] = values.to(params.buffers.start)[place];
    }
}
