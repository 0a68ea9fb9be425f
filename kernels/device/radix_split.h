// One level of the radix sort: count, scan and scatter, as three launches so that no block waits.
#pragma once
#include "block/stripes.h"
#include "device/radix_work.h"
#include "device/segments.h"

// Calls `visit` with this thread's share of `count` keys.
template <class Visit> DEVICE void for_each_key(const Stored* keys, u32 count, Visit visit) {
    constexpr u32 LOADS = 64 / sizeof(Key);
    for (u32 done = 0; done < count; done += LOADS * COUNT_THREADS) {
        Stored loaded[LOADS] = {};
        read_strided<COUNT_THREADS>(keys, done, threadIdx.x, count - done, loaded);
        Stripes<COUNT_THREADS, LOADS>{count - done}.each([&](u32 i, u32) { visit(Key(loaded[i])); });
    }
}

// The bits in which encoded keys may differ, from each lane's differences between keys as they are stored.
DEVICE u64 warp_varying(const RadixParams& params, Key differences) {
    const Key varying = warp_reduce(differences, BitOr{});
    const bool signs_differ = varying >> (8 * sizeof(Key) - 1);
    return (varying | (signs_differ ? params.encoding.flip_if_negative : 0)) & params.key_bits;
}

// The bits in which the survey found the whole buffer to differ. Every lane of the warp must call it.
DEVICE u64 surveyed_bits(const RadixParams& params) {
    u64 bits = 0;
#pragma unroll
    for (u32 block = 0; block < SURVEY_BLOCKS; block += WAVE) bits |= params.survey[block + lane_id()];
    return warp_reduce(bits, BitOr{});
}

// Counts each chunk's digits, and finds the bits that really vary.
RESIDENT_KERNEL(COUNT_THREADS, COUNT_BLOCKS) radix_count(const RadixParams params) {
    __shared__ u32 counts[RADIX];
    const u32 chunks = params.level.size->chunks;
    for (u32 chunk = blockIdx.x; chunk < chunks; chunk += gridDim.x) {
        const u32 index = params.level.bucket_of_chunk[chunk];
        const Bucket& bucket = params.level.buckets[index];
        const u64 candidates = params.survey ? surveyed_bits(params) : bucket.candidates;
        const Digit digit(candidates, params.encoding);
        const u32 first = (chunk - bucket.first_chunk) * params.tiles_per_chunk;
        const u32 tiles = lesser(params.tiles_per_chunk, params.tiles_in(bucket.span) - first);
        const u32 first_row = bucket.first_tile + first;
        const Span whole = bucket.span;
        const Stored* const keys = params.buffers.keys.from(bucket.buffer);
        const Key any_key = keys[whole.begin];

        Key differences = 0;
        if (threadIdx.x < RADIX) counts[threadIdx.x] = 0;
        for (u32 tile = 0; tile < tiles; ++tile) {
            const Span span = params.tile_of(whole, first + tile);
            __syncthreads();
            for_each_key(keys + span.begin, span.count, [&](Key key) {
                differences |= key ^ any_key;
                atomicAdd(&counts[digit.of(key)], 1u);
            });
            __syncthreads();
            // The chunk's total goes in its first row, for the scan.
            const u32 row = first_row + (tile + 1 < tiles ? tile + 1 : 0);
            if (threadIdx.x < RADIX) params.offsets[row][threadIdx.x] = counts[threadIdx.x];
            if (threadIdx.x == 0) params.bucket_of_tile[first_row + tile] = index;
        }
        const u64 varying = warp_varying(params, differences) & candidates;
        if (lane_id() == 0 && varying) atomicOr(&params.level.buckets[index].varying, varying);
    }
}

struct ScanStorage {
    BlockScan<u32, RADIX> scan;
    u32 starts[RADIX + 1];
    u32 first_leaf;
};

// Lists a range that is in order, so that it reaches the output.
DEVICE void add_sorted(const RadixParams& params, ScanStorage& shared, Span span, BufferId buffer) {
    if (buffer == params.buffers.output) return;
    const u32 leaves = divide_up(span.count, LEAF_CAPACITY);
    if (threadIdx.x == 0) shared.first_leaf = atomicAdd(params.leaf_count, leaves);
    __syncthreads();
    for (u32 leaf = threadIdx.x; leaf < leaves; leaf += RADIX) {
        const u32 done = leaf * LEAF_CAPACITY;
        const u32 count = lesser(+LEAF_CAPACITY, span.count - done);
        params.leaves[shared.first_leaf + leaf] = {span.begin + done, u16(count), u8(buffer), true};
    }
}

