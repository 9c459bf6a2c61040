// Stands in for the loops of a target that a native build leaves out, and that is never chosen.
// So the modules link unchanged, and need not be compiled again when the target is added.
#include "targets.h"

#define MATHOPS_NO_LOOPS(Table, name) \
    namespace MATHOPS_TARGET { const Table* name() { return nullptr; } }
#undef MATHOPS_LOOPS
#define MATHOPS_LOOPS(Table, name) \
    MATHOPS_LOOPS_UP_TO(avx512, Table, name) MATHOPS_NO_LOOPS(Table, name)

#include "activation_api.h"
#include "bits_api.h"
#include "close_api.h"
#include "cluster_api.h"
#include "convert_api.h"
#include "distance/api.h"
#include "dots_api.h"
#include "keys_api.h"
#include "min_plus_api.h"
#include "postings_api.h"
#include "ranking_api.h"
#include "screen_api.h"
#include "select_api.h"
#include "statistics_api.h"
#include "tree_api.h"

namespace mathops {
MATHOPS_NO_LOOPS(CoreEntry, common_bits_core)
}
