// What hipRTC declares without an #include. Like hipRTC 7, this has no uint32_t and no constant warpSize.
// __global__, __launch_bounds__ and __shared__ are left to src/compiler/rewrite.rs.
#pragma once
#include "runtime.h"

#define __HIPCC_RTC__ 1
#define __HIP_DEVICE_COMPILE__ 1
#define __HIP_PLATFORM_AMD__ 1
#define __AMDGCN__ 1

#define __device__
#define __host__
#define __constant__
#define __forceinline__ inline
#define __noinline__ __attribute__((noinline))
#define __align__(bytes) __attribute__((aligned(bytes)))

static const dim3& threadIdx = emulator::context.thread;
static const dim3& blockIdx = emulator::context.block;
static const dim3& blockDim = emulator::context.block_size;
static const dim3& gridDim = emulator::context.grid_size;
static int warpSize = EMULATOR_LANES;

#define EMULATOR_VECTORS(name, T)                                     \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; };                \
    struct alignas(4 * sizeof(T)) name##4 { T x, y, z, w; };          \
    static inline name##2 make_##name##2(T x, T y) { return {x, y}; } \
    static inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
EMULATOR_VECTORS(uchar, unsigned char)
EMULATOR_VECTORS(ushort, unsigned short)
EMULATOR_VECTORS(int, int)
EMULATOR_VECTORS(uint, unsigned)
EMULATOR_VECTORS(longlong, long long)
EMULATOR_VECTORS(ulonglong, unsigned long long)
EMULATOR_VECTORS(float, float)
EMULATOR_VECTORS(double, double)

// Blocks and waves.

static inline int __syncthreads_count(int yes) { return int(emulator::vote(emulator::BARRIER, yes)); }
static inline int __syncthreads_or(int yes) { return __syncthreads_count(yes) != 0; }
static inline int __syncthreads_and(int yes) { return !__syncthreads_or(!yes); }
static inline void __syncthreads() { __syncthreads_count(0); }

static inline unsigned __lane_id() { return threadIdx.x % EMULATOR_LANES; }
static inline unsigned long long __ballot(int yes) { return emulator::vote(emulator::BALLOT, yes); }
static inline int __any(int yes) { return __ballot(yes) != 0; }
static inline int __all(int yes) { return !__any(!yes); }

template <class T> static inline T __shfl(T value, int lane, int width = EMULATOR_LANES) {
    return emulator::shuffle(value, (__lane_id() & -width) + (lane & (width - 1)));
}
template <class T> static inline T __shfl_up(T value, unsigned by, int width = EMULATOR_LANES) {
    return emulator::shuffle(value, __lane_id() - (__lane_id() % width >= by ? by : 0));
}
template <class T> static inline T __shfl_down(T value, unsigned by, int width = EMULATOR_LANES) {
    return emulator::shuffle(value, __lane_id() + (__lane_id() % width + by < unsigned(width) ? by : 0));
}
template <class T> static inline T __shfl_xor(T value, int mask, int width = EMULATOR_LANES) {
    unsigned other = __lane_id() ^ mask;
    return emulator::shuffle(value, other < (__lane_id() & -width) + width ? other : __lane_id());
}

static inline void __builtin_amdgcn_wave_barrier() { emulator::vote(emulator::WAVE_BARRIER, false); }
static inline void __builtin_amdgcn_s_sleep(int) { emulator::context.services->poll(); }

// Atomics and fences. Only one lane runs at a time, so plain accesses will do.

static inline void __threadfence() { asm("" ::: "memory"); }
static inline void __threadfence_block() { __threadfence(); }
static inline void __threadfence_system() { __threadfence(); }
static inline void __builtin_amdgcn_fence(int, const char*) { __threadfence(); }

#define __HIP_MEMORY_SCOPE_SINGLETHREAD 1
#define __HIP_MEMORY_SCOPE_WAVEFRONT 2
#define __HIP_MEMORY_SCOPE_WORKGROUP 3
#define __HIP_MEMORY_SCOPE_AGENT 4
#define __HIP_MEMORY_SCOPE_SYSTEM 5

template <class T> static inline T __hip_atomic_load(const T* address, int, int) {
    emulator::context.services->poll();
    return *address;
}
template <class T, class V> static inline void __hip_atomic_store(T* address, V value, int, int) { *address = value; }
template <class T> static inline T __builtin_nontemporal_load(const T* address) { return *address; }
template <class T, class V> static inline void __builtin_nontemporal_store(V value, T* address) { *address = value; }

// A literal zero makes an atomic a load, on which the lane may be waiting.
#define EMULATOR_ATOMIC(name, T, updated)                                                 \
    static inline T name(T* address, T value) {                                           \
        if (__builtin_constant_p(value) && value == 0) emulator::context.services->poll(); \
        T old = *address;                                                                 \
        *address = updated;                                                               \
        return old;                                                                       \
    }
