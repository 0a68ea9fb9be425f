// Sorts each consecutive tile of a buffer by itself, with a logical warp or with a block.
#pragma once
#include "block/sort.h"
#include "device/comparator.h"

#ifdef WARP_LAYOUT
KERNEL(TILE_THREADS) sort_tiles(const SortBuffers<Key> buffers, u32 count, const KeyOrder order) {
    using Sorter = WarpSort<Key, Value, LOGICAL_WARP, TILE_ITEMS>;
    constexpr u32 TILE = LOGICAL_WARP * TILE_ITEMS;
    for (u64 first = u64(blockIdx.x) * TILE_THREADS * TILE_ITEMS; first < count;
         first += u64(gridDim.x) * TILE_THREADS * TILE_ITEMS) {
        const u32 begin = u32(lesser<u64>(count, first + threadIdx.x / LOGICAL_WARP * TILE));
        const u32 held = lesser(TILE, count - begin);
        Sorter::Items items = {};
        Sorter::load<WARP_LAYOUT>(buffers.keys.input + begin, held, items.keys);
        if constexpr (HAS_VALUES<Value>)
            Sorter::load<WARP_LAYOUT>(buffers.read_values(INPUT, begin), held, items.values);
        Sorter::sort(items, held, order);
        Sorter::store<WARP_LAYOUT>(buffers.keys.home + begin, held, items.keys);
        if constexpr (HAS_VALUES<Value>) Sorter::store<WARP_LAYOUT>(buffers.values.home + begin, held, items.values);
    }
}
#else
KERNEL(TILE_THREADS) sort_tiles(const SortBuffers<Key> buffers, u32 count, const KeyOrder order) {
    __shared__ BlockSort<Key, Value, TILE_THREADS, TILE_ITEMS, TILE_ALGORITHM> sorter;
    for (u64 first = u64(blockIdx.x) * TILE_THREADS * TILE_ITEMS; first < count;
         first += u64(gridDim.x) * TILE_THREADS * TILE_ITEMS) {
        const u32 begin = u32(first), held = lesser<u32>(TILE_THREADS * TILE_ITEMS, count - begin);
        auto items = sorter.load(buffers.keys.input + begin, buffers.read_values(INPUT, begin), held);
        sorter.sort(items, held, order);
        sorter.store(buffers.keys.home + begin, buffers.values.home + begin, held, items);
    }
}
#endif
