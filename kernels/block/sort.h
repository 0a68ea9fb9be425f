// Sorts a tile in the registers of a block.
#pragma once
#include "block/merge.h"
#include "warp/sort.h"

enum BlockAlgorithm { BITONIC, MERGE, STABLE_MERGE };

// THREADS threads, any number, sort THREADS * ITEMS items. An odd ITEMS avoids bank conflicts.
//
// It lives in shared memory. Every thread of the block must reach a call together, with the same
// `count`. A call ends with a barrier, so the next one may follow at once.
template <class Key, class Value, u32 THREADS, u32 ITEMS, BlockAlgorithm ALGORITHM = STABLE_MERGE> struct BlockSort {
    using Items = ThreadItems<Key, Value, ITEMS>;
    static constexpr u32 TILE = THREADS * ITEMS;

    union {
        // A merge reads one key past its runs.
        Key keys[TILE + 1];
        Value values[TILE];
    };

    // Takes and leaves the items blocked.
    template <class Less = Ascending> METHOD void sort(Items& items, u32 count = TILE, Less less = {}) {
        if constexpr (ALGORITHM == STABLE_MERGE) {
            items.sort_stably(Items::held_by(threadIdx.x, count), less);
        } else {
            const u32 before = lesser(count, (threadIdx.x - Warp::lane()) * ITEMS);
            Warp::sort(items, lesser(count - before, LANES * ITEMS), less);
        }
        for (u32 run = 2 * LANES; run / 2 * ITEMS < count; run *= 2) {
            if constexpr (ALGORITHM == BITONIC) {
                bitonic_merge(items, threadIdx.x, count, run, less,
                              [&](const Items& own, u32 mask) { return fetch(own, mask); });
            } else {
                merge(items, count, run, less);
            }
        }
    }

    // Reads the first `count` keys and values with coalesced loads, and leaves them blocked.
    template <class Keys, class Values> METHOD Items load(Keys keys_from, Values values_from, u32 count) {
        Items items = {};
        load_tile<STRIPED, THREADS>(keys_from, threadIdx.x, count, items.keys);
        if constexpr (HAS_VALUES<Value>) load_tile<STRIPED, THREADS>(values_from, threadIdx.x, count, items.values);
        transpose<STRIPED, BLOCKED>(items, count);
        return items;
    }

    // Writes the first `count` of the blocked items with coalesced stores.
    METHOD void store(Key* keys_to, Value* values_to, u32 count, Items items) {
        transpose<BLOCKED, STRIPED>(items, count);
        store_tile<STRIPED, THREADS>(keys_to, threadIdx.x, count, items.keys);
        if constexpr (HAS_VALUES<Value>) store_tile<STRIPED, THREADS>(values_to, threadIdx.x, count, items.values);
    }

  private:
    // The lanes that sort by shuffles first. That needs whole warps, and does not keep ties in order.
    static constexpr u32 LANES = ALGORITHM == STABLE_MERGE || THREADS % WAVE ? 1 : ALGORITHM == BITONIC ? WAVE : 2;
    using Warp = WarpSort<Key, Value, LANES, ITEMS>;

    template <class Less> METHOD void merge(Items& items, u32 count, u32 run, Less less) {
        const u32 begin = (threadIdx.x & ~(run - 1)) * ITEMS;
        const u32 middle = lesser(count, begin + run / 2 * ITEMS), end = lesser(count, begin + run * ITEMS);
        store_tile<BLOCKED, THREADS>(keys, threadIdx.x, count, items.keys);
        __syncthreads();
        u32 sources[ITEMS] = {};
        merge_share<ITEMS>(keys, begin, middle, end, threadIdx.x * ITEMS, less, [&](u32 i, const Key& key, u32 place) {
            items.keys[i] = key;
            sources[i] = place;
        });
        __syncthreads();
        if constexpr (HAS_VALUES<Value>) {
            store_tile<BLOCKED, THREADS>(values, threadIdx.x, count, items.values);
            __syncthreads();
#pragma unroll
            for (u32 i = 0; i < ITEMS; ++i) items.values[i] = values[sources[i]];
            __syncthreads();
        }
    }

    METHOD Items fetch(const Items& items, u32 mask) {
        if (mask < LANES) return Warp::fetch(items, mask);
        Items other = items;
        pass_through<STRIPED, STRIPED>(keys, other.keys, lesser(threadIdx.x ^ mask, THREADS - 1), TILE);
        if constexpr (HAS_VALUES<Value>) {
            pass_through<STRIPED, STRIPED>(values, other.values, lesser(threadIdx.x ^ mask, THREADS - 1), TILE);
        }
        return other;
    }

    template <Layout FROM, Layout TO> METHOD void transpose(Items& items, u32 count) {
        pass_through<FROM, TO>(keys, items.keys, threadIdx.x, count);
        if constexpr (HAS_VALUES<Value>) pass_through<FROM, TO>(values, items.values, threadIdx.x, count);
    }

    // Stores this thread's items, and takes those that `thread` has in the layout TO.
    template <Layout FROM, Layout TO, class T>
    METHOD void pass_through(T* shared, T (&items)[ITEMS], u32 thread, u32 count) {
        store_tile<FROM, THREADS>(shared, threadIdx.x, count, items);
        __syncthreads();
        load_tile<TO, THREADS>(shared, thread, count, items);
        __syncthreads();
    }
};
