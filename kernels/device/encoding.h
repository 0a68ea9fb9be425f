// Maps a number's bits to an unsigned integer of the same order, and back.
#pragma once
#include "platform.h"

// Sign, float format and direction are all masks, so that one kernel serves every type of a width.
struct Encoding {
    // Bits to invert in every key.
    u64 flip;
    // Bits to invert as well in a key whose top bit is set: a float's magnitude.
    u64 flip_if_negative;

    // `top_bit` is the sign's place in `Word`.
    template <class Word> METHOD Word encode(Word bits, u32 top_bit) const {
        return flip_negative(bits, top_bit) ^ Word(flip);
    }

    template <class Word> METHOD Word decode(Word bits, u32 top_bit) const {
        return flip_negative(Word(bits ^ Word(flip)), top_bit);
    }

    template <class Word> METHOD Word flip_negative(Word bits, u32 top_bit) const {
        return bits ^ (Word(0 - (bits >> top_bit)) & Word(flip_if_negative));
    }
};

// The number of 1, 2, 4 or 8 `bytes` at an address of any alignment.
DEVICE u64 load_number(const u8* address, u32 bytes) {
    const bool is_aligned = (reinterpret_cast<u64>(address) & (bytes - 1)) == 0;
    if (is_aligned && bytes == 8) return *reinterpret_cast<const u64*>(address);
    if (is_aligned && bytes == 4) return *reinterpret_cast<const u32*>(address);
    u64 number = 0;
    for (u32 byte = 0; byte < bytes; ++byte) number |= u64(address[byte]) << 8 * byte;
    return number;
}
