// Makes the benchmarks' inputs on the device, and compares their outputs.
#include "device/span.h"

// As in input.rs.
enum Spread : u32 { UNIFORM, SORTED, REVERSED, ALL_EQUAL, SIXTEEN_VALUES, ZIPF, NORMAL };

DEVICE u64 mix(u64 bits) {
    bits = (bits + 1) * 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

DEVICE double between_0_and_1(u64 bits) { return (double(bits >> 11) + 0.5) / double(1ull << 53); }

DEVICE u64 normal_float(u64 random, u32 bytes) {
    const double wide = sqrt(-2 * log(between_0_and_1(random))) * cos(6.283185307179586 * between_0_and_1(mix(random)));
    const float narrow = float(wide);
    u64 bits = 0;
    if (bytes == 8) copy_bytes<8>(&bits, &wide);
    else copy_bytes<4>(&bits, &narrow);
    return bits;
}

DEVICE u64 key_at(u64 place, u64 count, Spread spread, u32 bytes) {
    const u64 random = mix(place), step = (~0ull >> (64 - 8 * bytes)) / count;
    switch (spread) {
    case UNIFORM: return random;
    case SORTED: return place * step;
    case REVERSED: return (count - place) * step;
    case ALL_EQUAL: return mix(0);
    case SIXTEEN_VALUES: return mix(random % 16);
    // The rank k, of 1 to `count`, has a chance of about 1 / k.
    case ZIPF: return u64(exp(between_0_and_1(random) * log(double(count))));
    default: return normal_float(random, bytes);
    }
}

KERNEL(256) fill(void* items, u64 count, Spread spread, u32 bytes) {
    for_each_in_grid(count, [&](u64 place) {
        const u64 key = key_at(place, count, spread, bytes);
        if (bytes == 8) static_cast<u64*>(items)[place] = key;
        else static_cast<u32*>(items)[place] = u32(key);
    });
}

// Packs each key with its value and its segment, as `Tagged` in cub.cu. The segments leave no gaps.
KERNEL(256) tag(const u64* keys, const u32* values, u64 count, const u32* ends, u64 segments, u64* tagged) {
    for_each_in_grid(count, [&](u64 place) {
        u64 low = 0, high = segments;
        while (low < high) {
            const u64 middle = (low + high) / 2;
            if (ends[middle] <= place) low = middle + 1;
            else high = middle;
        }
        tagged[2 * place] = keys[place];
        tagged[2 * place + 1] = u64(values[place]) << 32 | low;
    });
}

KERNEL(256) find_difference(const u32* a, const u32* b, u64 words, u32* differs) {
    for_each_in_grid(words, [&](u64 word) {
        if (a[word] != b[word]) *differs = 1;
    });
}
