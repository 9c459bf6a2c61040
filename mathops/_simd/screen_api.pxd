# Declarations of screen_api.h, which documents them.
from libc.stdint cimport int32_t, int64_t

from mathops._simd.targets cimport Target


cdef extern from "_simd/screen_api.h" namespace "mathops" nogil:
    enum:
        kScreenedQueries, kMostHits

    struct Code:
        float scale, squared_norm, error

    enum PanelRow:
        PANEL_SCALE, PANEL_SQUARED_NORM, PANEL_ERROR, PANEL_OFFSET, PANEL_WORDS

    struct Hit:
        int32_t query
        float square
        int64_t position

    struct ScreenFunctions:
        Py_ssize_t panel_width, columns_per_word, instructions_per_word
        Code (*encode)(const float*, const float*, Py_ssize_t, int32_t*) noexcept nogil
        void (*place)(Code, const int32_t*, Py_ssize_t, int32_t*, Py_ssize_t) noexcept nogil
        Py_ssize_t (*screen)(const Code*, const float*, const int32_t*, Py_ssize_t, Py_ssize_t,
                             const int32_t*, Py_ssize_t, Py_ssize_t*, Py_ssize_t,
                             Hit*) noexcept nogil
        void (*to_centres)(const float**, Py_ssize_t, Py_ssize_t, const float*, Py_ssize_t,
                           float*) noexcept nogil

    const ScreenFunctions* screen_loops(Target)
