// Bitmaps over sorted positions.
#pragma once
#include "arrow/table.h"

// Stores one bit from each lane. The warp's indices are consecutive from a multiple of WAVE.
DEVICE void store_bit(void* bitmap, u64 index, bool bit) {
    LaneMask bits = ballot(bit);
    if (lane_id() == 0) static_cast<LaneMask*>(bitmap)[index / WAVE] = bits;
}

// A bitmap that can count and find its set bits.
struct Marks {
    const u32* bits;
    const u32* counts_before;  // for each word
    const u32* positions;

    // The number, from 0, of the last mark at or before `position`.
    METHOD u32 last_through(u32 position) const {
        return counts_before[position / 32] + count_bits(bits[position / 32] << (31 - position % 32)) - 1;
    }
};
