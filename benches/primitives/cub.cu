// CUB's sorts behind a C interface, as the peer of `cargo bench --bench primitives -- cub`.
#include <cstdint>
#include <cub/device/device_merge_sort.cuh>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_segmented_sort.cuh>
#include <cuda/std/tuple>

using u32 = uint32_t;
using u64 = uint64_t;

// As in peer.rs. Without values, `values` is null.
struct Call {
    void* keys[2];
    u32* values[2];
    const u32* begins;
    const u32* ends;
    u32 count;
    u32 segments;
    u32 segment_bits;
    // Set by the call: which of each two buffers has the result, and the GPU's time.
    u32 selector;
    float milliseconds;
};

// Times `sort(scratch, bytes)`, with its scratch memory already allocated.
template <class Sort> static int timed(Call* call, Sort sort) {
    static void* scratch = nullptr;
    static size_t capacity = 0;
    size_t bytes = 0;
    sort(nullptr, bytes);
    if (bytes > capacity) {
        cudaFree(scratch);
        if (cudaError_t error = cudaMalloc(&scratch, capacity = bytes)) return error;
    }
    cudaEvent_t start, stop;
    cudaEventCreate(&start);
    cudaEventCreate(&stop);
    cudaEventRecord(start);
    const cudaError_t error = sort(scratch, bytes);
    cudaEventRecord(stop);
    cudaEventSynchronize(stop);
    cudaEventElapsedTime(&call->milliseconds, start, stop);
    cudaEventDestroy(start);
    cudaEventDestroy(stop);
    return error ? error : cudaGetLastError();
}

// Times `sort(scratch, bytes, keys, values)` on double buffers.
template <class Key, class Sort> static int timed_double(Call* call, Sort sort) {
    cub::DoubleBuffer<Key> keys(static_cast<Key*>(call->keys[0]), static_cast<Key*>(call->keys[1]));
    cub::DoubleBuffer<u32> values(call->values[0], call->values[1]);
    const int error = timed(call, [&](void* scratch, size_t& bytes) { return sort(scratch, bytes, keys, values); });
    call->selector = keys.selector;
    return error;
}

template <class Key> static int radix(Call* call) {
    return timed_double<Key>(call, [&](void* scratch, size_t& bytes, auto& keys, auto& values) {
        return call->values[0] ? cub::DeviceRadixSort::SortPairs(scratch, bytes, keys, values, call->count)
                               : cub::DeviceRadixSort::SortKeys(scratch, bytes, keys, call->count);
    });
}

struct Less {
    template <class Key> __device__ bool operator()(Key a, Key b) const { return a < b; }
};

template <class Key> static int merge(Call* call) {
    Key* const keys = static_cast<Key*>(call->keys[0]);
    call->selector = 0;
    return timed(call, [&](void* scratch, size_t& bytes) {
        return call->values[0]
                   ? cub::DeviceMergeSort::StableSortPairs(scratch, bytes, keys, call->values[0], call->count, Less{})
                   : cub::DeviceMergeSort::StableSortKeys(scratch, bytes, keys, call->count, Less{});
    });
}

// A key, its segment and its value, which fills what would be padding.
struct Tagged {
    u64 key;
    u32 segment;
    u32 value;
};

struct SegmentThenKey {
    __host__ __device__ cuda::std::tuple<u32&, u64&> operator()(Tagged& item) const { return {item.segment, item.key}; }
};

extern "C" {
int radix_u32(Call* call) { return radix<u32>(call); }
int radix_u64(Call* call) { return radix<u64>(call); }
int radix_f32(Call* call) { return radix<float>(call); }
int radix_f64(Call* call) { return radix<double>(call); }
int merge_u32(Call* call) { return merge<u32>(call); }
int merge_u64(Call* call) { return merge<u64>(call); }

int segmented_u64(Call* call) {
    return timed_double<u64>(call, [&](void* scratch, size_t& bytes, auto& keys, auto& values) {
        return cub::DeviceSegmentedSort::StableSortPairs(scratch, bytes, keys, values, call->count, call->segments,
                                                         call->begins, call->ends);
    });
}

// The keys are `Tagged` items.
int radix_tagged(Call* call) {
    return timed_double<Tagged>(call, [&](void* scratch, size_t& bytes, auto& keys, auto&) {
        return cub::DeviceRadixSort::SortKeys(scratch, bytes, keys, call->count, SegmentThenKey{}, 0,
                                              64 + call->segment_bits);
    });
}
}
