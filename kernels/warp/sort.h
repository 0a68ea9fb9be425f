// Sorts a tile in the registers of a logical warp, with a bitonic network. It is not stable.
#pragma once
#include "warp/items.h"
#include "warp/scan.h"

// Merges each two neighbouring sorted runs of `run / 2` threads, where `run` is a power of two.
// `fetch(items, mask)` gives the items of the thread `thread ^ mask`.
//
// Every comparison puts the lesser item at the lower place, so the places past `count` act as
// infinities that never move, and the tile needs no padding.
template <class Key, class Value, u32 ITEMS, class Less, class Fetch>
DEVICE void bitonic_merge(ThreadItems<Key, Value, ITEMS>& items, u32 thread, u32 count, u32 run, Less less,
                          Fetch fetch) {
    const auto meet = [&](u32 mask, bool mirrored) {
        const ThreadItems<Key, Value, ITEMS> other = fetch(items, mask);
        const bool is_lower = thread < (thread ^ mask);
#pragma unroll
        for (u32 i = 0; i < ITEMS; ++i) {
            const u32 j = mirrored ? ITEMS - 1 - i : i;
            if ((is_lower ? (thread ^ mask) * ITEMS + j : thread * ITEMS + i) >= count) continue;
            Key lower = items.keys[i], upper = other.keys[j];
            if (!is_lower) lower = other.keys[j], upper = items.keys[i];
            if (less(upper, lower)) items.keys[i] = other.keys[j], items.values[i] = other.values[j];
        }
    };
    meet(run - 1, true);
    for (u32 distance = run / 4; distance > 0; distance /= 2) meet(distance, false);
    items.sort_bitonic(items.held_by(thread, count), less);
}

// LANES neighbouring lanes sort LANES * ITEMS items. It needs no shared memory. Every lane of the
// hardware warp must reach a call together, but each logical warp has its own `count`, which may be 0.
template <class Key, class Value, u32 LANES, u32 ITEMS = 1> struct WarpSort {
    static_assert(LANES > 0 && LANES <= WAVE && (LANES & (LANES - 1)) == 0,
                  "a logical warp is a power of two, at most WAVE");
    using Items = ThreadItems<Key, Value, ITEMS>;

    static METHOD u32 lane() { return threadIdx.x % LANES; }

    // Takes and leaves the items blocked.
    template <class Less = Ascending> static METHOD void sort(Items& items, u32 count = LANES * ITEMS, Less less = {}) {
        items.sort(Items::held_by(lane(), count), less);
        for (u32 run = 2; run <= LANES; run *= 2) {
            bitonic_merge(items, lane(), count, run, less, [](const Items& own, u32 mask) { return fetch(own, mask); });
        }
    }

    // Reads the first `count` items at `from`, and leaves them blocked. LAYOUT is how memory is read.
    template <Layout LAYOUT, class From, class T> static METHOD void load(From from, u32 count, T (&items)[ITEMS]) {
        load_tile<LAYOUT, LANES>(from, lane(), count, items);
        if constexpr (LAYOUT == STRIPED) transpose<BLOCKED>(items);
    }

    // Writes the first `count` of the blocked items, which are left in LAYOUT.
    template <Layout LAYOUT, class T> static METHOD void store(T* to, u32 count, T (&items)[ITEMS]) {
        if constexpr (LAYOUT == STRIPED) transpose<STRIPED>(items);
        store_tile<LAYOUT, LANES>(to, lane(), count, items);
    }

    // Rearranges the items from the other layout into TO.
    template <Layout TO, class T> static METHOD void transpose(T (&items)[ITEMS]) {
        if constexpr (ITEMS > 1 && LANES > 1) {
            T moved[ITEMS] = {};
#pragma unroll
            for (u32 i = 0; i < ITEMS; ++i) {
                const u32 place = TO == BLOCKED ? lane() * ITEMS + i : i * LANES + lane();
                const u32 holder = TO == BLOCKED ? place % LANES : place / ITEMS;
                const u32 slot = TO == BLOCKED ? place / LANES : place % ITEMS;
#pragma unroll
                for (u32 j = 0; j < ITEMS; ++j) {
                    const T item = shuffle(items[j], lane_id() - lane() + holder);
                    if (j == slot) moved[i] = item;
                }
            }
#pragma unroll
            for (u32 i = 0; i < ITEMS; ++i) items[i] = moved[i];
        }
    }

    // The items of the lane `lane_id() ^ mask`.
    static METHOD Items fetch(const Items& items, u32 mask) {
        Items other = {};
#pragma unroll
        for (u32 i = 0; i < ITEMS; ++i) {
            other.keys[i] = shuffle(items.keys[i], lane_id() ^ mask);
            if constexpr (HAS_VALUES<Value>) other.values[i] = shuffle(items.values[i], lane_id() ^ mask);
        }
        return other;
    }
};
