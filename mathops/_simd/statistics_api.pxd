# Declarations of statistics_api.h, which documents them.
from libc.stdint cimport int32_t, int64_t

from mathops._simd.targets cimport Target


cdef extern from "_simd/statistics_api.h" namespace "mathops" nogil:
    struct Buckets:
        int64_t first, last
        int shift

    enum TermShape:
        GAUSSIAN_TERM, EXPONENTIAL_TERM, LINEAR_TERM

    struct Term:
        TermShape shape
        double rate
        int shift

    struct StatisticsFunctions:
        void (*find_buckets)(const double*, Py_ssize_t, Buckets, int64_t*) noexcept nogil
        void (*find_terms)(const double*, Py_ssize_t, Term, double*) noexcept nogil
        void (*find_narrow_terms)(const float*, Py_ssize_t, Term, double*) noexcept nogil
        double (*weighted_sum)(const double*, const double*, Py_ssize_t) noexcept nogil
        void (*add_multiple)(const double*, double, Py_ssize_t, double*) noexcept nogil
        Py_ssize_t (*find_farthest)(const double*, const int32_t*, Py_ssize_t) noexcept nogil

    const StatisticsFunctions* statistics_loops(Target)
