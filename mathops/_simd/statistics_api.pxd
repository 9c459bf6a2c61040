# Declarations of statistics_api.h, which documents them.
from libc.stdint cimport int64_t

from mathops._simd.targets cimport Target


cdef extern from "_simd/statistics_api.h" namespace "mathops" nogil:
    struct Cells:
        int64_t first, last
        int shift

    struct StatisticsFunctions:
        void (*find_cells)(const double*, Py_ssize_t, Cells, int64_t*) noexcept nogil

    const StatisticsFunctions* statistics_loops(Target)
