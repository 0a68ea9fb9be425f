// Copies rows, in sorted order, into buffers that have Arrow's layout.
#pragma once
#include "arrow/items.h"

// `src/columns/gather/task.rs` describes these.
enum Form : u32 { FIXED, WIDE, BITS, OFFSETS, VIEWS, LIST, VALIDITY };

struct Task {
    Selection selection;
    u8* values;
    u8* validity;
    u8* text;
    u32 first_item;
    u32 batch_items;
    u32 start;
    Form form;
    u64 width;
    i64 base;
};

struct alignas(16) Sixteen {
    u64 low, high;
};

// A view holds this many bytes in itself.
constexpr u32 INLINE_BYTES = 12;

// What an item adds after the first buffer: bytes of text, or the items of a list.
DEVICE u32 added_length(const Cell& cell, Form form) {
    if (form == LIST) return cell.offsets[cell.index + 1] - cell.offsets[cell.index];
    if (cell.views) return 0;
    const u32 length = cell.text(0).length;
    return form == VIEWS && length <= INLINE_BYTES ? 0 : length;
}

DEVICE void store_number(const Task& task, u64 index, i64 value) {
    u64 number = u64(value) - u64(task.base);
    if (task.width == 16) reinterpret_cast<Sixteen*>(task.values)[index] = {number, u64(value >> 63)};
    else if (task.width == 8) reinterpret_cast<u64*>(task.values)[index] = number;
    else if (task.width == 4) reinterpret_cast<u32*>(task.values)[index] = u32(number);
    else if (task.width == 2) reinterpret_cast<u16*>(task.values)[index] = u16(number);
    else task.values[index] = u8(number);
}

// A task is narrow only if every chunk of its column is.
DEVICE void store_fixed(const Task& task, u64 index, const Cell& cell) {
    const u32 width = u32(task.width);
    if (cell.narrow_width) store_number(task, index, cell.widened());
    else if (width < 16) store_number(task, index, i64(load_unsigned(cell.fixed(width), width)));
    else reinterpret_cast<Sixteen*>(task.values)[index] = *reinterpret_cast<const Sixteen*>(cell.fixed(16));
}

// Inside a list, a word of the bitmap may also hold bits of another round or another task. The bits
// past the batch's last item are cleared.
DEVICE void store_item_bit(const Task& task, u8* bitmap, const Item& item, bool bit) {
    const LaneMask existing = ballot(item.exists), set = ballot(bit);
    const LaneMask own = existing | ballot(item.index >= task.batch_items);
    if (lane_id() != 0 || existing == 0) return;
    LaneMask* word = reinterpret_cast<LaneMask*>(bitmap) + item.index / WAVE;
    if (own == ~LaneMask(0)) {
        *word = set;
    } else {
        atomicAnd(word, ~own);
        atomicOr(word, set);
    }
}

// Buffer 0 is the batch's own text. The others are on the host.
DEVICE Sixteen make_view(const Cell& cell, u32 offset) {
    if (cell.views && cell.valid) {
        Sixteen view = reinterpret_cast<const Sixteen*>(cell.views)[cell.index];
        if (u32(view.low) > INLINE_BYTES) view.high += 1 + cell.base;
        return view;
    }
    const Text text = cell.text(0);
    const u64 rest = text.length <= INLINE_BYTES ? text.eight_bytes(4) : u64(offset) << 32;
    return {text.length | text.eight_bytes(0) << 32, rest};
}

// Copies each thread's text to where it ends in `output`. Together they fill `begin` to the last end.
// Each thread writes aligned words, from whichever texts lie there.
DEVICE void copy_texts(const u8* source, u32 own_end, u32 begin, u8* output) {
    __shared__ const u8* sources[BLOCK];
    __shared__ u32 ends[BLOCK];
    sources[threadIdx.x] = source;
    ends[threadIdx.x] = own_end;
    __syncthreads();
    const u32 end = ends[BLOCK - 1];
    for (u64 word = begin / 8 + threadIdx.x; word * 8 < end; word += BLOCK) {
        const u32 word_start = u32(word * 8);
        const u32 first = greater(word_start, begin), last = end - word_start < 8 ? end : word_start + 8;
        u32 row = first_end_after(ends, first);
        u64 bytes = 0;
        for (u32 at = first; at < last; at = ends[row++]) {
            const u32 start = row > 0 ? ends[row - 1] : begin;
            const Text text = {sources[row], ends[row] - start};
            bytes |= text.eight_bytes(at - start) << 8 * (at - word_start);
        }
        if (last - first == 8) reinterpret_cast<u64*>(output)[word] = bytes;
        else for (u32 at = first; at < last; at++) output[at] = u8(bytes >> 8 * (at - word_start));
    }
    __syncthreads();
}

// Stores a round of items that follow each other from `begin` on, and returns where they end.
DEVICE u32 store_in_sequence(const Task& task, const Item& item, const Cell& cell, u32 begin) {
    __shared__ BlockScan<u32, BLOCK> scan;
    const u32 wide_bytes = task.form == WIDE ? u32(task.width) : 0;
    const u32 length = !item.exists ? 0 : wide_bytes ? wide_bytes : added_length(cell, task.form);
    u32 total;
    const u32 start = begin + scan.exclusive_sum(length, total);
    if (item.exists && task.form == VIEWS) reinterpret_cast<Sixteen*>(task.values)[item.index] = make_view(cell, start);
    else if (item.exists && !wide_bytes) store_number(task, item.index + 1, start + length);
    if (task.form != LIST && total > 0) {
        const u8* source = length == 0 ? nullptr : wide_bytes ? cell.fixed(wide_bytes) : cell.text(0).bytes;
        copy_texts(source, start + length, begin, wide_bytes ? task.values : task.text);
    }
    return begin + total;
}

// One block for each task.
KERNEL(BLOCK) gather(Table table, const Task* tasks) {
    const Task task = tasks[blockIdx.x];
    const Selection& selection = task.selection;
    u32 start = task.start;
    for_each_item(table, selection, task.first_item, [&](const Item& item) {
        const Cell cell = item.exists ? cell_at(table, selection.column, item.place) : Cell{};
        if (task.validity) store_item_bit(task, task.validity, item, cell.valid);
        if (task.form == FIXED) {
            if (item.exists) store_fixed(task, item.index, cell);
        } else if (task.form == BITS) {
            store_item_bit(task, task.values, item, item.exists && cell.bit());
        } else if (task.form != VALIDITY) {
            start = store_in_sequence(task, item, cell, start);
        }
    });
}

// The sum of `added_length` over each tile of the selected rows. One block for each tile.
KERNEL(BLOCK) measure_tiles(Table table, Selection selection, Form form, const u32* tile_starts, u64* sums) {
    __shared__ BlockScan<u64, BLOCK> scan;
    selection.rows += tile_starts[blockIdx.x];
    selection.row_count = tile_starts[blockIdx.x + 1] - tile_starts[blockIdx.x];
    u64 sum = 0;
    for_each_item(table, selection, 0, [&](const Item& item) {
        if (item.exists) sum += added_length(cell_at(table, selection.column, item.place), form);
    });
    sum = scan.reduce(sum, Sum{});
    if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}
