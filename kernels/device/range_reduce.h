// Reduces many ranges of one buffer, each from a binary tree of partial results.
//
// Level 0 is the buffer, and node i of a level combines nodes 2i and 2i + 1 of the one below. A range
// takes at most two nodes from each level, and only nodes that lie inside it. So its result depends on
// no value outside it, which a difference of prefix sums cannot promise for floats.
#pragma once
#include "device/span.h"

// `Reduction` in src/primitives/range_reduce.rs describes these. The identity of each is all zeros.
enum Reduction : u32 { MAX_32, ADD_64, ADD_128, ADD_256, ADD_INTERVALS, ADD_FLOATS };

struct Greatest {
    u32 value;
    METHOD Greatest with(Greatest other) const { return {greater(value, other.value)}; }
};

template <u32 WORDS> struct alignas(WORDS > 1 ? 16 : 8) IntegerSum {
    u64 words[WORDS];
    METHOD IntegerSum with(IntegerSum other) const {
        u64 carry = 0;
#pragma unroll
        for (u32 i = 0; i < WORDS; ++i) {
            const u64 partial = words[i] + other.words[i];
            other.words[i] = partial + carry;
            carry = partial < words[i] || other.words[i] < partial;
        }
        return other;
    }
};

struct alignas(16) IntervalSum {
    u32 first, second;
    u64 third;
    METHOD IntervalSum with(IntervalSum other) const {
        return {first + other.first, second + other.second, third + other.third};
    }
};

// A sum, and what rounding it lost. With twice the digits, the order of the terms all but never shows.
struct alignas(16) FloatSum {
    double sum, error;

    // Knuth's error-free addition. A sum that is not finite has no error.
    static METHOD FloatSum of(double a, double b) {
        const double sum = a + b, from_b = sum - a;
        const double error = (a - (sum - from_b)) + (b - from_b);
        return {sum, error - error == 0 ? error : 0};
    }
    METHOD FloatSum with(FloatSum other) const {
        const FloatSum leading = of(sum, other.sum);
        return of(leading.sum, leading.error + (error + other.error));
    }
};

// Calls `visit` with the identity of the reduction, whose type is that of its values.
template <class Visit> DEVICE void with_identity(Reduction reduction, Visit visit) {
    switch (reduction) {
    case MAX_32: return visit(Greatest{});
    case ADD_64: return visit(IntegerSum<1>{});
    case ADD_128: return visit(IntegerSum<2>{});
    case ADD_256: return visit(IntegerSum<4>{});
    case ADD_INTERVALS: return visit(IntervalSum{});
    case ADD_FLOATS: return visit(FloatSum{});
    }
}

// Makes `count` nodes from twice as many.
KERNEL(BLOCK_THREADS) build_level(Reduction reduction, const void* below, void* level, u64 count) {
    with_identity(reduction, [&](auto identity) {
        using Node = decltype(identity);
        const Node* pairs = static_cast<const Node*>(below);
        for_each_in_grid(count, [&](u64 node) { static_cast<Node*>(level)[node] = pairs[2 * node].with(pairs[2 * node + 1]); });
    });
}

// `nodes` has the levels above `values`, end to end. A range that ends before it begins is empty.
KERNEL(BLOCK_THREADS)
reduce_ranges(Reduction reduction, const void* values, u64 value_count, const void* nodes, const Segments ranges,
              void* results) {
    with_identity(reduction, [&](auto identity) {
        using Node = decltype(identity);
        for_each_in_grid(ranges.count, [&](u64 range) {
            const Node *level = static_cast<const Node*>(values), *next_level = static_cast<const Node*>(nodes);
            Node result = identity;
            u32 count = u32(value_count);
            for (u32 begin = ranges.begins[range], end = ranges.ends[range]; begin < end; begin /= 2, end /= 2) {
                if (begin % 2) result = result.with(level[begin++]);
                if (end % 2) result = result.with(level[--end]);
                count /= 2;
                level = next_level;
                next_level += count;
            }
            static_cast<Node*>(results)[range] = result;
        });
    });
}
