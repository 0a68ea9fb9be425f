// Copies rows, in sorted order, into buffers that have Arrow's layout.
#pragma once
#include "arrow/bitmap.h"
#include "block/scan.h"

// `Form` and `Task` in src/engine/download/task.rs describe these.
enum Form : u32 { FIXED, BITS, OFFSETS, VIEWS, NUMBERS };

struct Task {
    const u32* rows;
    u8* values;
    u8* validity;
    u8* text;
    u32 text_start;
    u32 count;
    u32 column;
    Form form;
    u64 width;
    i64 base;
};

struct alignas(16) Sixteen {
    u64 low, high;
};

// A view holds this many bytes in itself.
constexpr u32 INLINE_BYTES = 12;

DEVICE u32 stored_length(Text text, Form form) {
    return form == VIEWS && text.length <= INLINE_BYTES ? 0 : text.length;
}

DEVICE Cell task_cell(const Table& table, const Task& task, u32 index) {
    return cell_at(table, task.column, locate(table, task.rows[index]));
}

DEVICE void store_number(const Task& task, u32 index, i64 value) {
    u64 number = u64(value) - u64(task.base);
    if (task.width == 16) reinterpret_cast<Sixteen*>(task.values)[index] = {number, u64(value >> 63)};
    else if (task.width == 8) reinterpret_cast<u64*>(task.values)[index] = number;
    else if (task.width == 4) reinterpret_cast<u32*>(task.values)[index] = u32(number);
    else if (task.width == 2) reinterpret_cast<u16*>(task.values)[index] = u16(number);
    else task.values[index] = u8(number);
}

// A task is narrow only if every chunk of its column is.
template <class Unit> DEVICE void gather_fixed(const Table& table, const Task& task) {
    u32 width = u32(task.width), units = width / u32(sizeof(Unit));
    // Several threads share a wide value, so that its reads coalesce.
    u32 team = units >= 32 ? 32 : 1;
    for (u32 index = threadIdx.x / team; index < task.count; index += BLOCK / team) {
        Cell cell = task_cell(table, task, index);
        if (cell.narrow_width) {
            store_number(task, index, cell.widened());
            continue;
        }
        const Unit* from = reinterpret_cast<const Unit*>(cell.fixed(width));
        Unit* to = reinterpret_cast<Unit*>(task.values) + u64(index) * units;
        for (u32 unit = threadIdx.x % team; unit < units; unit += team) to[unit] = from[unit];
    }
}

template <class Read> DEVICE void gather_bits(const Table& table, const Task& task, u8* bitmap, Read read) {
    for (u32 index = threadIdx.x; index - lane_id() < task.count; index += BLOCK) {
        store_bit(bitmap, index, index < task.count && read(task_cell(table, task, index)));
    }
}

// The texts of BLOCK rows, and where each ends in the output.
struct TextRound {
    const u8* sources[BLOCK];
    u32 ends[BLOCK];
};

// Each thread fills aligned words of the output from whichever texts lie there.
DEVICE void copy_texts(const TextRound& round, u32 begin, u8* output) {
    u32 end = round.ends[BLOCK - 1];
    for (u64 word = begin / 8 + threadIdx.x; word * 8 < end; word += BLOCK) {
        u32 word_start = u32(word * 8);
        u32 first = Max{}(word_start, begin), last = end - word_start < 8 ? end : word_start + 8;
        u32 row = 0;
        for (u32 step = BLOCK / 2; step > 0; step /= 2) row += round.ends[row + step - 1] <= first ? step : 0;
        u64 bytes = 0;
        for (u32 at = first; at < last; at = round.ends[row++]) {
            u32 start = row > 0 ? round.ends[row - 1] : begin;
            Text text = {round.sources[row], round.ends[row] - start};
            bytes |= text.eight_bytes(at - start) << 8 * (at - word_start);
        }
        if (last - first == 8) reinterpret_cast<u64*>(output)[word] = bytes;
        else for (u32 at = first; at < last; at++) output[at] = u8(bytes >> 8 * (at - word_start));
    }
}

DEVICE Sixteen make_view(Text text, u32 offset) {
    u64 rest = text.length <= INLINE_BYTES ? text.eight_bytes(4) : u64(offset) << 32;
    return {text.length | text.eight_bytes(0) << 32, rest};
}

DEVICE void gather_text(const Table& table, const Task& task) {
    __shared__ BlockScan<u32, BLOCK> scan;
    __shared__ TextRound round;
    u32 begin = task.text_start;
    for (u32 index = threadIdx.x; index - threadIdx.x < task.count; index += BLOCK) {
        Text text = index < task.count ? task_cell(table, task, index).text(0) : Text{};
        u32 length = stored_length(text, task.form), total;
        u32 start = begin + scan.exclusive_sum(length, total);
        round.sources[threadIdx.x] = text.bytes;
        round.ends[threadIdx.x] = start + length;
        if (index < task.count) {
            if (task.form == VIEWS) reinterpret_cast<Sixteen*>(task.values)[index] = make_view(text, start);
            else store_number(task, index + 1, start + length);
        }
        __syncthreads();
        copy_texts(round, begin, task.text);
        __syncthreads();
        begin += total;
    }
}

// One block for each task.
KERNEL(BLOCK) gather(Table table, const Task* tasks) {
    const Task task = tasks[blockIdx.x];
    if (task.validity) gather_bits(table, task, task.validity, [](const Cell& cell) { return cell.valid; });
    if (task.form == NUMBERS) {
        for (u32 index = threadIdx.x; index < task.count; index += BLOCK) store_number(task, index, task.rows[index]);
    } else if (task.form == BITS) {
        gather_bits(table, task, task.values, [](const Cell& cell) { return cell.bit(); });
    } else if (task.form != FIXED) gather_text(table, task);
    else if (task.width % 16 == 0) gather_fixed<Sixteen>(table, task);
    else if (task.width % 8 == 0) gather_fixed<u64>(table, task);
    else if (task.width % 4 == 0) gather_fixed<u32>(table, task);
    else if (task.width % 2 == 0) gather_fixed<u16>(table, task);
    else gather_fixed<u8>(table, task);
}

// The bytes of text that each tile of rows will need. One block for each tile.
KERNEL(BLOCK) measure_text(Table table, u32 column, Form form, const u32* rows, const u32* tile_starts, u64* bytes) {
    __shared__ BlockScan<u64, BLOCK> scan;
    u64 sum = 0;
    for (u32 index = tile_starts[blockIdx.x] + threadIdx.x; index < tile_starts[blockIdx.x + 1]; index += BLOCK) {
        sum += stored_length(cell_at(table, column, locate(table, rows[index])).text(0), form);
    }
    sum = scan.reduce(sum, Sum{});
    if (threadIdx.x == 0) bytes[blockIdx.x] = sum;
}
