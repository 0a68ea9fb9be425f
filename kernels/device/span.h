// Ranges of a buffer.
#pragma once
#include "platform.h"

struct alignas(8) Span {
    u32 begin;
    u32 count;
};

// Spans that lie inside the buffer and do not overlap.
struct Segments {
    const u32* begins;
    const u32* ends;
    u64 count;

    METHOD Span operator[](u64 index) const { return {begins[index], ends[index] - begins[index]}; }
};

// Calls `visit` with each index below `count`, spread over the grid's threads.
template <class Visit> DEVICE void for_each_in_grid(u64 count, Visit visit) {
    const u64 threads = u64(gridDim.x) * blockDim.x;
    for (u64 index = u64(blockIdx.x) * blockDim.x + threadIdx.x; index < count; index += threads) visit(index);
}
