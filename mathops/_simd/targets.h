// The CPU targets, and how a family of loops is compiled for each and found again.
#pragma once

#include <stddef.h>
#include <stdint.h>

#if MATHOPS_AVX2_VNNI_TARGET
#  include <cpuid.h>
#elif MATHOPS_DOTPROD_TARGET
#  include <sys/auxv.h>
#endif

namespace mathops {

using Size = ptrdiff_t;

enum Real { FLOAT32, FLOAT64, LONG_DOUBLE };

// Of those that a CPU supports, the last is the fastest. The targets that are named for an
// instruction have only the few loops that gain from it, and share the rest with a plainer one.
enum Target { BASELINE, DOTPROD, AVX2, AVX2_VNNI, AVX512, AVX512_VNNI, AVX512_POPCNT };

// These are the features that meson.build enables for each target, and no fewer.
static inline bool is_supported(Target target) {
#if MATHOPS_X86_TARGETS
    __builtin_cpu_init();
    const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") &&
                        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
                        __builtin_cpu_supports("avx512vl");
    const bool vnni = avx512 && __builtin_cpu_supports("avx512vnni");
    if (target == AVX2) return avx2;
    if (target == AVX512) return avx512;
    if (target == AVX512_VNNI) return vnni;
    if (target == AVX512_POPCNT) return vnni && __builtin_cpu_supports("avx512vpopcntdq");
#endif
#if MATHOPS_AVX2_VNNI_TARGET  // few compilers have a name for this feature
    unsigned a, b, c, d;
    if (target == AVX2_VNNI) return avx2 && __get_cpuid_count(7, 1, &a, &b, &c, &d) && a >> 4 & 1;
#endif
#if MATHOPS_DOTPROD_TARGET
    if (target == DOTPROD) return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
#endif
    return target == BASELINE;
}

}  // namespace mathops

// Declare `const Table* name(Target)`. A source file defines `const Table* name()` in the
// namespace mathops::MATHOPS_TARGET. `last` is the namespace that serves AVX512_POPCNT.
#if MATHOPS_X86_TARGETS
#  define MATHOPS_LOOPS_UP_TO(last, Table, name)                         \
      namespace baseline { const Table* name(); }                        \
      namespace avx2 { const Table* name(); }                            \
      namespace avx512 { const Table* name(); }                          \
      namespace last { const Table* name(); }                            \
      static inline const Table* name(Target target) {                   \
          if (target < AVX2) return baseline::name();                    \
          if (target < AVX512) return avx2::name();                      \
          return target < AVX512_POPCNT ? avx512::name() : last::name(); \
      }
#else
#  define MATHOPS_LOOPS_UP_TO(last, Table, name)  \
      namespace baseline { const Table* name(); } \
      static inline const Table* name(Target) { return baseline::name(); }
#endif
#define MATHOPS_LOOPS(Table, name) MATHOPS_LOOPS_UP_TO(avx512, Table, name)
