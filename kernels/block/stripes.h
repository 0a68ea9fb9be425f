// A loop over a thread's share of a tile.
#pragma once
#include "platform.h"

// The first `count` places of a tile, striped over a block's threads.
template <u32 THREADS, u32 ITEMS> struct Stripes {
    u32 count;

    // Calls `visit(i, place)` for each of this thread's places, unrolled so that `i` can index registers.
    template <class Visit> METHOD void each(Visit visit) const {
        // A full group has no branch inside, so that its items' latencies overlap.
        constexpr u32 GROUP = 4;
        const u32 thread = fresh_thread_id();
#pragma unroll
        for (u32 first = 0; first < ITEMS; first += GROUP) {
            const u32 end = lesser(first + GROUP, +ITEMS);
            if (end * THREADS <= count) {
#pragma unroll
                for (u32 i = first; i < end; ++i) visit(i, i * THREADS + thread);
            } else if (first * THREADS < count) {
                each_of(thread, first, end, visit);
            }
        }
    }

    // The same with half the code, for a `visit` that is one instruction, or that branches anyway.
    template <class Visit> METHOD void each_in_turn(Visit visit) const { each_of(fresh_thread_id(), 0, ITEMS, visit); }

  private:
    template <class Visit> METHOD void each_of(u32 thread, u32 first, u32 end, Visit& visit) const {
#pragma unroll
        for (u32 i = first; i < end; ++i) {
            if (i32(i * THREADS) < i32(count - thread)) visit(i, i * THREADS + thread);
        }
    }
};
