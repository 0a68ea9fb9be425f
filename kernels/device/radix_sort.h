// The radix sort's first and last kernels. radix_work.h describes the whole.
#pragma once
#include "block/bucket_sort.h"
#include "device/radix_split.h"

// Clears the `counters` words that start with the leaf count, lists the whole buffer, and surveys it.
KERNEL(COUNT_THREADS) radix_start(const RadixJob job, u32 counters, u32 count) {
    __shared__ BlockScan<Key, COUNT_THREADS> reducer;
    if (blockIdx.x == 0) {
        for (u32 i = threadIdx.x; i < counters; i += COUNT_THREADS) job.leaf_count[i] = 0;
        __syncthreads();
        if (threadIdx.x == 0) job.add_bucket({0, count}, job.columns.start, job.key_bits);
    }
    if (!job.survey) return;
    const u32 share = divide_up(count, SURVEY_BLOCKS), begin = lesser(count, blockIdx.x * share);
    const Stored* const keys = job.columns.keys.input;
    const Key any_key = keys[0];
    Key differences = 0;
    for_each_key(keys + begin, lesser(share, count - begin), [&](Key key) { differences |= key ^ any_key; });
    const u64 varying = warp_varying(job, reducer.reduce(differences, BitOr{}));
    if (threadIdx.x == 0) job.survey[blockIdx.x] = varying;
}

struct EncodedOrder {
    const RadixJob& job;

    METHOD Key load(Stored key) const { return job.encode(key); }
    METHOD Stored store(Key key) const { return job.decode(key); }
    METHOD bool before(Key a, Key b, bool a_is_earlier) const {
        a &= Key(job.key_bits);
        b &= Key(job.key_bits);
        return (a < b) | ((a == b) & a_is_earlier);
    }
};

// Sorts the short segments, and lists the others.
KERNEL(SHORT_THREADS) radix_start_segments(const RadixJob job, const Segments segments, u32 per_warp) {
    __shared__ ShortSegmentSort<Key, LONGEST_SHORT> sorters[SHORT_THREADS / WAVE];
    const Side side = job.columns.start;
    sort_short_segments(sorters[warp_id()], job.columns, segments, per_warp, EncodedOrder{job}, [&](Span span) {
        const bool is_leaf = span.count > 0 && span.count <= LEAF_CAPACITY;
        const u32 leaf = warp_reserve(job.leaf_count, is_leaf);
        if (is_leaf) job.leaves[leaf] = {span.begin, u16(span.count), u8(side), false};
        if (span.count > LEAF_CAPACITY) job.add_bucket(span, side, job.key_bits);
    });
}

struct LeafStorage {
    BlockBucketSort<Key, LEAF_THREADS, LEAF_ITEMS> sorter;
    BlockScan<Key, LEAF_THREADS> reducer;
};
static_assert(sizeof(LeafStorage) <= LEAF_SHARED_BYTES, "the host reserves too little");

