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

// Runs `Work<Node>` with the type of the reduction's values. NVRTC would take a generic lambda for host code.
template <template <class> class Work, class... Arguments> DEVICE void run_for(Reduction reduction, Arguments... arguments) {
    switch (reduction) {
    case MAX_32: return Work<Greatest>::run(arguments...);
    case ADD_64: return Work<IntegerSum<1>>::run(arguments...);
    case ADD_128: return Work<IntegerSum<2>>::run(arguments...);
    case ADD_256: return Work<IntegerSum<4>>::run(arguments...);
    case ADD_INTERVALS: return Work<IntervalSum>::run(arguments...);
    case ADD_FLOATS: return Work<FloatSum>::run(arguments...);
    }
}

template <class Node> struct BuildLevel {
    static METHOD void run(const void* below, void* level, u64 count) {
        const Node* pairs = static_cast<const Node*>(below);
        for_each_in_grid(count, [&](u64 node) { static_cast<Node*>(level)[node] = pairs[2 * node].with(pairs[2 * node + 1]); });
    }
};

template <class Node> struct ReduceRanges {
    static METHOD void run(const void* values, u32 value_count, const void* nodes, const Segments ranges, void* results) {
        for_each_in_grid(ranges.count, [&](u64 range) {
            const Node *level = static_cast<const Node*>(values), *next_level = static_cast<const Node*>(nodes);
            Node result{};
            u32 count = value_count;
            for (u32 begin = ranges.begins[range], end = ranges.ends[range]; begin < end; begin /= 2, end /= 2) {
                if (begin % 2) result = result.with(level[begin++]);
                if (end % 2) result = result.with(level[--end]);
                count /= 2;
                level = next_level;
                next_level += count;
            }
            static_cast<Node*>(results)[range] = result;
        });
    }
};

// Makes `count` nodes from twice as many.
KERNEL(BLOCK_THREADS) build_level(Reduction reduction, const void* below, void* level, u64 count) {
    run_for<BuildLevel>(reduction, below, level, count);
}

// `nodes` has the levels above `values`, end to end. A range that ends before it begins is empty.
KERNEL(BLOCK_THREADS)
reduce_ranges(Reduction reduction, const void* values, u64 value_count, const void* nodes, const Segments ranges,
              void* results) {
    run_for<ReduceRanges>(reduction, values, u32(value_count), nodes, ranges, results);
}