// Lists the parts of a split bucket. Short neighbours share a leaf: the widest aligned group that fits.
DEVICE void add_parts(const RadixParams& params, const u32 (&starts)[RADIX + 1], BufferId buffer, u64 candidates) {
    const u32 digit = threadIdx.x;
    u32 group = 1;
    for (; group < RADIX; group *= 2) {
        const u32 first = digit & ~(2 * group - 1);
        if (starts[first + 2 * group] - starts[first] > LEAF_CAPACITY) break;
    }
    const Span part = {starts[digit], digit % group == 0 ? starts[digit + group] - starts[digit] : 0};
    const bool is_leaf = part.count > 0 && part.count <= LEAF_CAPACITY;
    const u32 leaf = warp_reserve(params.leaf_count, is_leaf);
    if (is_leaf) params.leaves[leaf] = {part.begin, u16(part.count), u8(buffer), false};
    if (part.count > LEAF_CAPACITY) params.add_bucket(part, buffer, candidates);
}

// Replaces the chunks' totals by running sums. Returns the bucket's total of this thread's digit.
DEVICE u32 scan_chunks(const RadixParams& params, const Bucket& bucket) {
    constexpr u32 LOADS = 32;
    const u32 chunks = divide_up(params.tiles_in(bucket.span), params.tiles_per_chunk);
    const u32 stride = params.tiles_per_chunk * RADIX;
    u32* const column = &params.offsets[bucket.first_tile][threadIdx.x];
    u32 total = 0;
    for (u32 first = 0; first < chunks; first += LOADS) {
        u32 counts[LOADS] = {};
        const u32* from = column + first * stride;
#pragma unroll
        for (u32 i = 0; i < LOADS; ++i, from += stride) {
            if (i < chunks - first) counts[i] = *from;
        }
        u32* to = &params.offsets[bucket.first_tile][fresh_thread_id()] + first * stride;
#pragma unroll
        for (u32 i = 0; i < LOADS; ++i, to += stride) {
            if (i < chunks - first) *to = total;
            total += counts[i];
        }
    }
    return total;
}

// Whether so little of the counted digit varies that counting again, lower down, beats moving the items.
DEVICE bool should_recount(const RadixParams& params, const Bucket& bucket) {
    const u32 top = highest_bit(bucket.varying), bottom = lowest_bit(bucket.varying);
    const u32 shift = digit_shift(bucket.candidates);
    const bool digit_is_poor = top < shift + RADIX_BITS / 2 && bottom < shift;
    return digit_is_poor && top - bottom < params.levels_left * RADIX_BITS;
}

// Decides what happens to each bucket, and lists the work that follows.
RESIDENT_KERNEL(RADIX, SCAN_BLOCKS) radix_scan(const RadixParams params) {
    __shared__ ScanStorage shared;
    const u32 buckets = params.level.size->buckets;
    for (u32 index = blockIdx.x; index < buckets; index += gridDim.x) {
        Bucket bucket = params.level.buckets[index];
        __syncthreads();
        if (params.survey) {
            // The count took its digit from the survey, which found the same bits as it did.
            bucket.candidates = bucket.varying;
            if (threadIdx.x == 0) params.level.buckets[index].candidates = bucket.varying;
        }
        if (!bucket.varying) {
            add_sorted(params, shared, bucket.span, bucket.buffer);
        } else if (should_recount(params, bucket)) {
            if (threadIdx.x == 0) {
                params.add_bucket(bucket.span, bucket.buffer, bucket.varying);
                params.level.buckets[index].varying = 0;
            }
        } else {
            const u32 start = bucket.span.begin + shared.scan.exclusive_sum(scan_chunks(params, bucket));
            params.offsets[bucket.first_tile][threadIdx.x] = shared.starts[threadIdx.x] = start;
            if (threadIdx.x == 0) {
                shared.starts[RADIX] = bucket.span.begin + bucket.span.count;
                atomicOr(&params.level.size->has_scatter, 1u);
            }
            __syncthreads();
            const u64 below_digit = bucket.varying & ((u64(1) << digit_shift(bucket.candidates)) - 1);
            if (below_digit) add_parts(params, shared.starts, next_buffer(bucket.buffer), below_digit);
            else add_sorted(params, shared, bucket.span, next_buffer(bucket.buffer));
        }
    }
}

