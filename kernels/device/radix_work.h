// The radix sort's keys and work lists. The host sizes the lists for the worst case (radix_levels.rs).
//
// The sort goes from the most significant digit down. A bucket too long for shared memory is split by
// its top digit at one level, and its parts are listed for the next level or for the last kernel, which
// sorts them in shared memory. A device-wide sort starts from one bucket, a segmented sort from many.
#pragma once
#include "block/radix_rank.h"
#include "device/buffers.h"
#include "device/encoding.h"
#include "device/span.h"

// A key in memory, and in registers and shared memory.
using Stored = STORED_KEY;
using Key = KEY;

constexpr u32 LEAF_CAPACITY = LEAF_THREADS * LEAF_ITEMS;

// A range that one block finishes.
struct alignas(8) Leaf {
    u32 begin;
    u16 count;
    u8 buffer;
    // If set, it is only copied to the output.
    u8 is_sorted;
};

// A range that is split by one digit. It is cut into tiles, and runs of tiles are chunks.
struct alignas(8) Bucket {
    // The bits in which its keys may differ. The top ones are the digit.
    u64 candidates;
    // The bits in which the count found them to differ. The scan clears this to cancel the scatter.
    u64 varying;
    Span span;
    u32 first_tile;
    u32 first_chunk;
    BufferId buffer;
    u32 padding;
};

struct LevelSize {
    u32 buckets;
    u32 tiles;
    u32 chunks;
    // 1 if any bucket is to be scattered.
    u32 has_scatter;
    // The tiles that the scatter's blocks have taken, beyond the first of each.
    u32 tiles_taken;
};

struct Level {
    LevelSize* size;
    Bucket* buckets;
    u32* bucket_of_chunk;
};

struct RadixParams {
    SortBuffers<Stored> buffers;
    Encoding encoding;
    // The bits of the encoded key that are sorted by.
    u64 key_bits;
    Level level;
    Level next_level;
    // The bits that vary in each of SURVEY_BLOCKS shares of the buffer. Null after the first level, and
    // for a buffer so long that an extra level is queued instead.
    u64* survey;
    u32* leaf_count;
    Leaf* leaves;
    u32* bucket_of_tile;
    // A row for each tile. The first row of a bucket says where each digit starts in the buffer, the
    // first row of a later chunk how many came before the chunk, any other how many since its start.
    u32 (*offsets)[RADIX];
    // The items in a full tile: less than a block can hold, if that would leave part of the GPU idle.
    u32 tile_items;
    u32 tiles_per_chunk;
    // The levels that follow this one.
    u64 levels_left;

    METHOD Key encode(Stored key) const { return encoding.encode(Key(key), 8 * sizeof(Stored) - 1); }
    METHOD Stored decode(Key key) const { return Stored(encoding.decode(key, 8 * sizeof(Stored) - 1)); }

    METHOD u32 tiles_in(Span span) const { return divide_up(span.count, tile_items); }
    METHOD Span tile_of(Span span, u32 index) const {
        return {span.begin + index * tile_items, lesser(tile_items, span.count - index * tile_items)};
    }

    METHOD void add_bucket(Span span, BufferId buffer, u64 candidates) const {
        const u32 tiles = tiles_in(span), chunks = divide_up(tiles, tiles_per_chunk);
        const u32 index = atomicAdd(&next_level.size->buckets, 1u);
        const u32 first_tile = atomicAdd(&next_level.size->tiles, tiles);
        const u32 first_chunk = atomicAdd(&next_level.size->chunks, chunks);
        next_level.buckets[index] = {candidates, 0, span, first_tile, first_chunk, buffer, 0};
        for (u32 chunk = 0; chunk < chunks; ++chunk) next_level.bucket_of_chunk[first_chunk + chunk] = index;
    }
};

// Where the digit starts, in a bucket with these candidates.
DEVICE u32 digit_shift(u64 candidates) { return greater(highest_bit(candidates | 1) + 1, +RADIX_BITS) - RADIX_BITS; }

// Reads a bucket's digit from a key that is not encoded, which takes fewer steps than encoding it.
struct Digit {
    u32 shift;
    u32 mask;
    u32 flip;
    u32 flip_if_negative;

    METHOD Digit(u64 candidates, Encoding encoding)
        : shift(digit_shift(candidates)), mask(u32(candidates >> shift)), flip(u32(encoding.flip >> shift)),
          flip_if_negative(u32(encoding.flip_if_negative >> shift)) {}

    METHOD u32 of(Key key) const {
        const u32 negative = u32(i32(key >> (8 * sizeof(Key) - 32)) >> 31);
        return (u32(key >> shift) ^ (negative & flip_if_negative) ^ flip) & mask;
    }
};
