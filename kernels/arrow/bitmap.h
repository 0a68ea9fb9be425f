// Bitmaps over sorted positions.
#pragma once
#include "arrow/table.h"

// Stores one bit from each lane. The warp's indices are consecutive from a multiple of WAVE.
DEVICE void store_bit(void* bitmap, u64 index, bool bit) {
    LaneMask bits = ballot(bit);
    if (lane_id() == 0) static_cast<LaneMask*>(bitmap)[index / WAVE] = bits;
}

// A bitmap that can count and find its set bits. It has a bit past the last position.
struct Marks {
    const u32* bits;           // null if every position is marked
    const u32* counts_before;  // for each word
    const u32* positions;

    METHOD u32 count_before(u32 position) const {
        if (!bits) return position;
        return counts_before[position / 32] + count_bits(bits[position / 32] & ((1u << position % 32) - 1));
    }

    // Marks are numbered from 0.
    METHOD u32 position_of(u32 number) const { return bits ? positions[number] : number; }

    // The number of the last mark at or before `position`.
    METHOD u32 last_through(u32 position) const { return count_before(position + 1) - 1; }
};
