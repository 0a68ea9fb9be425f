// What the sorts move: keys, with or without values.
#pragma once
#include "platform.h"

// The value type of a sort of keys alone. It is never loaded, stored or shuffled.
struct NoValue {};

template <class Value> constexpr bool HAS_VALUES = true;
template <> constexpr bool HAS_VALUES<NoValue> = false;

// Orders keys by their `<`.
struct Ascending {
    template <class Key> METHOD bool operator()(const Key& a, const Key& b) const { return a < b; }
};

// The opposite of the order `Less`. A stable sort still keeps the order of ties.
template <class Less = Ascending> struct Descending {
    Less less;
    template <class Key> METHOD bool operator()(const Key& a, const Key& b) const { return less(b, a); }
};

// Which items of a tile the threads hold. Blocked: each has a contiguous run. Striped: neighbouring
// threads hold neighbouring items, which makes loads and stores coalesce.
enum Layout { BLOCKED, STRIPED };

// The items in one thread's registers. The sorts take and leave a tile blocked: thread `t` has the
// places from `t * ITEMS`. A partial tile fills the first `count` places, and the rest is never compared.
template <class Key, class Value, u32 ITEMS> struct ThreadItems {
    Key keys[ITEMS];
    Value values[ITEMS];

    // How many of a blocked tile's `count` items `thread` holds.
    static METHOD u32 held_by(u32 thread, u32 count) { return lesser(+ITEMS, count - lesser(count, thread * ITEMS)); }

    // Sorts the first `held` items and keeps the order of ties.
    template <class Less> METHOD void sort_stably(u32 held, Less less) {
        // Rolled, so that a long comparator is inlined ITEMS times and not the square of that.
#pragma unroll 1
        for (u32 round = 0; round < held; round += 2) {
#pragma unroll
            for (u32 i = 1; i < ITEMS; i += 2) order(i - 1, i, held, less);
#pragma unroll
            for (u32 i = 2; i < ITEMS; i += 2) order(i - 1, i, held, less);
        }
    }

    // Sorts the first `held` items with a bitonic network.
    template <u32 RUN = 2, class Less> METHOD void sort(u32 held, Less less) {
        if constexpr (RUN < 2 * ITEMS) {
            order_pairs<RUN - 1>(held, less);
            halve<RUN / 4>(held, less);
            sort<2 * RUN>(held, less);
        }
    }

    // The same, for items that rise and then fall, or a rotation of such.
    template <class Less> METHOD void sort_bitonic(u32 held, Less less) {
        if constexpr ((ITEMS & (ITEMS - 1)) == 0) halve<ITEMS / 2>(held, less);
        else sort(held, less);
    }

  private:
    template <u32 DISTANCE, class Less> METHOD void halve(u32 held, Less less) {
        if constexpr (DISTANCE > 0) {
            order_pairs<DISTANCE>(held, less);
            halve<DISTANCE / 2>(held, less);
        }
    }

    template <u32 MASK, class Less> METHOD void order_pairs(u32 held, Less less) {
#pragma unroll
        for (u32 i = 0; i < ITEMS; ++i) {
            if (i < (i ^ MASK) && (i ^ MASK) < ITEMS) order(i, i ^ MASK, held, less);
        }
    }

    template <class Less> METHOD void order(u32 low, u32 high, u32 held, Less less) {
        const bool swap = high < held && less(keys[high], keys[low]);
        swap_if(swap, keys[low], keys[high]);
        if constexpr (HAS_VALUES<Value>) swap_if(swap, values[low], values[high]);
    }

    template <class T> static METHOD void swap_if(bool swap, T& a, T& b) {
        const T old_a = a, old_b = b;
        if (swap) a = old_b, b = old_a;
    }
};

// Reads the first `count` items of a tile that THREADS threads share. `from` is anything with `[]`.
template <Layout LAYOUT, u32 THREADS, class From, class T, u32 ITEMS>
DEVICE void load_tile(From from, u32 thread, u32 count, T (&items)[ITEMS]) {
#pragma unroll
    for (u32 i = 0; i < ITEMS; ++i) {
        const u32 place = LAYOUT == BLOCKED ? thread * ITEMS + i : i * THREADS + thread;
        if (place < count) items[i] = from[place];
    }
}

template <Layout LAYOUT, u32 THREADS, class T, u32 ITEMS>
DEVICE void store_tile(T* to, u32 thread, u32 count, const T (&items)[ITEMS]) {
#pragma unroll
    for (u32 i = 0; i < ITEMS; ++i) {
        const u32 place = LAYOUT == BLOCKED ? thread * ITEMS + i : i * THREADS + thread;
        if (place < count) to[place] = items[i];
    }
}
