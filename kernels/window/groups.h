// Finds where partitions and groups of peers start among the sorted rows, and which rows a function reads.
#pragma once
#include "arrow/bitmap.h"
#include "arrow/fields.h"

constexpr u32 NO_COLUMN = ~0u;

struct Range {
    u32 begin, end;
};

// Each also marks the position past the last row, so that every group ends at the next mark.
struct Groups {
    Marks partitions;
    Marks peers;
};

DEVICE Range group_at(const Marks& starts, u32 position) {
    const u32 group = starts.last_through(position);
    return {starts.position_of(group), starts.position_of(group + 1)};
}

// Partitions differ in the first `partition_fields` fields of the keys, and peers in any.
KERNEL(BLOCK)
mark_groups(RowOrder keys, u32 partition_fields, const u32* order, u64 rows, u32* partitions, u32* peers) {
    const u64 position = thread_index();
    const bool is_edge = position == 0 || position == rows;
    u32 field = u32(keys.field_count);
    if (!is_edge && position < rows) field = first_difference(keys, order[position - 1], order[position]).field;
    store_bit(partitions, position, is_edge || field < partition_fields);
    store_bit(peers, position, is_edge || field < keys.field_count);
}

// Marks the rows that are valid in one column and true in another. Either may be NO_COLUMN.
KERNEL(BLOCK) mark_read_rows(Table table, u32 valid_in, u32 true_in, const u32* order, u64 rows, u32* marks) {
    const u64 position = thread_index();
    bool is_read = position < rows;
    if (is_read) {
        const Place place = locate(table, order[position]);
        if (valid_in != NO_COLUMN) is_read = cell_at(table, valid_in, place).valid;
        if (true_in != NO_COLUMN) {
            const Cell filter = cell_at(table, true_in, place);
            is_read = is_read && filter.valid && filter.bit();
        }
    }
    store_bit(marks, position, is_read);
}

// Marks the positions whose rank is at most `max_rank`. The ranks are those of `places`, if not null.
KERNEL(BLOCK) mark_top_ranks(const u32* ranks, const u32* places, u64 max_rank, u64 rows, u32* marks) {
    const u64 position = thread_index();
    store_bit(marks, position, position < rows && ranks[places ? places[position] : position] <= max_rank);
}
