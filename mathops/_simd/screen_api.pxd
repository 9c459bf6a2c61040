# Declarations of screen_api.h, which documents them.
from libc.stdint cimport int32_t

from mathops._simd.targets cimport Target


cdef extern from "_simd/screen_api.h" namespace "mathops" nogil:
    enum:
        kStripQueries, kWidestPanel, kMostHits

    struct Code:
        float scale, squared_norm, error

    struct Strip:
        Py_ssize_t size
        const int32_t* words[kStripQueries]
        float scales[kStripQueries]
        float terms[kStripQueries]
        float errors[kStripQueries]
        float reaches[kStripQueries]
        int32_t labels[kStripQueries]

    struct Panels:
        const int32_t* words
        Py_ssize_t count, word_count
        const float* scales
        const float* terms
        const float* errors
        const float* reaches
        const int32_t* labels

    enum HitRule:
        ONE_WAY, BOTH_WAYS, PRODUCT

    struct Hit:
        int32_t query, place
        float rest

    struct ScreenFunctions:
        Py_ssize_t panel_width, columns_per_word, instructions_per_word
        Py_ssize_t (*query_words)(Py_ssize_t) noexcept nogil
        Code (*encode)(const float*, const float*, Py_ssize_t, int32_t*) noexcept nogil
        void (*place)(const int32_t*, Py_ssize_t, int32_t*, Py_ssize_t) noexcept nogil
        Py_ssize_t (*screen)(HitRule, const Strip*, const Panels*, Py_ssize_t*, Hit*) noexcept nogil
        void (*all_rests)(const Strip*, const Panels*, float*, Py_ssize_t) noexcept nogil
        Py_ssize_t (*list_between)(const float*, Py_ssize_t, float, float, int32_t*) noexcept nogil
        void (*project)(const Panels*, const float*, float*) noexcept nogil
        void (*to_centres)(const float**, Py_ssize_t, Py_ssize_t, const float*, Py_ssize_t,
                           float*) noexcept nogil
        float (*largest)(const float*, Py_ssize_t) noexcept nogil
        Py_ssize_t (*place_of_least)(const float*, Py_ssize_t) noexcept nogil

    const ScreenFunctions* screen_loops "mathops::best_screen_loops"(Target)
