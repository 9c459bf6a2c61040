# Declarations of ranking_api.h, which documents them.
from libc.stdint cimport int64_t, uint64_t
from libcpp cimport bool as cpp_bool

from mathops._simd.targets cimport Target


cdef extern from "_simd/ranking_api.h" namespace "mathops" nogil:
    enum:
        kKeyPadding, kSpareCounters

    struct PairTotals:
        double positive, negative, neutral

    struct RankSet:
        uint64_t* words
        int64_t* counters
        Py_ssize_t word_count

    struct Ranks:
        int64_t start, stop

    struct RankingFunctions:
        Py_ssize_t largest_small_query
        void (*compare_all)(const int64_t*, const int64_t*, const double*, cpp_bool,
                            const int64_t*, Py_ssize_t, PairTotals*) noexcept nogil
        void (*index_ranks)(RankSet) noexcept nogil
        void (*count_negatives)(RankSet, Py_ssize_t, const int64_t*, const Ranks*,
                                Py_ssize_t, int64_t*) noexcept nogil
        void (*count_censored_negatives)(RankSet, RankSet, Py_ssize_t, const int64_t*, const Ranks*,
                                         const Ranks*, Py_ssize_t, int64_t*) noexcept nogil

    const RankingFunctions* ranking_loops(Target)
