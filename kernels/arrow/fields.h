// Reads the fields of sort keys as unsigned numbers that have the keys' order, and compares rows.
#pragma once
#include "arrow/table.h"

// `Field` and `FieldKind` in src/keys/field.rs describe these.
enum FieldKind : u32 { UNSIGNED, SIGNED, FLOATING, BOOLEAN, PRESENCE, TEXT, LENGTH, SHARED_PREFIX, NUMERIC };

struct Field {
    u32 column;
    FieldKind kind;
    u32 stride;
    u32 offset;
    u32 size;
    u16 descending;
    u16 nulls_first;
};

DEVICE u64 reverse_bytes(u64 word) {
    word = (word & 0x00ff00ff00ff00ff) << 8 | (word >> 8 & 0x00ff00ff00ff00ff);
    word = (word & 0x0000ffff0000ffff) << 16 | (word >> 16 & 0x0000ffff0000ffff);
    return word << 32 | word >> 32;
}

// How many leading bytes two texts share, given that they share the first `known`.
DEVICE u32 shared_prefix(Text a, Text b, u32 known) {
    u32 shorter = a.length < b.length ? a.length : b.length;
    if (a.bytes == b.bytes) return shorter;
    for (u64 offset = known; offset < shorter; offset += 8) {
        u64 difference = a.eight_bytes(u32(offset)) ^ b.eight_bytes(u32(offset));
        if (difference == 0) continue;
        offset += count_bits((difference - 1) & ~difference) / 8;
        return offset < shorter ? u32(offset) : shorter;
    }
    return shorter;
}

// The bits of a float of `size` bytes, with one zero, and one NaN that follows infinity.
DEVICE u64 canonical_float(u64 bits, u64 sign, u32 size) {
    u64 infinity = size == 8 ? 0x7ff0000000000000 : size == 4 ? 0x7f800000 : 0x7c00;
    u64 magnitude = bits & (sign - 1);
    return magnitude > infinity ? infinity + 1 : magnitude ? bits : 0;
}

DEVICE u64 read_number(const Field& field, const Cell& cell) {
    u64 sign = u64(1) << (8 * field.size - 1);
    // The upper half of a narrowed 128-bit value is only its sign.
    u64 bits = cell.narrow_width ? u64(cell.widened() >> (field.offset ? 63 : 0)) & (sign | (sign - 1))
                                 : load_unsigned(cell.fixed(field.stride) + field.offset, field.size);
    if (field.kind == UNSIGNED) return bits;
    if (field.kind == NUMERIC) bits = canonical_float(bits, sign, field.size);
    // IEEE total order: the larger a negative float's magnitude, the earlier it comes.
    return field.kind != SIGNED && (bits & sign) ? bits ^ (sign | (sign - 1)) : bits ^ sign;
}

// The field of a valid cell, in ascending order.
DEVICE u64 read_field(const Field& field, const Cell& cell) {
    switch (field.kind) {
    case BOOLEAN: return cell.bit();
    case PRESENCE: return 0;
    case LENGTH: return cell.text(field.stride).length;
    case TEXT: return reverse_bytes(cell.text(field.stride).eight_bytes(field.offset)) >> (64 - 8 * field.size);
    default: return read_number(field, cell);
    }
}

// Whole keys to compare. Here a TEXT field stands for all bytes from its offset on.
struct RowOrder {
    Table table;
    const Field* fields;
    u64 field_count;
};

struct Difference {
    u32 field;  // `field_count` if the rows tie
    bool is_less;
};

DEVICE Difference first_difference(const RowOrder& order, u32 row_a, u32 row_b) {
    Place place_a = locate(order.table, row_a), place_b = locate(order.table, row_b);
    for (u32 index = 0; index < order.field_count; index++) {
        const Field& field = order.fields[index];
        Cell a = cell_at(order.table, field.column, place_a), b = cell_at(order.table, field.column, place_b);
        if (a.valid != b.valid) return {index, a.valid != bool(field.nulls_first)};
        if (!a.valid) continue;
        u64 value_a, value_b;
        if (field.kind == TEXT) {
            Text text_a = a.text(field.stride), text_b = b.text(field.stride);
            u32 shared = shared_prefix(text_a, text_b, field.offset);
            value_a = shared < text_a.length ? text_a.bytes[shared] + 1 : 0;
            value_b = shared < text_b.length ? text_b.bytes[shared] + 1 : 0;
        } else {
            value_a = read_field(field, a);
            value_b = read_field(field, b);
        }
        if (value_a != value_b) return {index, (value_a < value_b) != bool(field.descending)};
    }
    return {u32(order.field_count), false};
}
