// The functions themselves. Each has a frame, and a result, for every sorted row or for every group.
#pragma once
#include "window/groups.h"

// `src/engine/window/kernels.rs` describes these.
struct Frames {
    const u32* begins;
    const u32* ends;
    u64 count;
};

struct Results {
    const u32* places;
    u8* values;
    u32* validity;
    u32* null_count;

    METHOD u32 place_of(u64 frame) const { return places ? places[frame] : u32(frame); }
    template <class T> METHOD void store(u64 frame, T value) const { reinterpret_cast<T*>(values)[place_of(frame)] = value; }

    // Every lane of a warp calls it.
    METHOD void store_null_if(u64 frame, bool is_null) const {
        const LaneMask nulls = ballot(is_null);
        if (nulls != 0 && lane_id() == 0) atomicAdd(null_count, count_bits(nulls));
        if (is_null) atomicAnd(&validity[place_of(frame) / 32], ~(1u << place_of(frame) % 32));
    }
};

enum Ranking : u32 { ROW_NUMBER, RANK, DENSE_RANK, PERCENT_RANK, CUME_DIST, NTILE };
enum Total : u32 { COUNT, SUM, MEAN };
enum Choice : u32 { NTH, QUANTILE_BELOW, QUANTILE_ABOVE, BEST };

// The marked rows of a frame, by the numbers of their marks.
DEVICE Range read_rows(const Frames& frames, const Marks& read, u64 frame) {
    const u32 begin = read.count_before(frames.begins[frame]);
    return {begin, greater(begin, read.count_before(frames.ends[frame]))};
}

// The first `rows % buckets` buckets have one more row than the others.
DEVICE u32 bucket_of(u32 row, u32 rows, u64 buckets) {
    if (buckets >= rows) return row;
    const u32 size = rows / u32(buckets), larger = rows % u32(buckets);
    return row < larger * (size + 1) ? row / (size + 1) : (row - larger) / size;
}

// The fractions are doubles, and the others u32.
KERNEL(BLOCK) store_ranks(Groups groups, Ranking ranking, u64 buckets, u64 rows, Results results) {
    const u32 position = u32(thread_index());
    if (thread_index() >= rows) return;
    const Range partition = group_at(groups.partitions, position);
    const u32 size = partition.end - partition.begin;
    if (ranking == ROW_NUMBER) return results.store(position, position - partition.begin + 1);
    if (ranking == NTILE) return results.store(position, bucket_of(position - partition.begin, size, buckets) + 1);
    if (ranking == DENSE_RANK) {
        return results.store(position, groups.peers.last_through(position) - groups.peers.count_before(partition.begin) + 1);
    }
    const Range peers = group_at(groups.peers, position);
    if (ranking == RANK) results.store(position, peers.begin - partition.begin + 1);
    else if (ranking == CUME_DIST) results.store(position, double(peers.end - partition.begin) / size);
    else results.store(position, double(peers.begin - partition.begin) / greater(size - 1, 1u));
}

DEVICE bool is_marked(const Marks& marks, u64 position) { return !marks.bits || marks.bits[position / 32] >> position % 32 & 1; }

// Copies a column of `width` bytes into sorted order, as terms of `words` words. A row that is not read is 0.
KERNEL(BLOCK)
load_terms(Table table, u32 column, u32 width, u32 extends_sign, Marks read, const u32* order, u64 rows, u32 words,
           u64* terms) {
    const u64 position = thread_index();
    if (position >= rows) return;
    const bool is_read = is_marked(read, position);
    const Cell cell = is_read ? cell_at(table, column, locate(table, order[position])) : Cell{};
    i64 word = 0;
    for (u32 index = 0; index < words; index++) {
        if (!is_read) word = 0;
        else if (8 * index >= (cell.narrow_width ? 8 : width)) word = extends_sign ? word >> 63 : 0;
        else if (cell.narrow_width) word = cell.widened();
        else if (width == 4) word = i32(load_unsigned(cell.fixed(4), 4));
        else word = i64(load_unsigned(cell.fixed(width) + 8 * index, 8));
        terms[position * words + index] = u64(word);
    }
}

