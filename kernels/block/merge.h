// Merging two sorted runs with many threads: each finds where its share starts, then merges it alone.
// Ties take from the first run. Whatever the comparator answers, only the runs' items are compared.
#pragma once
#include "warp/scan.h"

// How many of the first `rank` merged items come from `a`.
template <class Key, class Less>
DEVICE u32 merge_split(const Key* a, u32 a_count, const Key* b, u32 b_count, u32 rank, Less less) {
    u32 low = rank - lesser(rank, b_count), high = lesser(rank, a_count);
    while (low < high) {
        const u32 middle = low + (high - low) / 2;
        const Key from_a = a[middle], from_b = b[rank - 1 - middle];
        if (less(from_b, from_a)) high = middle;
        else low = middle + 1;
    }
    return low;
}

// The same with a whole warp, which takes fewer steps and more loads. Every lane gets the result.
template <class Key, class Less>
DEVICE u32 warp_merge_split(const Key* a, u32 a_count, const Key* b, u32 b_count, u32 rank, Less less) {
    u32 low = rank - lesser(rank, b_count), high = lesser(rank, a_count);
    while (low < high) {
        const u32 step = divide_up(high - low, WAVE), offset = lane_id() * step;
        bool takes_a = offset < high - low;
        if (takes_a) {
            const Key from_a = a[low + offset], from_b = b[rank - 1 - low - offset];
            takes_a = !less(from_b, from_a);
        }
        const u32 taken = count_bits(ballot(takes_a));
        high = low + lesser(high - low, taken * step);
        if (taken > 0) low += (taken - 1) * step + 1;
    }
    return low;
}

// Merges `keys[begin..middle]` and `keys[middle..end]`, and calls `take(i, key, place)` for the ITEMS
// items that land from `first` on, as far as `end`. `keys[end]` is read, but not used.
template <u32 ITEMS, class Key, class Less, class Take>
DEVICE void merge_share(const Key* keys, u32 begin, u32 middle, u32 end, u32 first, Less less, Take take) {
    if (first >= end) return;
    const u32 split = merge_split(keys + begin, middle - begin, keys + middle, end - middle, first - begin, less);
    u32 a = begin + split, b = middle + (first - begin - split);
    Key key_a = keys[a], key_b = keys[b];
#pragma unroll
    for (u32 i = 0; i < ITEMS; ++i) {
        if (first + i >= end) break;
        const bool from_b = b < end && (a >= middle || less(key_b, key_a));
        const u32 place = from_b ? b++ : a++;
        const Key next = keys[place + 1];
        Key taken = key_a;
        if (from_b) taken = key_b, key_b = next;
        else key_a = next;
        take(i, taken, place);
    }
}
