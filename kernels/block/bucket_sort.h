// Stable sort of one bucket of integer keys in shared memory.
//
// Keys that are spread out need one pass, whatever their width: count them into as many bins as there
// are keys, by their top varying bits, and rank each among the few that share its bin. Keys that crowd
// into a bin get radix passes over the bits that vary.
#pragma once
#include "block/radix_rank.h"
#include "block/stripes.h"

DEVICE constexpr u32 floor_log2(u32 n) { return n < 2 ? 0 : 1 + floor_log2(n / 2); }

// Lives in shared memory. The caller fills `keys`, calls `sort` with every thread, and reads `order`.
// The keys stay where they are.
template <class Key, u32 THREADS, u32 ITEMS> struct BlockBucketSort {
    static constexpr u32 CAPACITY = THREADS * ITEMS;
    static constexpr u32 MOST_BIN_BITS = floor_log2(CAPACITY);
    static constexpr u32 LEAST_BIN_BITS = floor_log2(2 * THREADS - 1) + 1;
    // A tag is the key's bits below its bin's, and then its place, so tags order a bin stably.
    static constexpr u32 PLACE_BITS = floor_log2(CAPACITY - 1) + 1;
    static constexpr u32 TAG_KEY_BITS = 32 - PLACE_BITS;
    // A radix pass costs about as much as comparing with this many neighbours.
    static constexpr u32 NEIGHBOURS_PER_PASS = 7;
    static_assert(LEAST_BIN_BITS <= MOST_BIN_BITS, "too few items a thread");

    Key keys[CAPACITY];
    union {
        // `order[r]` is the place in `keys` of the key of rank `r`.
        u16 order[CAPACITY];
        // The last bin ends where one more would start.
        u16 bin_starts[(1 << MOST_BIN_BITS) + 2];
        u32 bin_pairs[(1 << MOST_BIN_BITS) / 2];
    };
    union {
        u32 tags[CAPACITY];
        BlockRadixRank<THREADS, ITEMS> ranker;
    };
    BlockScan<u32, THREADS> scan;

    // Orders `keys[..count]` by the bits `varying`, which must not be zero. `keys` must be visible to
    // the whole block on entry, and `order` is on return.
    METHOD void sort(u32 count, Key varying) {
        const u32 passes = passes_over(varying);
        if (passes == 1 || !sort_by_bins(count, varying, passes * NEIGHBOURS_PER_PASS)) sort_by_digits(count, varying);
    }

  private:
    static METHOD u64 without_lowest_digit(u64 bits) { return bits & ~(u64(RADIX - 1) << lowest_bit(bits)); }

    static METHOD u32 passes_over(u64 bits) {
        u32 passes = 0;
        for (; bits; bits = without_lowest_digit(bits)) ++passes;
        return passes;
    }

    METHOD void sort_by_digits(u32 count, Key varying) {
        const u32 rounds = divide_up(count, THREADS);
        for (u32 place = threadIdx.x; place < rounds * THREADS; place += THREADS) order[place] = u16(place);
        __syncthreads();
        for (u64 left = varying; left; left = without_lowest_digit(left)) {
            const WarpStripes tile(rounds);
            const u32 shift = lowest_bit(left);
            const u32 mask = u32(left >> shift) % RADIX;
            // An item's digit, and above it its place in `keys`.
            u32 items[ITEMS] = {}, ranks[ITEMS] = {};
#pragma unroll
            for (u32 i = 0; i < ITEMS; ++i) {
                if (i >= rounds) continue;
                const u32 place = order[tile.place(i)];
                items[i] = place << RADIX_BITS | (place < count ? u32(keys[place] >> shift) & mask : RADIX - 1);
            }
            ranker.rank(tile, [&](u32 i) { return items[i] % RADIX; }, ranks);
#pragma unroll
            for (u32 i = 0; i < ITEMS; ++i) {
                if (i < rounds) order[ranks[i]] = u16(items[i] >> RADIX_BITS);
            }
            __syncthreads();
        }
    }

    // Gives up, and returns false, if a bin gets more than `most_in_bin` keys.
    METHOD bool sort_by_bins(u32 count, Key varying, u32 most_in_bin) {
        const u32 bin_bits = lesser(greater(highest_bit(count) + 1, +LEAST_BIN_BITS), +MOST_BIN_BITS);
        const u32 pairs = 1u << (bin_bits - 1);
        for (u32 pair = threadIdx.x; pair < pairs; pair += THREADS) bin_pairs[pair] = 0;
        __syncthreads();

        const Stripes<THREADS, ITEMS> own = {count};
        const u32 top = highest_bit(varying);
        // Of each item: first its bin and its slot there, and then where that bin starts and ends.
        u32 own_tags[ITEMS] = {}, bins[ITEMS] = {};
        u32 last_slot = 0;
        own.each([&](u32 i, u32 place) {
            const Key bits = Key(keys[place] & varying) << (8 * sizeof(Key) - 1 - top);
            bins[i] = top_word(bits) >> (32 - bin_bits);
            own_tags[i] = top_word(Key(bits << bin_bits)) >> PLACE_BITS << PLACE_BITS | place;
        });
        own.each([&](u32 i, u32) {
            const u32 half = bins[i] % 2 * 16;
            const u32 slot = u16(atomicAdd(&bin_pairs[bins[i] / 2], 1u << half) >> half);
            last_slot = greater(last_slot, slot);
            bins[i] |= slot << 16;
        });
        __syncthreads();
        if (!count_to_starts(pairs, last_slot >= most_in_bin)) return false;

        own.each([&](u32 i, u32) {
            const u32 bin = u16(bins[i]), start = bin_starts[bin];
            tags[start + (bins[i] >> 16)] = own_tags[i];
            bins[i] = u32(bin_starts[bin + 1]) << 16 | start;
        });
        __syncthreads();

        const bool tags_decide = top - lowest_bit(varying) < bin_bits + TAG_KEY_BITS;
        own.each_in_turn([&](u32 i, u32 place) {
            const u32 start = u16(bins[i]), end = bins[i] >> 16;
            u32 rank = start, ties = 0;
#pragma unroll 1
            for (u32 other = start; other < end; ++other) {
                rank += tags[other] < own_tags[i];
                ties += (tags[other] ^ own_tags[i]) < 1u << PLACE_BITS;
            }
            if (ties > 1 && !tags_decide) rank = rank_by_whole_keys(place, start, end, varying);
            order[rank] = u16(place);
        });
        __syncthreads();
        return true;
    }

    static METHOD u32 top_word(Key bits) { return u32(bits >> (8 * sizeof(Key) - 32)); }

    // Turns the bins' counts into their starts, unless any thread found a bin `crowded`.
    METHOD bool count_to_starts(u32 pairs, bool crowded) {
        const u32 share = divide_up(pairs, THREADS);
        const u32 first = threadIdx.x * share, last = lesser(first + share, pairs);
        u32 both = 0;
        for (u32 pair = first; pair < last; ++pair) both += bin_pairs[pair];
        // The high half of the scanned word counts the crowded threads.
        u32 total;
        u32 start = scan.exclusive_sum(u16(both) + (both >> 16) + (u32(crowded) << 16), total);
        if (total >> 16) return false;
        for (u32 pair = first; pair < last; ++pair) {
            const u32 counts = bin_pairs[pair];
            bin_pairs[pair] = (start + u16(counts)) << 16 | start;
            start += u16(counts) + (counts >> 16);
        }
        if (threadIdx.x == 0) bin_starts[2 * pairs] = u16(total);
        __syncthreads();
        return true;
    }

    METHOD u32 rank_by_whole_keys(u32 place, u32 start, u32 end, Key varying) const {
        const Key key = keys[place] & varying;
        u32 rank = start;
#pragma unroll 1
        for (u32 other = start; other < end; ++other) {
            const u32 other_place = tags[other] % (1u << PLACE_BITS);
            const Key other_key = keys[other_place] & varying;
            rank += other_key < key || (other_key == key && other_place < place);
        }
        return rank;
    }
};
