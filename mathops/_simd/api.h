// Everything that the Cython modules may call in this directory.
#pragma once

#include <stddef.h>
#include <stdint.h>

namespace mathops {
using Size = ptrdiff_t;
}

#include "activation_api.h"
#include "close_api.h"
#include "distance/api.h"
#include "convert_api.h"
#include "keys_api.h"
#include "ranking_api.h"

namespace mathops {

enum Real { FLOAT32, FLOAT64, LONG_DOUBLE };

// The functions compiled for one family of CPUs.
struct Target {
    const char* name;
    DistanceFunctions distance[3];  // by Real
    CoreKernel common_bits;
    GatherFunction gather;
    CompareFunction compare;
    KeyFunctions keys;
    ActivationFunctions activation[3];  // by Real
    RankingFunctions ranking;
};

// The targets that this CPU can run, from the most portable to the fastest.
int supported_target_count();
const Target* supported_target(int index);

}  // namespace mathops
