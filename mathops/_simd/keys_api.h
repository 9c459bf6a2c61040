// The loops that make keys, for every sort and grouping.
//
// A key is an unsigned integer that orders and compares as its value does. The two zeros of a
// float share a key, and all NaNs (or NaTs) share the highest.
#pragma once

#include "targets.h"

namespace mathops {

// A vector of native booleans, integers, floats or times, at any stride and alignment.
struct Column {
    const char* data;
    Size stride;
    char kind;  // NumPy's letter: b, i, u, f, m or M
    int itemsize;
};

struct KeySurvey {
    uint64_t lowest, highest, bits_in_any, bits_in_all;
};

// The keys lowest + (slot << shift), for slots up to last_slot.
struct KeyRange {
    uint64_t lowest, last_slot;
    int shift;
};

struct KeyFunctions {
    void (*encode)(const Column*, Size start, Size count, uint64_t* keys);
    // The same for the values at rows[0], rows[step] and so on.
    void (*encode_rows)(const Column*, const int64_t* rows, Size step, Size count, uint64_t* keys);
    // Write the values, contiguously, in the type of the column.
    void (*decode)(const Column*, const uint64_t* keys, Size count, void* values);
    void (*survey)(const uint64_t* keys, Size count, KeySurvey*);  // updates the survey
    void (*hash)(const uint64_t* keys, Size count, uint64_t seed, uint64_t* hashes);
    // Replace keys by their slots, and tell whether all have one. The others get some valid slot.
    bool (*to_slots)(uint64_t* keys, Size count, KeyRange);
};

// A bijection whose top bits depend on all of x, so that evenly spaced keys scatter.
static inline uint64_t mix_bits(uint64_t x) {
    x = (x ^ x >> 32) * 0x9e3779b97f4a7c15;
    return (x ^ x >> 29) * 0xbf58476d1ce4e5b9;
}

static inline int bit_length(uint64_t x) {
#if defined(__GNUC__)
    return x ? 64 - __builtin_clzll(x) : 0;
#else
    return x ? 1 + bit_length(x >> 1) : 0;
#endif
}

MATHOPS_LOOPS(KeyFunctions, key_loops)

}  // namespace mathops
