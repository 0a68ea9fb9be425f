// Stable ranking of a tile by one 8-bit digit: the step that every radix pass is built on.
#pragma once
#include "block/scan.h"

constexpr u32 RADIX_BITS = 8;
constexpr u32 RADIX = 1 << RADIX_BITS;

// How `count` items lie in a block's registers, with `rounds` items a thread: each warp holds one
// contiguous range, striped over its lanes. In the warp where the items end, the places after them must
// have the greatest digit. The warps after that one are idle.
struct WarpStripes {
    u32 rounds;
    u32 first;
    bool is_idle;

    METHOD WarpStripes(u32 count, u32 items_per_thread) : rounds(items_per_thread) {
        const u32 thread = fresh_thread_id(), warp_begin = thread / WAVE * rounds * WAVE;
        first = warp_begin + thread % WAVE;
        is_idle = warp_begin >= count;
    }

    // The place in the tile of this thread's item `i`.
    METHOD u32 place(u32 i) const { return first + i * WAVE; }

    // Calls `visit(i)` for each of this thread's items, with the whole warp.
    template <u32 ITEMS, class Visit> METHOD void each(Visit visit) const {
        if (is_idle) return;
#pragma unroll
        for (u32 i = 0; i < ITEMS; ++i) {
            if (i < rounds) visit(i);
        }
    }
};

// Lives in shared memory. Every thread of the block must reach `rank` together, and a barrier must
// stand between its return and any other use of this memory.
template <u32 THREADS, u32 ITEMS> struct BlockRadixRank {
    static_assert(THREADS >= RADIX, "each digit needs a thread");
    static_assert(THREADS * ITEMS < 1 << 16, "ranks are counted in 16 bits");
    static constexpr u32 WARPS = THREADS / WAVE;

    u16 counts[WARPS][RADIX];
    BlockScan<u32, THREADS> scan;

    // Sets `ranks[i]` to the place of item `i` in the tile ordered by `digit_of(i)`.
    // Returns to thread `d` the place at which digit `d` starts.
    template <class DigitOf>
    METHOD u32 rank(const WarpStripes& tile, DigitOf digit_of, u32 (&ranks)[ITEMS]) {
        u16* const of_warp = counts[warp_id()];
#pragma unroll
        for (u32 digit = 0; digit < RADIX; digit += WAVE) of_warp[digit + lane_id()] = 0;
        warp_sync();

        tile.each<ITEMS>([&](u32 i) {
            const u32 digit = digit_of(i);
            const LaneMask peers = lanes_matching<RADIX_BITS>(digit);
            const u32 in_warp = of_warp[digit] + count_bits(peers & lanes_below());
            warp_sync();
            const bool is_last_peer = !(peers & ~LaneMask(1) << lane_id());
            if (is_last_peer) of_warp[digit] = u16(in_warp + 1);
            warp_sync();
            ranks[i] = in_warp << RADIX_BITS | digit;
        });
        __syncthreads();
        const u32 start = counts_to_starts();
        __syncthreads();
        tile.each<ITEMS>([&](u32 i) { ranks[i] = of_warp[ranks[i] % RADIX] + (ranks[i] >> RADIX_BITS); });
        return start;
    }

  private:
    METHOD u32 counts_to_starts() {
        const u32 digit = threadIdx.x;
        u32 total = 0;
        if (digit < RADIX) {
#pragma unroll
            for (u32 warp = 0; warp < WARPS; ++warp) total += counts[warp][digit];
        }
        const u32 start = scan.exclusive_sum(total);
        if (digit < RADIX) {
            u32 next = start;
#pragma unroll
            for (u32 warp = 0; warp < WARPS; ++warp) {
                const u32 count = counts[warp][digit];
                counts[warp][digit] = u16(next);
                next += count;
            }
        }
        return start;
    }
};
