#pragma once

#include <stdint.h>

namespace mathops {

// Ask for a cache line. The address need not be valid.
static inline void prefetch([[maybe_unused]] const void* address) {
#if defined(__GNUC__)
    __builtin_prefetch(address);
    __asm__ __volatile__("");  // or GCC drops calls to a function that only prefetches
#endif
}

// The same for an address that may lie past the end of an array.
static inline void prefetch(uintptr_t address) { prefetch(reinterpret_cast<const void*>(address)); }

// Ask for a line to be brought near, without displacing what is in the first-level cache.
static inline void prefetch_for_later([[maybe_unused]] uintptr_t address) {
#if defined(__GNUC__)
    __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
#endif
}

}  // namespace mathops
