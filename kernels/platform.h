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

// A kernel whose registers are limited so that `blocks` blocks share a multiprocessor. HIP gives the
// second bound another meaning, and its compiler derives the limit from the shared memory in use.
#ifdef __HIPCC_RTC__
#define RESIDENT_KERNEL(threads, blocks) KERNEL(threads)
#else
#define RESIDENT_KERNEL(threads, blocks) extern "C" __global__ void __launch_bounds__(threads, blocks)
#endif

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
// Both need at least one bit set.
DEVICE u32 highest_bit(u64 bits) { return 63 - __clzll(i64(bits)); }
DEVICE u32 lowest_bit(u64 bits) { return highest_bit(bits & (0 - bits)); }

template <class T> DEVICE T lesser(T a, T b) { return b < a ? b : a; }
template <class T> DEVICE T greater(T a, T b) { return a < b ? b : a; }
DEVICE u32 divide_up(u32 count, u32 size) { return count / size + (count % size != 0); }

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

// NVIDIA GPUs from Ampere on reduce a warp's words in one instruction.
#if __CUDA_ARCH__ >= 800
#define HAS_WARP_REDUCE
DEVICE u32 warp_add_words(u32 word) { return __reduce_add_sync(~0u, word); }
DEVICE u32 warp_or_words(u32 word) { return __reduce_or_sync(~0u, word); }
#endif

// The lanes that agree with this one on whether `word` has the bit `mask`.
DEVICE LaneMask lanes_agreeing(u32 word, u32 mask) {
#ifdef __CUDA_ARCH__
    // In C++ the compiler tests the bit twice and selects, which makes ranking half again as long.
    u32 lanes;
    asm volatile("{ .reg .pred set; and.b32 %0, %1, %2; setp.ne.u32 set, %0, 0;"
                 "  vote.sync.ballot.b32 %0, set, -1; @!set not.b32 %0, %0; }"
                 : "=r"(lanes) : "r"(word), "r"(mask));
    return lanes;
#else
    const bool set = word & mask;
    const LaneMask lanes = ballot(set);
    return set ? lanes : ~lanes;
#endif
}

// `threadIdx.x`, read anew. Compilers otherwise compute every item's addresses ahead of a loop over
// tiles, and run out of registers to hold them.
DEVICE u32 fresh_thread_id() {
    u32 id = threadIdx.x;
#if defined(__CUDA_ARCH__)
    asm volatile("" : "+r"(id));
#elif defined(__AMDGCN__)
    asm volatile("" : "+v"(id));
#endif
    // The known range lets the compiler fold each item's constant offset into its address.
    return id % 1024;
}

// Starts to bring the line at `address` into the GPU's cache, where there is an instruction for it.
DEVICE void prefetch_line(const void* address) {
#ifdef __CUDA_ARCH__
    asm volatile("prefetch.global.L2 [%0];" : : "l"(address));
#endif
}

// The shared memory that the launch asked for.
template <class Storage> DEVICE Storage& dynamic_shared() {
    extern __shared__ __attribute__((aligned(16))) u8 dynamic_shared_bytes[];
    return *reinterpret_cast<Storage*>(dynamic_shared_bytes);
}

template <u32 BYTES> DEVICE void copy_bytes(void* to, const void* from) {
#ifdef __CUDACC_RTC__
    memcpy(to, from, BYTES);
#else
    __builtin_memcpy(to, from, BYTES);
#endif
}
