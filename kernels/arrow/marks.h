// Builds `Marks` from a bitmap: a count, a scan by the host's call, and a listing.
#pragma once
#include "arrow/bitmap.h"

KERNEL(BLOCK) count_marks(const u32* bits, u64 words, u32* counts) {
    u64 word = thread_index();
    if (word < words) counts[word] = count_bits(bits[word]);
}

KERNEL(BLOCK) list_marks(const u32* bits, u64 words, const u32* counts_before, u32* positions) {
    u64 word = thread_index();
    if (word >= words) return;
    u32 next = counts_before[word];
    for (u32 left = bits[word]; left != 0; left &= left - 1) {
        positions[next++] = u32(word) * 32 + count_bits((left - 1) & ~left);
    }
}
