// Arrow columns as they lie on the device: in the chunks in which they were uploaded.
#pragma once
#include "platform.h"

// The block size of every kernel in this folder and in window/.
constexpr u32 BLOCK = 256;

DEVICE u64 thread_index() { return u64(blockIdx.x) * BLOCK + threadIdx.x; }

// One array of one chunk. A nested column has one for each array in its tree.
struct Part {
    const u8* values;
    const u32* offsets;  // into the values, or into a list's items; null if those have a fixed length
    const u8* validity;  // null if every row is valid
    const u32* codes;    // each row's value, where rows share values; otherwise null
    const u8* views;     // Arrow's views of the values, if their text stays on the host; otherwise null
    // If `narrow_width` is not 0, each value is this plus an unsigned number of that many bytes.
    // With `views`, it is added to their buffer numbers. For a list with no offsets, it is the length.
    i64 base;
    u32 narrow_width;
    u32 first_row;  // where the chunk starts, in a column whose buffers span all chunks
};

struct Table {
    const u32* chunk_starts;
    const u32* directory;  // the chunk of every (1 << directory_shift)th row
    const Part* parts;     // column by column
    u32 chunks;
    u32 directory_shift;
};

struct Place {
    u32 chunk;
    u32 row;
};

DEVICE Place locate(const Table& table, u32 row) {
    u32 low = table.directory[row >> table.directory_shift];
    u32 high = table.directory[(row >> table.directory_shift) + 1];
    while (low < high) {
        u32 middle = (low + high + 1) / 2;
        if (table.chunk_starts[middle] <= row) low = middle;
        else high = middle - 1;
    }
    return {low, row - table.chunk_starts[low]};
}

DEVICE bool bit_at(const u8* bits, u32 index) { return bits[index / 8] >> index % 8 & 1; }

DEVICE u64 load_unsigned(const u8* at, u32 width) {
    return width == 8   ? *reinterpret_cast<const u64*>(at)
           : width == 4 ? *reinterpret_cast<const u32*>(at)
           : width == 2 ? *reinterpret_cast<const u16*>(at)
                        : *at;
}

struct Text {
    const u8* bytes;
    u32 length;

    // Up to eight bytes from `offset`, the first lowest, and zeros past the end.
    // It reads whole aligned words, which the padding of a chunk allows.
    METHOD u64 eight_bytes(u32 offset) const {
        if (offset >= length) return 0;
        u32 wanted = length - offset, skipped = u32(u64(bytes + offset) % 8);
        const u64* words = reinterpret_cast<const u64*>(bytes + offset - skipped);
        u64 result = words[0] >> 8 * skipped;
        if (skipped != 0 && wanted > 8 - skipped) result |= words[1] << (64 - 8 * skipped);
        return wanted < 8 ? result & ((u64(1) << 8 * wanted) - 1) : result;
    }
};

// One row of one column.
struct Cell {
    const u8* values;
    const u32* offsets;
    const u8* views;
    i64 base;
    u32 narrow_width;
    u32 index;
    bool valid;

    METHOD const u8* fixed(u32 width) const { return values + u64(index) * width; }
    METHOD i64 widened() const { return i64(u64(base) + load_unsigned(fixed(narrow_width), narrow_width)); }
    METHOD bool bit() const { return bit_at(values, index); }
    METHOD Text text(u32 fixed_width) const {
        if (!valid) return {values, 0};
        if (!offsets) return {fixed(fixed_width), fixed_width};
        u32 start = offsets[index];
        return {values + start, offsets[index + 1] - start};
    }
};

DEVICE const Part& part_of(const Table& table, u32 column, u32 chunk) {
    return table.parts[u64(column) * table.chunks + chunk];
}

DEVICE u32 first_item(const Part& list, u32 row) { return list.offsets ? list.offsets[row] : row * u32(list.base); }

DEVICE Cell cell_at(const Table& table, u32 column, Place place) {
    const Part& part = part_of(table, column, place.chunk);
    const u32 row = part.first_row + place.row;
    const bool valid = !part.validity || bit_at(part.validity, row);
    return {part.values, part.offsets, part.views, part.base, part.narrow_width, part.codes ? part.codes[row] : row, valid};
}