// Sorts a leaf into the output, which may be where it lies.
DEVICE void finish_leaf(const RadixJob& job, Leaf leaf) {
    auto& sorter = dynamic_shared<LeafStorage>().sorter;
    auto& reducer = dynamic_shared<LeafStorage>().reducer;
    const Side side = Side(leaf.side), output = job.columns.output;
    const Stripes<LEAF_THREADS, LEAF_ITEMS> own = {leaf.count};

    const auto keys_in = job.columns.read_keys(side, leaf.begin);
    Stored keys[LEAF_ITEMS] = {};
    keys_in.read<LEAF_THREADS>(fresh_thread_id(), leaf.count, keys);
    const Key any_key = job.encode(keys_in[0]);
    if constexpr (HAS_VALUES<Value>) job.columns.read_values(side, leaf.begin).prefetch<LEAF_THREADS>(leaf.count);
    Key varying = 0;
    own.each([&](u32 i, u32 place) { varying |= (sorter.keys[place] = job.encode(keys[i])) ^ any_key; });
    varying = reducer.reduce(varying, BitOr{}) & Key(leaf.is_sorted ? 0 : job.key_bits);
    if (varying) sorter.sort(leaf.count, varying);
    else if (side == output) return;

    Value values[LEAF_ITEMS] = {};
    if constexpr (HAS_VALUES<Value>)
        job.columns.read_values(side, leaf.begin).read<LEAF_THREADS>(fresh_thread_id(), leaf.count, values);
    u32 sources[LEAF_ITEMS] = {};
    Stored* const keys_out = job.columns.keys.to(output) + leaf.begin + threadIdx.x;
    own.each([&](u32 i, u32 rank) {
        sources[i] = varying ? sorter.order[rank] : rank;
        keys_out[i * LEAF_THREADS] = job.decode(sorter.keys[sources[i]]);
    });
    __syncthreads();
    if constexpr (HAS_VALUES<Value>) {
        static_assert(sizeof(sorter) >= LEAF_CAPACITY * sizeof(Value), "values pass through the sorter's memory");
        Value* const staged = &dynamic_shared<Value>();
        own.each_in_turn([&](u32 i, u32 place) { staged[place] = values[i]; });
        __syncthreads();
        Value* const values_out = job.columns.values.to(output) + leaf.begin + threadIdx.x;
        own.each([&](u32 i, u32) { values_out[i * LEAF_THREADS] = staged[sources[i]]; });
        __syncthreads();
    }
}

// Finishes the listed leaves. With no list, the leaves are the first `count` items, cut evenly.
RESIDENT_KERNEL(LEAF_THREADS, LEAF_BLOCKS) radix_finish(const RadixJob job, u32 count) {
    const u32 leaves = job.leaves ? *job.leaf_count : divide_up(count, LEAF_CAPACITY);
    for (u32 index = blockIdx.x; index < leaves; index += gridDim.x) {
        const u32 begin = index * LEAF_CAPACITY;
        Leaf leaf = {begin, u16(lesser(+LEAF_CAPACITY, count - begin)), u8(job.columns.start), false};
        if (job.leaves) leaf = job.leaves[index];
        finish_leaf(job, leaf);
    }
}

// Merges each MERGED_RUNS sorted runs of `run` items, from the start side to the output. That sorts a
// short buffer in three launches where levels take a dozen. An item has a lane for each run, which counts
// the item's predecessors there.
KERNEL(RADIX) radix_merge_runs(const RadixJob job, u32 count, u32 run) {
    // Neighbouring lanes take neighbouring items, whose searches read the same lines.
    constexpr u32 PER_WARP = WAVE / MERGED_RUNS;
    const u32 item = (blockIdx.x * RADIX + threadIdx.x) / WAVE * PER_WARP + lane_id() % PER_WARP;
    const u32 place = lesser(item, count - 1), first = place - place % (MERGED_RUNS * run);
    const u32 begin = lesser(count, first + lane_id() / PER_WARP * run);
    const Stored* const keys = job.columns.keys.to(job.columns.start);
    const Stored own = keys[place];
    const Key key = job.encode(own);

    u32 low = begin;
    for (u32 width = lesser(run, count - begin); width > 0;) {
        const u32 middle = low + width / 2;
        const bool is_before = EncodedOrder{job}.before(job.encode(keys[middle]), key, middle < place);
        low = is_before ? middle + 1 : low;
        width = (width - is_before) / 2;
    }
    u32 rank = low - begin;
    for (u32 distance = PER_WARP; distance < WAVE; distance *= 2) rank += shuffle(rank, lane_id() ^ distance);
    if (lane_id() >= PER_WARP || item >= count) return;
    job.columns.keys.to(job.columns.output)[first + rank] = own;
    if constexpr (HAS_VALUES<Value>) {
        job.columns.values.to(job.columns.output)[first + rank] = job.columns.values.to(job.columns.start)[place];
    }
}
