// All that differs between AMD and NVIDIA. The host defines WAVE, the lanes in a warp (32 or 64).
#pragma once

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;

#define DEVICE static __device__ __forceinline__
#define METHOD __device__ __forceinline__
#define KERNEL(threads) extern "C" __global__ void __launch_bounds__(threads)

// One bit for each lane of a warp.
#if WAVE == 64
using LaneMask = u64;
#else
using LaneMask = u32;
#endif

DEVICE u32 lane_id() { return threadIdx.x % WAVE; }
DEVICE u32 warp_id() { return threadIdx.x / WAVE; }
DEVICE LaneMask lanes_below() { return (LaneMask(1) << lane_id()) - 1; }
DEVICE u32 count_bits(u32 bits) { return __popc(bits); }
DEVICE u32 count_bits(u64 bits) { return __popcll(bits); }

// Every lane of the warp must reach these calls together.
#ifdef __HIPCC_RTC__
DEVICE LaneMask ballot(bool vote) { return LaneMask(__ballot(vote)); }
DEVICE u32 shuffle_word(u32 word, u32 from_lane) { return __shfl(word, int(from_lane), WAVE); }
DEVICE void warp_sync() {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
    __builtin_amdgcn_wave_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}
#else
DEVICE LaneMask ballot(bool vote) { return __ballot_sync(~0u, vote); }
DEVICE u32 shuffle_word(u32 word, u32 from_lane) { return __shfl_sync(~0u, word, int(from_lane)); }
DEVICE void warp_sync() { __syncwarp(); }
#endif

// The shared memory that the launch asked for.
template <class Storage> DEVICE Storage& dynamic_shared() {
    extern __shared__ __attribute__((aligned(16))) u8 dynamic_shared_bytes[];
    return *reinterpret_cast<Storage*>(dynamic_shared_bytes);
}
