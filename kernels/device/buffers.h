// The buffers that a device-wide sort moves its items between. The host defines VALUE.
#pragma once
#include "warp/items.h"

using Value = VALUE;

// Items start in INPUT, which is only read and may be the same memory as HOME, and go back and forth
// between SPARE and HOME.
enum BufferId : u32 { INPUT, SPARE, HOME };

DEVICE BufferId next_buffer(BufferId buffer) { return buffer == SPARE ? HOME : SPARE; }

template <class T> struct ItemBuffers {
    using HostTwin = ItemBuffers<u8>;

    const T* input;
    T* spare;
    T* home;

    METHOD const T* from(BufferId buffer) const { return buffer == INPUT ? input : to(buffer); }
    METHOD T* to(BufferId buffer) const { return buffer == SPARE ? spare : home; }
};

// Reads every STRIDE-th item from `first` on, as far as `count`, of the range that starts at `begin`.
template <u32 STRIDE, class From, class To, u32 ITEMS>
DEVICE void read_strided(const From* items, u32 begin, u32 first, u32 count, To (&into)[ITEMS]) {
#pragma unroll
    for (u32 i = 0; i < ITEMS; ++i) {
        if (i32(i * STRIDE) < i32(count - first)) into[i] = (items + begin + first)[i * STRIDE];
    }
}

template <class T> constexpr bool CAN_BE_INDEX = false;
template <> constexpr bool CAN_BE_INDEX<u32> = true;

// Reads items from the index `begin` on. With no buffer to read, a u32 is its own index, which saves
// filling and reading indices.
template <class T> struct ItemReader {
    const T* items;
    u32 begin;

    METHOD T operator[](u32 i) const {
        if constexpr (CAN_BE_INDEX<T>) {
            if (!items) return begin + i;
        }
        return (items + begin)[i];
    }

    // As `read_strided`.
    template <u32 STRIDE, u32 ITEMS> METHOD void read(u32 first, u32 count, T (&into)[ITEMS]) const {
        if constexpr (CAN_BE_INDEX<T>) {
#pragma unroll
            for (u32 i = 0; i < ITEMS; ++i) into[i] = begin + first + i * STRIDE;
        }
        // A count of 0 and not a branch, after which the compiler would wait for the loads at once.
        read_strided<STRIDE>(items, begin, first, items ? count : 0, into);
    }

    // Prefetches the first `count` items, with the whole block.
    template <u32 THREADS> METHOD void prefetch(u32 count) const {
        constexpr u32 PER_LINE = 128 / sizeof(T);
        if (!items) return;
#pragma unroll 1
        for (u32 i = threadIdx.x * PER_LINE; i < count; i += THREADS * PER_LINE) prefetch_line(items + begin + i);
    }
};

template <class Key> struct SortBuffers {
    using HostTwin = SortBuffers<u8>;

    ItemBuffers<Key> keys;
    ItemBuffers<Value> values;
    // INPUT, or HOME where that is the same.
    BufferId start;
    // Where the sorted items must end up.
    BufferId output;

    METHOD ItemReader<Key> read_keys(BufferId buffer, u32 begin) const { return {keys.from(buffer), begin}; }
    METHOD ItemReader<Value> read_values(BufferId buffer, u32 begin) const { return {values.from(buffer), begin}; }
};
