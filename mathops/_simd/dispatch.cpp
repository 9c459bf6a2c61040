// Finds the targets that this CPU supports. Compiled for the baseline.
#include "target.hpp"

namespace mathops {

namespace baseline { void fill_target(Target&); }
namespace avx2 { void fill_target(Target&); }
namespace avx512 { void fill_target(Target&); }
namespace avx512_popcnt { CoreKernel common_bits_kernel(); }

namespace {

struct SupportedTargets {
    Target targets[4]{};
    int count = 0;

    // Each target starts as a copy of the one before.
    Target& add(const char* name) {
        if (count > 0) targets[count] = targets[count - 1];
        targets[count].name = name;
        return targets[count++];
    }

    SupportedTargets() {
        Target& portable = add("baseline");
        baseline::fill_target(portable);
        portable.distance[LONG_DOUBLE] = baseline::distance_functions<long double>();
#if MATHOPS_X86_TARGETS
        // These are the features that meson.build enables for each target, and no fewer.
        __builtin_cpu_init();
        if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return;
        avx2::fill_target(add("avx2"));
        if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512dq") ||
            !__builtin_cpu_supports("avx512bw") || !__builtin_cpu_supports("avx512vl")) return;
        avx512::fill_target(add("avx512"));
        if (!__builtin_cpu_supports("avx512vpopcntdq")) return;
        add("avx512_popcnt").common_bits = avx512_popcnt::common_bits_kernel();
#endif
    }
};

const SupportedTargets& supported() {
    static const SupportedTargets targets;
    return targets;
}

}  // namespace

int supported_target_count() { return supported().count; }
const Target* supported_target(int index) { return &supported().targets[index]; }

}  // namespace mathops