struct ScatterStorage {
    union {
        Key keys[SCATTER_THREADS * SCATTER_ITEMS];
        Value values[SCATTER_THREADS * SCATTER_ITEMS];
    };
    BlockRadixRank<SCATTER_THREADS, SCATTER_ITEMS> ranker;
    // Added to a rank in the tile, this gives the place in the buffer.
    u32 to_buffer[RADIX];
    // Two, in turn, so that one barrier a tile is enough.
    u32 next_tile[2];
};
static_assert(sizeof(ScatterStorage) <= SCATTER_SHARED_BYTES, "the host reserves too little");

// Where in the buffer the tile's items with this thread's digit go.
DEVICE u32 digit_offset(const RadixParams& params, const Bucket& bucket, u32 tile) {
    const u32 in_chunk = tile % params.tiles_per_chunk;
    const auto rows = params.offsets + bucket.first_tile;
    const u32 digit = threadIdx.x;
    return rows[0][digit] + (tile > in_chunk ? rows[tile - in_chunk][digit] : 0) + (in_chunk ? rows[tile][digit] : 0);
}

// Orders a tile by the digit in shared memory, so that it leaves in runs.
DEVICE void scatter_tile(const RadixParams& params, const Bucket& bucket, u32 index) {
    auto& shared = dynamic_shared<ScatterStorage>();
    const Span span = params.tile_of(bucket.span, index);
    const WarpStripes tile(span.count, SCATTER_ITEMS);
    const Stripes<SCATTER_THREADS, SCATTER_ITEMS> ranked = {span.count};
    const Digit digit(bucket.candidates, params.encoding);
    const BufferId buffer = next_buffer(bucket.buffer);

    Key keys[SCATTER_ITEMS];
#pragma unroll
    for (Key& key : keys) key = params.decode(Stored(~0ull));
    read_strided<WAVE>(params.buffers.keys.from(bucket.buffer), span.begin, tile.first, span.count, keys);
    const u32 offset = threadIdx.x < RADIX ? digit_offset(params, bucket, index) : 0;

    u32 ranks[SCATTER_ITEMS] = {};
    const u32 start = shared.ranker.rank(tile, [&](u32 i) { return digit.of(keys[i]); }, ranks);
    if (threadIdx.x < RADIX) shared.to_buffer[threadIdx.x] = offset - start;
    tile.each<SCATTER_ITEMS>([&](u32 i) { shared.keys[ranks[i]] = keys[i]; });
    Value values[SCATTER_ITEMS] = {};
    if constexpr (HAS_VALUES<Value>) {
        params.buffers.read_values(bucket.buffer, span.begin).read<WAVE>(tile.first, span.count, values);
    }
    __syncthreads();

    u32 places[SCATTER_ITEMS] = {};
    Stored* const keys_out = params.buffers.keys.to(buffer);
    ranked.each([&](u32 i, u32 rank) {
        const Key key = shared.keys[rank];
        places[i] = shared.to_buffer[digit.of(key)] + rank;
        keys_out[places[i]] = Stored(key);
    });
    if constexpr (HAS_VALUES<Value>) {
        __syncthreads();
        tile.each<SCATTER_ITEMS>([&](u32 i) { shared.values[ranks[i]] = values[i]; });
        __syncthreads();
        Value* const values_out = params.buffers.values.to(buffer);
        ranked.each([&](u32 i, u32 rank) { values_out[places[i]] = shared.values[rank]; });
    }
}

// Tiles are handed out in order. Neighbours then run at nearly the same time, and the cache joins their
// runs into whole lines before it writes them. A fixed share for each block would drift apart.
RESIDENT_KERNEL(SCATTER_THREADS, SCATTER_BLOCKS) radix_scatter(const RadixParams params) {
    u32* const next_tile = dynamic_shared<ScatterStorage>().next_tile;
    const LevelSize& size = *params.level.size;
    const u32 tiles = size.tiles * size.has_scatter;
    for (u32 tile = blockIdx.x, turn = 0; tile < tiles; turn ^= 1) {
        const Bucket bucket = params.level.buckets[params.bucket_of_tile[tile]];
        if (bucket.varying) scatter_tile(params, bucket, tile - bucket.first_tile);
        if (tiles <= gridDim.x) return;
        if (threadIdx.x == 0) next_tile[turn] = gridDim.x + atomicAdd(&params.level.size->tiles_taken, 1u);
        __syncthreads();
        tile = next_tile[turn];
    }
}
