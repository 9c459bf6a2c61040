#pragma once

namespace mathops {

// Ask for a cache line. The address need not be valid.
static inline void prefetch([[maybe_unused]] const void* address) {
#if defined(__GNUC__)
    __builtin_prefetch(address);
    __asm__ __volatile__("");  // or GCC drops calls to a function that only prefetches
#endif
}

}  // namespace mathops
