// The CPU targets, and how a family of loops is compiled for each and found again.
#pragma once

#include <stddef.h>
#include <stdint.h>

namespace mathops {

using Size = ptrdiff_t;

enum Real { FLOAT32, FLOAT64, LONG_DOUBLE };

// Each target has the instructions of those before it. Few loops gain from the last one, so
// only those are compiled for it.
enum Target { BASELINE, AVX2, AVX512, AVX512_POPCNT };

// These are the features that meson.build enables for each target, and no fewer.
static inline Target best_target() {
#if MATHOPS_X86_TARGETS
    __builtin_cpu_init();
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return BASELINE;
    if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512dq") ||
        !__builtin_cpu_supports("avx512bw") || !__builtin_cpu_supports("avx512vl")) return AVX2;
    if (!__builtin_cpu_supports("avx512vpopcntdq") ||
        !__builtin_cpu_supports("avx512vnni")) return AVX512;
    return AVX512_POPCNT;
#else
    return BASELINE;
#endif
}

}  // namespace mathops

// Declare `const Table* name(Target)`. A source file defines `const Table* name()` in the
// namespace mathops::MATHOPS_TARGET. `last` is the namespace that serves AVX512_POPCNT.
#if MATHOPS_X86_TARGETS
#  define MATHOPS_LOOPS_UP_TO(last, Table, name)                     \
      namespace baseline { const Table* name(); }                    \
      namespace avx2 { const Table* name(); }                        \
      namespace avx512 { const Table* name(); }                      \
      namespace last { const Table* name(); }                        \
      static inline const Table* name(Target target) {               \
          if (target == BASELINE) return baseline::name();           \
          if (target == AVX2) return avx2::name();                   \
          return target == AVX512 ? avx512::name() : last::name();   \
      }
#else
#  define MATHOPS_LOOPS_UP_TO(last, Table, name)  \
      namespace baseline { const Table* name(); } \
      static inline const Table* name(Target) { return baseline::name(); }
#endif
#define MATHOPS_LOOPS(Table, name) MATHOPS_LOOPS_UP_TO(avx512, Table, name)
