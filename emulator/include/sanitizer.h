// The callbacks of g++'s -fsanitize=kernel-address, which precede each load and store. ASan's own
// run-time library would have to be preloaded into the command, and knows nothing of device memory.
#pragma once
#include "runtime.h"

#define EMULATOR_HOOK extern "C" __attribute__((no_sanitize("address", "kernel-address", "undefined"), used)) void

extern "C" __attribute__((visibility("hidden"))) const char __ehdr_start[], __bss_start[];

namespace emulator {

// g++ leaves a gap after each of these, so an overrun does not land in the next.
struct Global {
    size_t start, bytes, unused[6];
};

static const Global* globals;
static size_t global_count;

EMULATOR_HOOK __asan_register_globals(void* list, size_t count) {
    globals = static_cast<const Global*>(list);
    global_count = count;
}

EMULATOR_HOOK emulator_check_access(const void* pointer, size_t bytes) {
    size_t start = size_t(pointer);
    bool is_initialized_data = start >= size_t(__ehdr_start) && start < size_t(__bss_start);
    bool is_ours = start - size_t(&context) < sizeof context || start - size_t(context.services) < sizeof(Services) ||
                   start - size_t(context.words) < EMULATOR_LANES * sizeof(Word);
    if (!context.services || is_initialized_data || is_ours || context.services->may_access(start, bytes)) return;
    for (const Global* global = globals; global != globals + global_count; ++global)
        if (start >= global->start && start + bytes <= global->start + global->bytes) return;
    context.services->refuse_access(start);
}

#define EMULATOR_ACCESS(name, bytes, ...)                                                                   \
    EMULATOR_HOOK __asan_load##name##_noabort(void* at, ##__VA_ARGS__) { emulator_check_access(at, bytes); } \
    EMULATOR_HOOK __asan_store##name##_noabort(void* at, ##__VA_ARGS__) { emulator_check_access(at, bytes); }
EMULATOR_ACCESS(1, 1)
EMULATOR_ACCESS(2, 2)
EMULATOR_ACCESS(4, 4)
EMULATOR_ACCESS(8, 8)
EMULATOR_ACCESS(16, 16)
EMULATOR_ACCESS(N, bytes, size_t bytes)

EMULATOR_HOOK __asan_unregister_globals(void*, size_t) {}
EMULATOR_HOOK __asan_before_dynamic_init(const void*) {}
EMULATOR_HOOK __asan_after_dynamic_init() {}
EMULATOR_HOOK __asan_handle_no_return() {}

}  // namespace emulator
