// Shuffles, scans and reductions across a warp. Every lane must reach these calls together.
#pragma once
#include "platform.h"

struct Sum {
    template <class T> METHOD T operator()(T a, T b) const { return a + b; }
};
struct Min {
    template <class T> METHOD T operator()(T a, T b) const { return lesser(a, b); }
};
struct Max {
    template <class T> METHOD T operator()(T a, T b) const { return greater(a, b); }
};
struct BitOr {
    template <class T> METHOD T operator()(T a, T b) const { return a | b; }
};

// The value that `from_lane` holds, for any plain type.
template <class T> DEVICE T shuffle(T value, u32 from_lane) {
    constexpr u32 WORDS = (sizeof(T) + 3) / 4;
    u32 words[WORDS] = {};
    copy_bytes<sizeof(T)>(words, &value);
#pragma unroll
    for (u32 i = 0; i < WORDS; ++i) words[i] = shuffle_word(words[i], from_lane);
    copy_bytes<sizeof(T)>(&value, words);
    return value;
}

// Combines this lane's value with those of the lanes below it.
template <class T, class Op = Sum> DEVICE T warp_inclusive_scan(T value, Op op = {}) {
#pragma unroll
    for (u32 distance = 1; distance < WAVE; distance *= 2) {
        const T below = shuffle(value, (lane_id() - distance) % WAVE);
        if (lane_id() >= distance) value = op(below, value);
    }
    return value;
}

// Gives every lane the combination of all lanes' values. `op` must commute.
template <class T, class Op> DEVICE T warp_reduce(T value, Op op) {
#pragma unroll
    for (u32 distance = 1; distance < WAVE; distance *= 2) value = op(value, shuffle(value, lane_id() ^ distance));
    return value;
}

#ifdef HAS_WARP_REDUCE
DEVICE u32 warp_reduce(u32 value, Sum) { return warp_add_words(value); }
DEVICE u32 warp_reduce(u32 value, BitOr) { return warp_or_words(value); }
DEVICE u64 warp_reduce(u64 value, BitOr) {
    return u64(warp_or_words(u32(value >> 32))) << 32 | warp_or_words(u32(value));
}
#endif

// The lanes whose `digit`, of BITS bits, equals this lane's.
template <u32 BITS> DEVICE LaneMask lanes_matching(u32 digit) {
    LaneMask peers = ~LaneMask(0);
#pragma unroll
    for (u32 bit = 0; bit < BITS; ++bit) peers &= lanes_agreeing(digit, 1u << bit);
    return peers;
}
