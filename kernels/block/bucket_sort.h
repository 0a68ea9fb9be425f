// Stable sort of one bucket of integer keys in shared memory.
//
// A key's top varying bits and its place make a 32-bit tag. One counting pass scatters the tags into as
// many bins as there is room for keys, and a few merges between neighbouring threads then order the
// bins, whatever the keys' width. Keys that crowd together get radix passes over the bits that vary.
#pragma once
#include "block/radix_rank.h"
#include "block/stripes.h"
#include "warp/items.h"

DEVICE constexpr u32 bits_to_count(u32 count) { return count < 2 ? 0 : 1 + bits_to_count((count + 1) / 2); }

// Lives in shared memory. The caller fills `keys`, calls `sort` with every thread, and reads `order`.
// The keys stay where they are.
template <class Key, u32 THREADS, u32 ITEMS> struct BlockBucketSort {
    static_assert(ITEMS == 8 || ITEMS == 16, "a thread's tags are a power of two, and half of them whole vectors");
    static constexpr u32 CAPACITY = THREADS * ITEMS;
    static constexpr u32 HALF = ITEMS / 2;
    static constexpr u32 PLACE_BITS = bits_to_count(CAPACITY);
    static constexpr u32 PLACE_MASK = (1 << PLACE_BITS) - 1;
    // One radix pass costs about as much as merging a bin of this length, or ranking this many ties.
    static constexpr u32 BIN_PER_PASS = 48, TIES_PER_PASS = 6;

    // Aligned, so that a thread moves them 16 bytes at a time.
    template <u32 COUNT> struct alignas(16) Words {
        u32 words[COUNT];
    };

    Key keys[CAPACITY];
    union {
        // `order[r]` is the place in `keys` of the key of rank `r`.
        u16 order[CAPACITY];
        Words<HALF> halves[THREADS];
    };
    union {
        // First the bins' counts, then their starts, and then the tags.
        u32 words[CAPACITY];
        Words<ITEMS> words_of[THREADS];
        BlockRadixRank<THREADS, ITEMS> ranker;
    };
    BlockScan<u32, THREADS> scan;
    u32 longest_bin;
    u32 ties;

    // Orders `keys[..count]` by the bits `varying`, which must not be zero. `keys` must be visible to
    // the whole block on entry, and `order` is on return.
    METHOD void sort(u32 count, Key varying) {
        const u32 top = highest_bit(varying), width = top - lowest_bit(varying) + 1;
        const u32 passes = lesser(divide_up(width, RADIX_BITS), count_bits(varying));
        if (passes > 1) {
            scatter_into_bins(count, varying, top);
            if (longest_bin <= passes * BIN_PER_PASS) {
                const Tags tags = merge_bins(count);
                if (width <= 32 - PLACE_BITS || break_ties(tags, count, varying, passes * TIES_PER_PASS)) return;
            }
        }
        sort_by_digits(count, varying);
    }

  private:
    using Tags = ThreadItems<u32, NoValue, ITEMS>;
    // The bits of `ties`.
    static constexpr u32 MISORDERED_TIE = 1, LONG_TIE = 2;

    // Leaves the tags in `words`, in the order of their bins.
    METHOD void scatter_into_bins(u32 count, Key varying, u32 top) {
        words_of[threadIdx.x] = {};
        // One round of merges orders a bin of this length, and there is always one.
        if (threadIdx.x == 0) longest_bin = ITEMS + 1, ties = 0;
        __syncthreads();

        const auto bin_of = [](u32 tag) { return u32(u64(tag & ~PLACE_MASK) * CAPACITY >> 32); };
        const Stripes<THREADS, ITEMS> own = {count};
        u32 tags[ITEMS] = {}, slots[ITEMS] = {};
        own.each([&](u32 i, u32 place) {
            const Key bits = Key(keys[place] & varying) << (8 * sizeof(Key) - 1 - top);
            tags[i] = (u32(bits >> (8 * sizeof(Key) - 32)) & ~PLACE_MASK) | place;
            slots[i] = atomicAdd(&words[bin_of(tags[i])], 1u);
        });
        __syncthreads();
        counts_to_starts();
        __syncthreads();
        own.each([&](u32 i, u32) { slots[i] += words[bin_of(tags[i])]; });
        __syncthreads();
        own.each_in_turn([&](u32 i, u32) { words[slots[i]] = tags[i]; });
        __syncthreads();
    }

    METHOD void counts_to_starts() {
        Words<ITEMS> bins = words_of[threadIdx.x];
        u32 sum = 0, longest = 0;
#pragma unroll
        for (u32 count : bins.words) sum += count, longest = greater(longest, count);
        if (longest > ITEMS + 1) atomicMax(&longest_bin, longest);
        u32 start = scan.exclusive_sum(sum);
#pragma unroll
        for (u32& bin : bins.words) {
            const u32 count = bin;
            bin = start;
            start += count;
        }
        words_of[threadIdx.x] = bins;
    }

    // Sorts the tags and writes `order`. This is an odd-even transposition sort of half-threads, which
    // needs as many steps as a bin spans halves. Returns this thread's tags.
    METHOD Tags merge_bins(u32 count) {
        const u32 thread = threadIdx.x, held = Tags::held_by(thread, count);
        const bool has_next = (thread + 1) * ITEMS < count;
        const Words<ITEMS> binned = words_of[thread];
        Tags own = {};
        if (held) {
#pragma unroll
            for (u32 i = 0; i < ITEMS; ++i) own.keys[i] = i < held ? binned.words[i] : ~0u;
            own.sort(ITEMS, Ascending{});
        }
        for (u32 ordered = 1, longest = longest_bin; ordered < longest; ordered += ITEMS) {
            halves[thread] = half_of(own, 0);
            __syncthreads();
            if (has_next) {
                const Tags across = merged(half_of(own, HALF), halves[thread + 1]);
#pragma unroll
                for (u32 i = 0; i < HALF; ++i) own.keys[HALF + i] = across.keys[i];
                halves[thread + 1] = half_of(across, HALF);
            }
            __syncthreads();
            if (held) own = merged(halves[thread], half_of(own, HALF));
        }
        Words<HALF> places;
#pragma unroll
        for (u32 i = 0; i < HALF; ++i)
            places.words[i] = (own.keys[2 * i] & PLACE_MASK) | (own.keys[2 * i + 1] & PLACE_MASK) << 16;
        halves[thread] = places;
        __syncthreads();
        return own;
    }

    static METHOD Words<HALF> half_of(const Tags& tags, u32 first) {
        Words<HALF> half;
#pragma unroll
        for (u32 i = 0; i < HALF; ++i) half.words[i] = tags.keys[first + i];
        return half;
    }

    static METHOD Tags merged(Words<HALF> low, Words<HALF> high) {
        Tags tags = {};
#pragma unroll
        for (u32 i = 0; i < HALF; ++i) tags.keys[i] = low.words[i], tags.keys[HALF + i] = high.words[i];
        tags.template sort<ITEMS>(ITEMS, Ascending{});
        return tags;
    }

    static METHOD bool tie(u32 tag, u32 other) { return (tag ^ other) <= PLACE_MASK; }

    // Reorders by their whole keys the items whose tags tie. Returns false if some are out of order
    // and about `max_ties` or more tie in a row. Equal keys need nothing, however many there are.
    METHOD bool break_ties(const Tags& own, u32 count, Key varying, u32 max_ties) {
        const u32 first = threadIdx.x * ITEMS, held = Tags::held_by(threadIdx.x, count);
        Words<ITEMS> sorted;
#pragma unroll
        for (u32 i = 0; i < ITEMS; ++i) sorted.words[i] = own.keys[i];
        words_of[threadIdx.x] = sorted;
        __syncthreads();

        // Bit `i` says that item `i` ties with the next.
        u32 links = first + ITEMS < count && tie(own.keys[ITEMS - 1], words[first + ITEMS]) ? 1 << (ITEMS - 1) : 0;
#pragma unroll
        for (u32 i = 0; i + 1 < ITEMS; ++i) links |= u32(tie(own.keys[i], own.keys[i + 1])) << i;
        if (held < ITEMS) links &= ((1u << held) - 1) >> 1;
        if (links) {
            u32 found = first + max_ties < count && tie(own.keys[0], words[first + max_ties]) ? LONG_TIE : 0;
            for (u32 left = links; left; left &= left - 1) {
                const u32 index = first + lowest_bit(left);
                if (key_at(index + 1, varying) < key_at(index, varying)) found |= MISORDERED_TIE;
            }
            if (found) atomicOr(&ties, found);
        }
        __syncthreads();
        if (ties != MISORDERED_TIE) return !(ties & MISORDERED_TIE);

        const bool follows_tie = held && first > 0 && tie(words[first - 1], own.keys[0]);
        for (u32 left = (links | links << 1 | follows_tie) % (1 << ITEMS); left; left &= left - 1) {
            rank_among_ties(first + lowest_bit(left), count, varying);
        }
        __syncthreads();
        return true;
    }

    METHOD Key key_at(u32 index, Key varying) const { return keys[words[index] & PLACE_MASK] & varying; }

    METHOD void rank_among_ties(u32 index, u32 count, Key varying) {
        const u32 tag = words[index];
        const Key key = key_at(index, varying);
        u32 rank = index;
        for (u32 low = index; low > 0 && tie(words[low - 1], tag); --low) rank -= key < key_at(low - 1, varying);
        for (u32 high = index + 1; high < count && tie(words[high], tag); ++high) rank += key_at(high, varying) < key;
        order[rank] = u16(tag & PLACE_MASK);
    }

    METHOD void sort_by_digits(u32 count, Key varying) {
        const u32 rounds = divide_up(count, THREADS);
#pragma unroll 1
        for (u32 place = threadIdx.x; place < rounds * THREADS; place += THREADS) order[place] = u16(place);
        __syncthreads();
        for (u64 left = varying; left; left &= ~(u64(RADIX - 1) << lowest_bit(left))) {
            const WarpStripes tile(count, rounds);
            const u32 shift = lowest_bit(left);
            const u32 mask = u32(left >> shift) % RADIX;
            // An item's digit, and above it its place in `keys`.
            u32 items[ITEMS] = {}, ranks[ITEMS] = {};
            tile.each<ITEMS>([&](u32 i) {
                const u32 place = order[tile.place(i)];
                items[i] = place << RADIX_BITS | (place < count ? u32(keys[place] >> shift) & mask : RADIX - 1);
            });
            ranker.rank(tile, [&](u32 i) { return items[i] % RADIX; }, ranks);
            tile.each<ITEMS>([&](u32 i) { order[ranks[i]] = u16(items[i] >> RADIX_BITS); });
            __syncthreads();
        }
    }
};
