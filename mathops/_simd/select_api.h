// Selection among a few keys, by counting for each how many are smaller.
#pragma once

#include "targets.h"

namespace mathops {

struct SelectFunctions {
    Size most_keys;  // up to which counting beats quickselect on this target
    Size most_counted;  // and a sort
    // The key that a sort would put at `rank`, among at most `most_keys`.
    int64_t (*key_at_rank)(const int64_t* keys, Size count, Size rank);
    // Count for each key how many are smaller.
    void (*count_below)(const int64_t* keys, Size count, int64_t* counts);
};

MATHOPS_LOOPS(SelectFunctions, select_loops)

}  // namespace mathops
