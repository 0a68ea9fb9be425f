// Finds the items that some rows have in an array, which may lie inside any number of lists.
//
// However deep the array is, one row's items are consecutive. So following the offsets of each list
// around it gives a range, and nothing is stored for each item.
#pragma once
#include "arrow/table.h"
#include "block/scan.h"

// `src/columns/gather/task.rs` describes the fields.
struct Selection {
    const u32* rows;
    const u32* lists;
    u64 row_count;
    u32 depth;
    u32 column;
};

struct Item {
    u64 index;    // in the output. Lane 0 has a multiple of WAVE
    bool exists;  // false for the threads that a round leaves over
    Place place;
};

// The items of BLOCK rows: where each row's first is, and where its last ends in the output.
struct ItemRanges {
    Place firsts[BLOCK];
    u64 ends[BLOCK];
};

// The first of BLOCK rising `ends` that is past `index`.
template <class T> DEVICE u32 first_end_after(const T* ends, T index) {
    u32 found = 0;
    for (u32 step = BLOCK / 2; step > 0; step /= 2) found += ends[found + step - 1] <= index ? step : 0;
    return found;
}

// Moves `place` from a row to its first item, and returns how many it has.
DEVICE u32 descend(const Table& table, const Selection& selection, Place& place) {
    u32 end = place.row + 1;
    for (u32 level = 0; level < selection.depth; level++) {
        const Part& list = part_of(table, selection.lists[level], place.chunk);
        place.row = first_item(list, place.row);
        end = first_item(list, end);
    }
    return end - place.row;
}

// Calls `visit` with the selected items in order, numbered from `begin`. All threads of the block call
// it together, so it may use barriers.
template <class Visit> DEVICE void for_each_item(const Table& table, const Selection& selection, u64 begin, Visit visit) {
    __shared__ BlockScan<u64, BLOCK> scan;
    __shared__ ItemRanges ranges;
    // Otherwise each thread has the one item of its own row.
    const bool is_searched = selection.depth > 0 || begin % WAVE != 0;
    for (u64 first_row = 0; first_row < selection.row_count; first_row += BLOCK) {
        const bool has_row = first_row + threadIdx.x < selection.row_count;
        Place place = has_row ? locate(table, selection.rows[first_row + threadIdx.x]) : Place{};
        u64 count = lesser(selection.row_count - first_row, u64(BLOCK));
        if (is_searched) {
            const u32 items = has_row ? descend(table, selection, place) : 0;
            // The scan's barriers also end the last round's reads of `ranges`.
            const u64 before = scan.exclusive_sum(items, count);
            ranges.firsts[threadIdx.x] = place;
            ranges.ends[threadIdx.x] = begin + before + items;
            __syncthreads();
        }
        const u64 end = begin + count;
        for (u64 round = begin / WAVE * WAVE; round < end; round += BLOCK) {
            const u64 index = round + threadIdx.x;
            const bool exists = begin <= index && index < end;
            if (is_searched && exists) {
                const u32 row = first_end_after(ranges.ends, index);
                place = ranges.firsts[row];
                place.row += u32(index - (row > 0 ? ranges.ends[row - 1] : begin));
            }
            visit(Item{index, exists, place});
        }
        begin = end;
    }
}
