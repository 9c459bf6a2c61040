# Declarations of api.h, which documents them.
from libc.stdint cimport int32_t, int64_t, uintptr_t
from libcpp cimport bool as cpp_bool

from mathops._simd.targets cimport Target


cdef extern from "_simd/distance/api.h" namespace "mathops" nogil:
    ctypedef Py_ssize_t Size
    const Size kStripRows, kSlabDepth, kStagedStride, kNarrowDepth, kSameWidth

    enum Gap:
        GAP_PLAIN, GAP_PERIODIC, GAP_SHIFTED

    struct DistanceParams:
        double p, root
        double inverse_root[2]
        double divisor, result_scale, total, guard, floor, underflow_margin
        cpp_bool checks_range
        double epsilon, unit_weight
        int formula
        const void* matrix
        const void* matrix_scale
        Size matrix_size
        const void* centre
        const void* column_scale

    struct ColumnData:
        const void* weights
        const void* half_box
        const int64_t* index
        const void* scales

    struct Strided:
        const void* data
        Size stride

    struct SumsView:
        void* data
        Size stride, plane

    enum Upcoming:
        UPCOMING_RESULTS, UPCOMING_A, UPCOMING_B, UPCOMING_COUNT

    struct Patch:
        uintptr_t address
        Size rows, row_bytes, stride, done

    struct Findings:
        int32_t* doubtful
        Size doubtful_count
        int32_t* selected
        Size selected_count
        double bound
        const void* column_bounds

    struct CoreKernel:
        Size sum_count, panel_width
        void (*stage)(const DistanceParams*, Strided, Size, Size, Size, void*) noexcept nogil
        void (*pack)(const DistanceParams*, Strided, Size, Size, Size, Size, void*) noexcept nogil
        void (*strip)(const DistanceParams*, ColumnData, const void*, Size,
                      const void*, Size, Size, Size, SumsView, Patch*) noexcept nogil
        void (*fold)(void*, void*, const void*, Size) noexcept nogil
        void (*paired)(const DistanceParams*, ColumnData, Strided, Strided, const int64_t*,
                       Size, Size, SumsView) noexcept nogil

    ctypedef void (*FinishFunction)(
        const DistanceParams*, SumsView, Strided, Strided, Size, void*, Findings*
    ) noexcept nogil
    ctypedef void (*ExactFunction)(
        const DistanceParams*, ColumnData, const void*, const void*,
        const void*, const void*, Size, void*, void*
    ) noexcept nogil
    ctypedef void (*PrepareFunction)(
        const DistanceParams*, ColumnData, Strided, Size, Size, void*, Size, void*
    ) noexcept nogil

    struct Survey:
        double lowest, highest, smallest_nonzero
        cpp_bool has_nan, is_whole

    struct CoreEntry:
        CoreKernel kernel
        ExactFunction exact
        double cost

    struct FinishEntry:
        FinishFunction function
        int formula

    struct PrepareEntry:
        PrepareFunction function
        Size width

    struct DistanceFunctions:
        CoreEntry (*core)(const char*, Gap, cpp_bool) noexcept nogil
        FinishEntry (*finish)(const char*, const char*) noexcept nogil
        PrepareEntry (*prepare)(const char*) noexcept nogil
        void (*survey)(const void*, Size, Survey*) noexcept nogil
        void (*convert)(const void*, Size, Size, void*, Size) noexcept nogil

    const DistanceFunctions* float_distance_loops(Target)
    const DistanceFunctions* double_distance_loops(Target)
    const CoreEntry* common_bits_core(Target)


cdef extern from "_simd/distance/api.h" namespace "mathops::baseline" nogil:
    const DistanceFunctions* long_double_distance_loops()
