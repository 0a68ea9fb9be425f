// What a compiled module shares with the emulator. src/execute/abi.rs declares the same layouts.
#pragma once

using size_t = decltype(sizeof 0);

struct dim3 {
    unsigned x, y, z;
};

namespace emulator {

using Word = unsigned long long;

enum Meeting : unsigned { BARRIER = 1, BALLOT = 2, SHUFFLE = 4, WAVE_BARRIER = 8 };

struct Services {
    void (*meet)(Meeting meeting, Word word);
    void (*poll)();
    void (*declare_shared)(const void* start, size_t bytes);
    bool (*may_access)(size_t start, size_t bytes);
    void (*refuse_access)(size_t address);
};

struct Context {
    dim3 thread, block, block_size, grid_size;
    Word votes;
    const Word* words;
    void* dynamic_shared;
    const Services* services;
};

struct Descriptor {
    void (*pack)(void* const* parameters, void* record);
    void (*run)(const void* record);
    size_t record_bytes;
    unsigned max_threads;
    bool uses_volatile;
};

static Context context asm("emulator_local_context");
extern "C" __attribute__((visibility("default"), alias("emulator_local_context"))) Context emulator_context;

static inline Word vote(Meeting meeting, bool yes) {
    context.services->meet(meeting, yes);
    return context.votes;
}

template <class T> static inline T shuffle(T value, unsigned from_lane) {
    static_assert(sizeof(T) <= sizeof(Word), "a shuffle moves at most 64 bits");
    Word word = 0;
    __builtin_memcpy(&word, &value, sizeof value);
    context.services->meet(SHUFFLE, word);
    __builtin_memcpy(&value, &context.words[from_lane % EMULATOR_LANES], sizeof value);
    return value;
}

static void (*lane_actions[64])();
static unsigned lane_action_count;

// Follows each shared variable. Outside a function it is built while the module loads, when no block
// runs, and so leaves its action for the start of each lane.
struct Shared {
    explicit Shared(void (*action)()) {
        if (context.services) action();
        else lane_actions[lane_action_count++] = action;
    }
};

template <class T> static inline void declare_static(T& variable) {
    context.services->declare_shared((const void*)&variable, sizeof variable);
}

template <class T> static inline void bind_dynamic(T*& pointer) { pointer = static_cast<T*>(context.dynamic_shared); }

// The arguments of a launch.
template <class... Arguments> struct Record {
    void pack(void* const*) {}
    template <auto kernel, class... Earlier> void call(const Earlier&... earlier) const { kernel(earlier...); }
};

template <class First, class... Rest> struct Record<First, Rest...> {
    First first;
    [[no_unique_address]] Record<Rest...> rest;

    void pack(void* const* parameters) {
        __builtin_memcpy((void*)&first, *parameters, sizeof first);
        rest.pack(parameters + 1);
    }
    template <auto kernel, class... Earlier> void call(const Earlier&... earlier) const {
        rest.template call<kernel>(earlier..., first);
    }
};

template <class... Arguments> Record<Arguments...> record_for(void (*kernel)(Arguments...));

template <auto kernel> constexpr Descriptor describe(bool uses_volatile, unsigned max_threads, unsigned = 0) {
    using Arguments = decltype(record_for(kernel));
    auto pack = [](void* const* parameters, void* record) { static_cast<Arguments*>(record)->pack(parameters); };
    auto run = [](const void* record) {
        for (unsigned i = 0; i < lane_action_count; ++i) lane_actions[i]();
        static_cast<const Arguments*>(record)->template call<kernel>();
    };
    return {pack, run, sizeof(Arguments), max_threads, uses_volatile};
}

}  // namespace emulator
