// The buffers that a device-wide sort moves its items between. The host defines VALUE.
#pragma once
#include "warp/items.h"

using Value = VALUE;

// Items start in INPUT, which is only read and may be the same memory as HOME, and go back and forth
// between SPARE and HOME.
enum Side : u32 { INPUT, SPARE, HOME };

DEVICE Side side_after(Side side) { return side == SPARE ? HOME : SPARE; }

template <class T> struct Column {
    using HostTwin = Column<u8>;

    const T* input;
    T* spare;
    T* home;

    METHOD const T* from(Side side) const { return side == INPUT ? input : to(side); }
    METHOD T* to(Side side) const { return side == SPARE ? spare : home; }
};

// Reads every STRIDE-th item from `first` on, as far as `count`, of the stretch that starts at `begin`.
template <u32 STRIDE, class From, class To, u32 ITEMS>
DEVICE void read_strided(const From* items, u32 begin, u32 first, u32 count, To (&into)[ITEMS]) {
#pragma unroll
    for (u32 i = 0; i < ITEMS; ++i) {
        if (i32(i * STRIDE) < i32(count - first)) into[i] = (items + begin + first)[i * STRIDE];
    }
}

template <class T> constexpr bool CAN_BE_PLACE = false;
template <> constexpr bool CAN_BE_PLACE<u32> = true;

// Reads items from the place `begin` on. With no buffer to read, a u32 is its own place, which saves
// filling and reading indices.
template <class T> struct PlaceReader {
    const T* items;
    u32 begin;

    METHOD T operator[](u32 i) const {
        if constexpr (CAN_BE_PLACE<T>) {
            if (!items) return begin + i;
        }
        return (items + begin)[i];
    }

    // As `read_strided`.
    template <u32 STRIDE, u32 ITEMS> METHOD void read(u32 first, u32 count, T (&into)[ITEMS]) const {
        if constexpr (CAN_BE_PLACE<T>) {
#pragma unroll
            for (u32 i = 0; i < ITEMS; ++i) into[i] = begin + first + i * STRIDE;
        }
        // After a branch around the loads, the compiler would wait for them at once.
        read_strided<STRIDE>(items, begin, first, items ? count : 0, into);
    }

    // Has a block start to fetch the first `count` items.
    template <u32 THREADS> METHOD void prefetch(u32 count) const {
        constexpr u32 PER_LINE = 128 / sizeof(T);
        if (!items) return;
#pragma unroll 1
        for (u32 i = threadIdx.x * PER_LINE; i < count; i += THREADS * PER_LINE) prefetch_line(items + begin + i);
    }
};

template <class Key> struct Columns {
    using HostTwin = Columns<u8>;

    Column<Key> keys;
    Column<Value> values;
    // INPUT, or HOME where that is the same.
    Side start;
    // Where the sorted items must end up.
    Side output;

    METHOD PlaceReader<Key> read_keys(Side side, u32 begin) const { return {keys.from(side), begin}; }
    METHOD PlaceReader<Value> read_values(Side side, u32 begin) const { return {values.from(side), begin}; }
};
