// The buffers that a device-wide sort moves its items between. The host defines VALUE.
#pragma once
#include "block/stripes.h"
#include "warp/items.h"

using Value = VALUE;

// Items start in INPUT, which is only read and may be the same memory as HOME, and go back and forth
// between SPARE and HOME.
enum Side : u32 { INPUT, SPARE, HOME };

DEVICE Side side_after(Side side) { return side == SPARE ? HOME : SPARE; }

template <class T> struct Column {
    const T* input;
    T* spare;
    T* home;

    METHOD const T* from(Side side) const { return side == INPUT ? input : to(side); }
    METHOD T* to(Side side) const { return side == SPARE ? spare : home; }
};

// Reads items from the place `begin` on.
template <class T> struct PlaceReader {
    const T* items;
    u32 begin;

    METHOD T operator[](u32 i) const { return (items + begin)[i]; }
    template <u32 THREADS> METHOD void prefetch_all(u32 count) const { if (items) prefetch_items<THREADS>(items + begin, count); }
};

// With no buffer to read, a u32 is its own place, which saves filling and reading indices.
template <> METHOD u32 PlaceReader<u32>::operator[](u32 i) const { return items ? (items + begin)[i] : begin + i; }

template <class Key> struct Columns {
    Column<Key> keys;
    Column<Value> values;
    // INPUT, or HOME where that is the same.
    Side start;
    // Where the sorted items must end up.
    Side output;

    METHOD PlaceReader<Key> read_keys(Side side, u32 begin) const { return {keys.from(side), begin}; }
    METHOD PlaceReader<Value> read_values(Side side, u32 begin) const { return {values.from(side), begin}; }
};
