// The comparator of a number type. The host defines NUMBER, for a float as the signed integer of its width.
#pragma once
#include "platform.h"

using Key = NUMBER;
struct Arguments {};

// A negative float orders like an integer once its magnitude is inverted.
DEVICE Key as_integer(Key key) {
    constexpr Key MAGNITUDE = Key(~0ull >> (65 - 8 * sizeof(Key)));
    return IS_FLOAT && key < Key(0) ? Key(key ^ MAGNITUDE) : key;
}

DEVICE bool less(const Key& a, const Key& b, const Arguments&) { return as_integer(a) < as_integer(b); }
