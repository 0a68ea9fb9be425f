// Device-wide exclusive sum, in place: sum each block's share, then scan each share.
#pragma once
#include "block/scan.h"

using Number = NUMBER;

constexpr u32 TILE = BLOCK_THREADS * SCAN_ITEMS;

// Each block takes `share` numbers, a multiple of TILE.
KERNEL(BLOCK_THREADS) sum_shares(const Number* numbers, u64 count, u64 share, Number* sums) {
    __shared__ BlockScan<Number, BLOCK_THREADS> scan;
    const u64 end = lesser(count, (blockIdx.x + 1) * share);
    Number sum = 0;
#pragma unroll 8
    for (u64 i = blockIdx.x * share + threadIdx.x; i < end; i += BLOCK_THREADS) sum += numbers[i];
    sum = scan.reduce(sum, Sum{});
    if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}

// `sums` has the sums of the blocks before this one. The last block writes `total`.
KERNEL(BLOCK_THREADS) scan_shares(Number* numbers, u64 count, u64 share, const Number* sums, Number* total) {
    static_assert(SCAN_ITEMS % 2 == 1, "an odd stride has no bank conflicts");
    __shared__ BlockScan<Number, BLOCK_THREADS> scan;
    __shared__ Number tile[TILE];
    Number before = 0;
    for (u32 block = threadIdx.x; block < blockIdx.x; block += BLOCK_THREADS) before += sums[block];
    before = scan.reduce(before, Sum{});

    const u64 end = lesser(count, (blockIdx.x + 1) * share);
    for (u64 begin = blockIdx.x * share; begin < end; begin += TILE) {
        // No load is under a branch or beside its use, where AMD's compiler would wait for each in turn.
        const Number* const source = numbers + begin;
        const u32 last = u32(lesser(end - begin, u64(TILE))) - 1;
        Number loaded[SCAN_ITEMS];
#pragma unroll
        for (u32 i = 0; i < SCAN_ITEMS; ++i) loaded[i] = source[lesser(i * BLOCK_THREADS + threadIdx.x, last)];
#pragma unroll
        for (u32 i = 0; i < SCAN_ITEMS; ++i) {
            const u32 place = i * BLOCK_THREADS + threadIdx.x;
            tile[place] = loaded[i] * (place <= last);
        }
        __syncthreads();
        Number* const own = tile + threadIdx.x * SCAN_ITEMS;
        Number sum = 0, tile_sum;
#pragma unroll
        for (u32 i = 0; i < SCAN_ITEMS; ++i) sum += own[i];
        sum = before + scan.exclusive_sum(sum, tile_sum);
#pragma unroll
        for (u32 i = 0; i < SCAN_ITEMS; ++i) {
            const Number number = own[i];
            own[i] = sum;
            sum += number;
        }
        __syncthreads();
#pragma unroll
        for (u32 i = 0; i < SCAN_ITEMS; ++i) {
            const u32 place = i * BLOCK_THREADS + threadIdx.x;
            if (begin + place < end) numbers[begin + place] = tile[place];
        }
        before += tile_sum;
    }
    if (blockIdx.x == gridDim.x - 1 && threadIdx.x == 0) *total = before;
}
