// The radix sort's first and last kernels. radix_work.h describes the whole.
#pragma once
#include "block/bucket_sort.h"
#include "device/radix_split.h"

// Clears the `counters` words that start with the leaf count, and lists the whole buffer.
KERNEL(WAVE) radix_start(const RadixJob job, u32 counters, u32 count) {
    for (u32 i = threadIdx.x; i < counters; i += WAVE) job.leaf_count[i] = 0;
    __syncthreads();
    if (threadIdx.x == 0) job.add_bucket({0, count}, job.columns.start, job.key_bits);
}

struct EncodedOrder {
    const RadixJob& job;

    METHOD Key load(Stored key) const { return job.encode(key); }
    METHOD Stored store(Key key) const { return job.decode(key); }
    METHOD bool before(Key a, Key b, bool a_is_earlier) const {
        a &= Key(job.key_bits);
        b &= Key(job.key_bits);
        return a_is_earlier ? a <= b : a < b;
    }
};

// Sorts the short segments, and lists the others.
KERNEL(SHORT_THREADS) radix_start_segments(const RadixJob job, const Segments segments, u32 per_warp) {
    __shared__ ShortSegmentSort<Key, 256> sorters[SHORT_THREADS / WAVE];
    const Side side = job.columns.start;
    sort_short_segments(sorters[warp_id()], job.columns, segments, per_warp, LONGEST_SHORT, EncodedOrder{job}, [&](Span span) {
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

    const Stored* const keys_in = job.columns.keys.from(side) + leaf.begin;
    Stored keys[LEAF_ITEMS] = {};
    own.each_in_turn([&](u32 i, u32) { keys[i] = (keys_in + threadIdx.x)[i * LEAF_THREADS]; });
    const Key any_key = job.encode(keys_in[0]);
#ifdef X_PREFETCH_LEAF
    if constexpr (HAS_VALUES<Value>) job.columns.read_values(side, leaf.begin).template prefetch_all<LEAF_THREADS>(leaf.count);
#endif
    Key varying = 0;
    own.each([&](u32 i, u32 place) { varying |= (sorter.keys[place] = job.encode(keys[i])) ^ any_key; });
    varying = reducer.reduce(varying, BitOr{}) & Key(leaf.is_sorted ? 0 : job.key_bits);
    if (varying) sorter.sort(leaf.count, varying);
    else if (side == output) return;

    Value values[LEAF_ITEMS] = {};
    if constexpr (HAS_VALUES<Value>) {
        const auto values_in = job.columns.read_values(side, leaf.begin + threadIdx.x);
        own.each_in_turn([&](u32 i, u32) { values[i] = values_in[i * LEAF_THREADS]; });
    }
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
        own.each([&](u32 i, u32 place) { staged[place] = values[i]; });
        __syncthreads();
        Value* const values_out = job.columns.values.to(output) + leaf.begin + threadIdx.x;
        own.each([&](u32 i, u32) { values_out[i * LEAF_THREADS] = staged[sources[i]]; });
        __syncthreads();
    }
}

// Finishes the listed leaves, or with no list the `count` items that the buffer has.
RESIDENT_KERNEL(LEAF_THREADS, LEAF_BLOCKS) radix_finish(const RadixJob job, u32 count) {
    const u32 leaves = job.leaves ? *job.leaf_count : 1;
    for (u32 index = blockIdx.x; index < leaves; index += gridDim.x) {
#ifdef X_PREFETCH_NEXT
        if (index + gridDim.x < leaves) { const Leaf next = job.leaves[index + gridDim.x]; job.columns.read_keys(Side(next.side), next.begin).template prefetch_all<LEAF_THREADS>(next.count); }
#endif
        finish_leaf(job, job.leaves ? job.leaves[index] : Leaf{0, u16(count), u8(job.columns.start), false});
    }
}
