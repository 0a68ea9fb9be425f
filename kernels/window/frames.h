// Finds one bound of each row's frame: the position at which the frame begins, or the one past its end.
#pragma once
#include "window/groups.h"

// `BoundKind` in src/engine/window/kernels.rs describes these.
enum BoundKind : u32 { PARTITION_EDGE, ROW_OFFSET, PEER_OFFSET };

KERNEL(BLOCK) find_bounds(Groups groups, BoundKind kind, i64 offset, u32 is_end, u64 rows, u32* bounds) {
    const u64 position = thread_index();
    if (position >= rows) return;
    const Range partition = group_at(groups.partitions, u32(position));
    const auto within = [](i64 wanted, u32 first, u32 last) { return u32(greater(i64(first), lesser(wanted, i64(last)))); };
    u32 bound = is_end ? partition.end : partition.begin;
    if (kind == ROW_OFFSET) {
        bound = within(i64(position) + offset + is_end, partition.begin, partition.end);
    } else if (kind == PEER_OFFSET) {
        const Marks& peers = groups.peers;
        const i64 wanted = i64(peers.last_through(u32(position))) + offset + is_end;
        bound = peers.position_of(within(wanted, peers.count_before(partition.begin), peers.count_before(partition.end)));
    }
    bounds[position] = bound;
}

// A field as a number that rises in the order of the sort.
DEVICE u64 sorted_value(const Field& field, const Cell& cell) {
    return field.descending ? ~read_field(field, cell) : read_field(field, cell);
}

// Copies the fields of one key into sorted order, so that a search reads neighbouring memory.
KERNEL(BLOCK) copy_sorted_keys(RowOrder key, const u32* order, u64 rows, u64* values) {
    const u64 position = thread_index();
    if (position >= rows) return;
    const Cell cell = cell_at(key.table, key.fields[0].column, locate(key.table, order[position]));
    for (u32 field = 0; field < key.field_count; field++) {
        values[field * rows + position] = sorted_value(key.fields[field], cell);
    }
}

// Finds the bound of a RANGE frame, where the keys pass the row's value in `target_column`. That is the
// row's key plus or minus the frame's offset, or null if that overflows.
KERNEL(BLOCK)
search_bounds(Groups groups, RowOrder key, const u64* sorted_keys, u32 target_column, u32 precedes, u32 is_end,
              const u32* order, u64 rows, u32* bounds) {
    const u64 position = thread_index();
    if (position >= rows) return;
    const auto is_null = [&](u32 at) {
        return !cell_at(key.table, key.fields[0].column, locate(key.table, order[at])).valid;
    };
    const Range partition = group_at(groups.partitions, u32(position));
    // The nulls are peers, at one end of the partition. Their frame is that group.
    const u32 edge = key.fields[0].nulls_first ? partition.begin : partition.end - 1;
    u32 low = partition.begin, high = partition.end;
    if (is_null(edge)) {
        const Range nulls = group_at(groups.peers, edge);
        if (nulls.begin <= position && position < nulls.end) {
            bounds[position] = is_end ? nulls.end : nulls.begin;
            return;
        }
        if (key.fields[0].nulls_first) low = nulls.end;
        else high = nulls.begin;
    }
    const Cell target = cell_at(key.table, target_column, locate(key.table, order[position]));
    if (!target.valid) {
        bounds[position] = !precedes ? partition.end : is_end ? low : partition.begin;
        return;
    }
    const u64 leading = sorted_value(key.fields[0], target);
    while (low < high) {
        const u32 middle = low + (high - low) / 2;
        u64 found = sorted_keys[middle], wanted = leading;
        for (u32 field = 1; field < key.field_count && found == wanted; field++) {
            found = sorted_keys[field * rows + middle];
            wanted = sorted_value(key.fields[field], target);
        }
        if (found < wanted || (is_end && found == wanted)) low = middle + 1;
        else high = middle;
    }
    bounds[position] = low;
}
