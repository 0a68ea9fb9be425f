// Sorting by way of a permutation, for items that the sorts do not move themselves.
#pragma once
#include "device/encoding.h"
#include "device/span.h"

// In a permutation, the mark of an index that no segment covers.
constexpr u32 GAP = ~0u;

template <class Word>
DEVICE void move_words(const void* from, void* to, const u32* permutation, u64 count, u64 words, bool permute) {
    for_each_in_grid(count * words, [&](u64 word) {
        const u64 item = word / words;
        const u32 source = permutation[item];
        if (source == GAP) return;
        static_cast<Word*>(to)[word] = static_cast<const Word*>(from)[permute ? source * words + word % words : word];
    });
}

// Gathers items by the permutation or, without `permute`, copies those that it covers.
KERNEL(BLOCK_THREADS)
move_items(const void* from, void* to, const u32* permutation, u64 count, u64 item_bytes, u32 permute) {
    if (item_bytes % 8 == 0) move_words<u64>(from, to, permutation, count, item_bytes / 8, permute);
    else if (item_bytes % 4 == 0) move_words<u32>(from, to, permutation, count, item_bytes / 4, permute);
    else move_words<u8>(from, to, permutation, count, item_bytes, permute);
}

// A record's field, and where its encoded bits lie in a word of the key.
struct KeyField {
    Encoding encoding;
    u64 offset;
    u32 bytes;
    // Negative for a field whose low bits belong to the word before.
    i32 shift;
};

struct KeyWord {
    KeyField fields[MAX_KEY_FIELDS];
    u64 count;
};

// Packs one word of each record's key, in the order of the permutation if there is one.
KERNEL(BLOCK_THREADS)
pack_key_word(const u8* records, u64 record_bytes, const u32* permutation, u64 count, const KeyWord layout,
              u64* words) {
    for_each_in_grid(count, [&](u64 place) {
        const u32 source = permutation ? permutation[place] : u32(place);
        if (source == GAP) return;
        u64 word = 0;
#pragma unroll
        for (u32 i = 0; i < MAX_KEY_FIELDS; ++i) {
            if (i >= layout.count) break;
            const KeyField field = layout.fields[i];
            const u64 bits = load_number(records + source * record_bytes + field.offset, field.bytes);
            const u64 encoded = field.encoding.encode(bits, 8 * field.bytes - 1);
            word |= field.shift < 0 ? encoded >> -field.shift : encoded << field.shift;
        }
        words[place] = word;
    });
}