// A count is a u32. A sum is the first `width` bytes of its `words`, and a mean is a double.
KERNEL(BLOCK) store_totals(Frames frames, Marks read, Total total, const u64* sums, u32 words, u32 width, Results results) {
    const u64 frame = thread_index();
    const bool exists = frame < frames.count;
    const Range rows = exists ? read_rows(frames, read, frame) : Range{};
    const u32 count = rows.end - rows.begin;
    if (total != COUNT) results.store_null_if(frame, exists && count == 0);
    if (!exists) return;
    if (total == COUNT) return results.store(frame, count);
    const u64* sum = sums + frame * words;
    if (total == MEAN) return results.store(frame, count ? *reinterpret_cast<const double*>(sum) / count : 0.0);
    if (width == 4) return results.store(frame, u32(*sum));
    u64* result = reinterpret_cast<u64*>(results.values + u64(results.place_of(frame)) * width);
    for (u32 index = 0; index < width / 8; index++) result[index] = sum[index];
}

// Each sorted row's place in another order, which `places` has for each row. A row that is not read is 0.
KERNEL(BLOCK) load_places(const u32* places, Marks read, const u32* order, u64 rows, u32* terms) {
    const u64 position = thread_index();
    if (position < rows) terms[position] = is_marked(read, position) ? places[order[position]] : 0;
}

// Stores the number of one row that the frame reads, or else `default_row`.
// - NTH: the nth from 1, or from the end if `n` is negative.
// - QUANTILE: the row at or next to this fraction of the way from the first to the last.
// - BEST: `order[best[frame]]`.
KERNEL(BLOCK)
choose_rows(Frames frames, Marks read, Choice choice, i64 n, double fraction, const u32* best, const u32* order,
            u32 default_row, Results results) {
    const u64 frame = thread_index();
    if (frame >= frames.count) return;
    const Range rows = read_rows(frames, read, frame);
    const i64 count = rows.end - rows.begin;
    i64 index = n < 0 ? count + n : n - 1;
    if (choice != NTH) {
        const double exact = fraction * double(greater(count - 1, i64(0)));
        index = i64(exact) + (choice == QUANTILE_ABOVE && double(i64(exact)) < exact);
    }
    if (index < 0 || index >= count) return results.store(frame, default_row);
    results.store(frame, order[choice == BEST ? best[frame] : read.position_of(rows.begin + u32(index))]);
}

// For frames that follow each other: the offsets of lists of their rows. A list with no rows is null.
KERNEL(BLOCK) store_list_offsets(Frames frames, Marks read, Results results) {
    const u64 frame = thread_index();
    const bool exists = frame < frames.count;
    const Range rows = exists ? read_rows(frames, read, frame) : Range{};
    results.store_null_if(frame, exists && rows.begin == rows.end);
    if (exists) results.store(frame, rows.begin);
    if (frame + 1 == frames.count) results.store(frame + 1, rows.end);
}

// Copies the values of a flat column of `width` bytes, from the row that each frame chose.
KERNEL(BLOCK) copy_chosen(Table table, u32 column, u32 width, const u32* rows, u64 count, Results results) {
    const u64 frame = thread_index();
    const Cell cell = frame < count ? cell_at(table, column, locate(table, rows[frame])) : Cell{};
    results.store_null_if(frame, frame < count && !cell.valid);
    if (!cell.valid) return;
    u8* result = results.values + u64(results.place_of(frame)) * width;
    for (u32 byte = 0; byte < width; byte++) {
        result[byte] = cell.narrow_width ? u8(cell.widened() >> lesser(8 * byte, 63u)) : cell.fixed(width)[byte];
    }
}
