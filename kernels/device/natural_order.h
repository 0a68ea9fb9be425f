// The comparator of a number type. The host defines NUMBER, for a float as the signed integer of its width.
#pragma once
#include "platform.h"

using Key = NUMBER;
struct Arguments {};

// A negative float orders like an integer once its magnitude is inverted.
DEVICE Key as_integer(Key key) { return IS_FLOAT ? key ^ Key(key >> (8 * sizeof(Key) - 1) & ~0ull >> (65 - 8 * sizeof(Key))) : key; }

DEVICE bool less(const Key& a, const Key& b, const Arguments&) { return as_integer(a) < as_integer(b); }
