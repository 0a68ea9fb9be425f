// The merge sort's comparator for row numbers.
#pragma once
#include "arrow/fields.h"

using Key = u32;
using Arguments = RowOrder;

DEVICE bool less(const Key& a, const Key& b, const Arguments& order) {
    return first_difference(order, a, b).is_less;
}