#define EMULATOR_ATOMICS(T)                                           \
    EMULATOR_ATOMIC(atomicAdd, T, emulator::Word(old) + value)        \
    EMULATOR_ATOMIC(atomicSub, T, emulator::Word(old) - value)        \
    EMULATOR_ATOMIC(atomicAnd, T, old & value)                        \
    EMULATOR_ATOMIC(atomicOr, T, old | value)                         \
    EMULATOR_ATOMIC(atomicXor, T, old ^ value)                        \
    EMULATOR_ATOMIC(atomicMin, T, value < old ? value : old)          \
    EMULATOR_ATOMIC(atomicMax, T, value > old ? value : old)          \
    EMULATOR_ATOMIC(atomicExch, T, value)                             \
    static inline T atomicCAS(T* address, T expected, T value) {      \
        if (*address != expected) emulator::context.services->poll(); \
        T old = *address;                                             \
        if (old == expected) *address = value;                        \
        return old;                                                   \
    }
EMULATOR_ATOMICS(int)
EMULATOR_ATOMICS(unsigned)
EMULATOR_ATOMICS(long long)
EMULATOR_ATOMICS(unsigned long long)
EMULATOR_ATOMIC(atomicAdd, float, old + value)
EMULATOR_ATOMIC(atomicAdd, double, old + value)

// Bits and numbers.

static inline unsigned __popc(unsigned bits) { return __builtin_popcount(bits); }
static inline unsigned __popcll(unsigned long long bits) { return __builtin_popcountll(bits); }
static inline int __clz(int bits) { return bits ? __builtin_clz(bits) : 32; }
static inline int __clzll(long long bits) { return bits ? __builtin_clzll(bits) : 64; }
static inline unsigned __ffs(unsigned bits) { return __builtin_ffs(bits); }
static inline unsigned __ffsll(unsigned long long bits) { return __builtin_ffsll(bits); }

static inline unsigned long long __brevll(unsigned long long bits) {
    bits = (bits & 0x5555555555555555) << 1 | (bits >> 1 & 0x5555555555555555);
    bits = (bits & 0x3333333333333333) << 2 | (bits >> 2 & 0x3333333333333333);
    bits = (bits & 0x0F0F0F0F0F0F0F0F) << 4 | (bits >> 4 & 0x0F0F0F0F0F0F0F0F);
    return __builtin_bswap64(bits);
}
static inline unsigned __brev(unsigned bits) { return unsigned(__brevll(bits) >> 32); }

static inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors) {
    unsigned long long bytes = (unsigned long long)high << 32 | low;
    unsigned result = 0;
    for (int i = 0; i < 4; ++i) result |= unsigned(bytes >> (selectors >> 4 * i & 7) * 8 & 0xFF) << 8 * i;
    return result;
}
static inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned by) {
    return unsigned(((unsigned long long)high << 32 | low) << (by & 31) >> 32);
}
static inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned by) {
    return unsigned(((unsigned long long)high << 32 | low) >> (by & 31));
}

static inline unsigned __umulhi(unsigned a, unsigned b) { return unsigned((unsigned long long)a * b >> 32); }
static inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    return (unsigned long long)((unsigned __int128)a * b >> 64);
}

#define EMULATOR_MIN_MAX(T)                                 \
    static inline T min(T a, T b) { return b < a ? b : a; } \
    static inline T max(T a, T b) { return a < b ? b : a; }
EMULATOR_MIN_MAX(int)
EMULATOR_MIN_MAX(unsigned)
EMULATOR_MIN_MAX(long)
EMULATOR_MIN_MAX(unsigned long)
EMULATOR_MIN_MAX(long long)
EMULATOR_MIN_MAX(unsigned long long)
EMULATOR_MIN_MAX(float)
EMULATOR_MIN_MAX(double)

#define EMULATOR_BIT_CAST(name, From, To) \
    static inline To name(From value) { return __builtin_bit_cast(To, value); }
EMULATOR_BIT_CAST(__float_as_int, float, int)
EMULATOR_BIT_CAST(__float_as_uint, float, unsigned)
EMULATOR_BIT_CAST(__int_as_float, int, float)
EMULATOR_BIT_CAST(__uint_as_float, unsigned, float)
EMULATOR_BIT_CAST(__double_as_longlong, double, long long)
EMULATOR_BIT_CAST(__longlong_as_double, long long, double)

template <class T> static inline T __ldg(const T* address) { return *address; }

extern "C" {
void* memcpy(void* to, const void* from, size_t bytes);
void* memset(void* to, int byte, size_t bytes);
#define EMULATOR_MATH(name) \
    double name(double);    \
    float name##f(float);
EMULATOR_MATH(fabs)
EMULATOR_MATH(sqrt)
EMULATOR_MATH(floor)
EMULATOR_MATH(ceil)
EMULATOR_MATH(exp)
EMULATOR_MATH(log)
EMULATOR_MATH(sin)
EMULATOR_MATH(cos)
}
