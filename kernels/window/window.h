// The program for window functions and ordered aggregates, over rows whose sorted order is known.
#pragma once
#include "window/frames.h"
#include "window/functions.h"

// Stores each index at its place. Without `places` that counts from 0, and with them it inverts them.
KERNEL(BLOCK) store_indices(const u32* places, u64 count, u32* indices) {
    const u64 index = thread_index();
    if (index < count) indices[places ? places[index] : index] = u32(index);
}

KERNEL(BLOCK) take_numbers(const u32* numbers, const u32* indices, u64 count, u32* taken) {
    const u64 index = thread_index();
    if (index < count) taken[index] = numbers[indices[index]];
}
