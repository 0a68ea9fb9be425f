// Adapts the caller's source, which comes first and defines `Key`, `Arguments` and `less`.
#pragma once
#include "device/buffers.h"

static_assert(sizeof(Key) == KEY_BYTES, "Key differs in size from the Rust key type");
static_assert(sizeof(Arguments) == ARGUMENT_BYTES, "Arguments differs in size from the Rust value");

struct KeyOrder {
    Arguments arguments;

    METHOD bool operator()(const Key& a, const Key& b) const {
        return IS_DESCENDING ? less(b, a, arguments) : less(a, b, arguments);
    }
};
