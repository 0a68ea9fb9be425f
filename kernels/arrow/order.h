// Turns sort keys into words for the radix sort, and finds the rows that a word leaves tied.
#pragma once
#include "arrow/fields.h"
#include "arrow/marks.h"
#include "block/scan.h"

// The minimum is stored inverted, so that both ends start at zero and only grow.
struct Extent {
    u64 inverted_min;
    u64 max;
};

// The extent of field `blockIdx.y` over the valid rows.
KERNEL(BLOCK) measure_fields(Table table, u64 rows, const Field* fields, Extent* extents) {
    __shared__ BlockScan<u64, BLOCK> low_scan, high_scan;
    const Field field = fields[blockIdx.y];
    Text reference = {};
    if (field.kind == SHARED_PREFIX) {
        reference = cell_at(table, field.column, locate(table, field.offset)).text(field.stride);
    }
    Extent extent = {0, 0};
    for (u64 row = thread_index(); row < rows; row += u64(gridDim.x) * BLOCK) {
        Cell cell = cell_at(table, field.column, locate(table, u32(row)));
        if (!cell.valid) continue;
        u64 value = field.kind == SHARED_PREFIX ? shared_prefix(cell.text(field.stride), reference, 0)
                                                : read_field(field, cell);
        extent = {Max{}(extent.inverted_min, ~value), Max{}(extent.max, value)};
    }
    extent = {low_scan.reduce(extent.inverted_min, Max{}), high_scan.reduce(extent.max, Max{})};
    if (threadIdx.x == 0) {
        atomicMax(&extents[blockIdx.y].inverted_min, extent.inverted_min);
        atomicMax(&extents[blockIdx.y].max, extent.max);
    }
}

// `Slice` in src/keys/packing.rs describes this.
struct Slice {
    Field field;
    u64 base;
    u64 null_code;
    u32 shift;
    u32 bits;
};

// Writes the word of the row at each position. The first word has no `order` or `heads` yet;
// a later one is needed only where a row ties with a neighbour.
KERNEL(BLOCK)
encode_word(Table table, u64 rows, const Slice* slices, u32 slice_count, const u32* order, const u8* heads,
            void* words, u32 word_bytes) {
    u64 position = thread_index();
    if (position >= rows) return;
    if (heads && bit_at(heads, u32(position)) && bit_at(heads, u32(position) + 1)) return;
    Place place = locate(table, order ? order[position] : u32(position));
    u64 word = 0;
    for (u32 index = 0; index < slice_count; index++) {
        const Slice& slice = slices[index];
        Cell cell = cell_at(table, slice.field.column, place);
        u64 code = slice.null_code;
        if (cell.valid) {
            u64 value = read_field(slice.field, cell);
            code = slice.field.descending ? slice.base - value : value - slice.base;
        }
        word = word << (slice.bits - 1) << 1 | (code >> slice.shift & ~u64(0) >> (64 - slice.bits));
    }
    if (word_bytes == 8) static_cast<u64*>(words)[position] = word;
    else static_cast<u32*>(words)[position] = u32(word);
}

// Adds to `heads` each position whose word differs from the one before, and those past the end.
KERNEL(BLOCK) mark_heads(const void* words, u32 word_bytes, u64 rows, LaneMask* heads) {
    u64 position = thread_index();
    auto word = [&](u64 at) {
        return word_bytes == 8 ? static_cast<const u64*>(words)[at] : static_cast<const u32*>(words)[at];
    };
    LaneMask found = ballot(position == 0 || position >= rows || word(position) != word(position - 1));
    if (lane_id() == 0) heads[position / WAVE] |= found;
}

// Marks where each group of two or more tied rows begins and ends.
KERNEL(BLOCK) mark_ties(const u32* heads, u64 words, u32* begins, u32* ends) {
    u64 word = thread_index();
    if (word >= words) return;
    u32 here = heads[word];
    u32 next = here >> 1 | (word + 1 < words ? heads[word + 1] : 1) << 31;
    u32 previous = here << 1 | (word > 0 ? heads[word - 1] >> 31 : 1);
    begins[word] = here & ~next;
    ends[word] = here & ~previous;
}
