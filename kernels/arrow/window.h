// Window functions, from where partitions and groups of peers start among the sorted rows.
#pragma once
#include "arrow/bitmap.h"
#include "arrow/fields.h"

enum Ranking : u32 { ROW_NUMBER, RANK, DENSE_RANK };

struct Groups {
    Marks partitions;
    Marks peers;

    METHOD u32 rank(Ranking ranking, u32 position) const {
        u32 start = partitions.positions[partitions.last_through(position)];
        if (ranking == ROW_NUMBER) return position - start + 1;
        u32 peer_group = peers.last_through(position);
        return (ranking == RANK ? peers.positions[peer_group] - start : peer_group - peers.last_through(start)) + 1;
    }
};

KERNEL(BLOCK)
mark_groups(RowOrder keys, u32 partition_fields, const u32* order, u64 rows, u32* partitions, u32* peers) {
    u64 position = thread_index();
    bool is_first = position == 0;
    u32 field = u32(keys.field_count);
    if (!is_first && position < rows) field = first_difference(keys, order[position - 1], order[position]).field;
    store_bit(partitions, position, is_first || field < partition_fields);
    store_bit(peers, position, is_first || field < keys.field_count);
}

KERNEL(BLOCK) mark_kept(Groups groups, Ranking ranking, u64 max_rank, u64 rows, u32* kept) {
    u64 position = thread_index();
    store_bit(kept, position, position < rows && groups.rank(ranking, u32(position)) <= max_rank);
}

// Here and below, `kept` lists the positions that come out, or is null if all do.
KERNEL(BLOCK) rank_rows(Groups groups, Ranking ranking, const u32* kept, u64 count, u32* ranks) {
    u64 index = thread_index();
    if (index < count) ranks[index] = groups.rank(ranking, kept ? kept[index] : u32(index));
}

// The row `offset` positions on in the same partition, or else `default_row`.
KERNEL(BLOCK)
shift_rows(Groups groups, const u32* order, u64 rows, i64 offset, u32 default_row, const u32* kept, u64 count,
           u32* shifted) {
    u64 index = thread_index();
    if (index >= count) return;
    u32 position = kept ? kept[index] : u32(index);
    u64 other = position + u64(offset);
    bool is_inside =
        other < rows && groups.partitions.last_through(u32(other)) == groups.partitions.last_through(position);
    shifted[index] = is_inside ? order[other] : default_row;
}
