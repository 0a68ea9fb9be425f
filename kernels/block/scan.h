// Scans and reductions across a block of whole warps.
#pragma once
#include "warp/scan.h"

// Lives in shared memory. Every thread of the block must reach a call together. A call ends with a
// barrier, so the next one may follow at once.
template <class T, u32 THREADS> struct BlockScan {
    static_assert(THREADS % WAVE == 0, "a block scan needs whole warps");
    static constexpr u32 WARPS = THREADS / WAVE;

    T of_warp[WARPS];

    // The sum of the values of the threads before this one. `total` gets the sum of all.
    METHOD T exclusive_sum(T value, T& total) {
        const T inclusive = warp_inclusive_scan(value);
        if (lane_id() == WAVE - 1) of_warp[warp_id()] = inclusive;
        __syncthreads();
        T before = inclusive - value;
        if constexpr (WARPS > 8) {
            const T sum = lane_id() < WARPS ? of_warp[lane_id()] : 0;
            before += warp_reduce(lane_id() < warp_id() ? sum : 0, Sum{});
            total = warp_reduce(sum, Sum{});
        } else {
            total = 0;
#pragma unroll
            for (u32 warp = 0; warp < WARPS; ++warp) {
                if (warp == warp_id()) before += total;
                total += of_warp[warp];
            }
        }
        __syncthreads();
        return before;
    }

    METHOD T exclusive_sum(T value) {
        T total;
        return exclusive_sum(value, total);
    }

    // Gives every thread the combination of all threads' values. `op` must commute.
    template <class Op> METHOD T reduce(T value, Op op) {
        value = warp_reduce(value, op);
        if (lane_id() == 0) of_warp[warp_id()] = value;
        __syncthreads();
        value = of_warp[0];
#pragma unroll
        for (u32 warp = 1; warp < WARPS; ++warp) value = op(value, of_warp[warp]);
        __syncthreads();
        return value;
    }
};
