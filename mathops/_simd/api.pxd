# Declarations of _simd/api.h, which documents them.
from libc.stdint cimport int32_t, int64_t, uintptr_t
from libcpp cimport bool as cpp_bool

from mathops._simd.activation_api cimport ActivationFunctions
from mathops._simd.close_api cimport CompareFunction
from mathops._simd.convert_api cimport GatherFunction
from mathops._simd.keys_api cimport KeyFunctions
from mathops._simd.ranking_api cimport RankingFunctions


cdef extern from "_simd/half.h" namespace "mathops" nogil:
    double nearest_half(double)


cdef extern from "_simd/api.h" namespace "mathops" nogil:
    ctypedef Py_ssize_t Size
    const Size kStripRows, kSlabDepth, kStagedStride

    enum Real:
        FLOAT32, FLOAT64, LONG_DOUBLE

    enum Core:
        CORE_SQUARE, CORE_ABSOLUTE, CORE_CUBE, CORE_WHOLE_POWER, CORE_REAL_POWER
        CORE_LARGEST, CORE_SMALLEST, CORE_NONZERO, CORE_UNEQUAL, CORE_CANBERRA
        CORE_BRAY_CURTIS, CORE_NAN_SQUARE, CORE_CHORDS, CORE_CONTINGENCY
        CORE_DIVERGENCE, CORE_ENTROPY, CORE_DOT, CORE_COMMON_BITS
        CORE_FINITE_LARGEST, CORE_MINIMUM, CORE_UNIT_SQUARE, CORE_QUADRATIC

    enum Form:
        FORM_DIRECT, FORM_GUARDED, FORM_OVERLAP, FORM_COSINE, FORM_SCALED_DOT, FORM_ENTROPY
        FORM_COUNTS

    enum Value:
        VALUE_NORM, VALUE_NAN_NORM, VALUE_QUOTIENT, VALUE_ANGLE, VALUE_ARC
        VALUE_BOOLEAN

    enum Formula:
        FORMULA_DICE, FORMULA_HAMMING, FORMULA_JACCARD, FORMULA_ROGERSTANIMOTO
        FORMULA_RUSSELLRAO, FORMULA_SOKALSNEATH, FORMULA_YULE

    enum Preparation:
        PREPARE_NONE, PREPARE_SUM, PREPARE_ABSOLUTE_SUM, PREPARE_SQUARED_NORM, PREPARE_UNIT
        PREPARE_CENTRED_UNIT, PREPARE_SIMPLEX, PREPARE_WRAP, PREPARE_SPHERE

    enum Gap:
        GAP_PLAIN, GAP_PERIODIC, GAP_SHIFTED

    struct DistanceParams:
        double p, root
        double inverse_root[2]
        double divisor, result_scale, total, guard, floor, underflow_margin
        cpp_bool checks_range
        double epsilon, unit_weight
        Formula formula
        const void* matrix
        const void* matrix_scale
        Size matrix_size
        const void* centre
        const void* column_scale

    struct ColumnData:
        const void* weights
        const void* half_box
        const int64_t* index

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

    struct CoreKernel:
        Size sum_count, panel_width
        void (*stage)(const DistanceParams*, Strided, Size, Size, Size, void*) noexcept nogil
        void (*pack)(const DistanceParams*, Strided, Size, Size, Size, Size, void*) noexcept nogil
        void (*strip)(const DistanceParams*, ColumnData, const void*, Size,
                      const void*, Size, Size, Size, SumsView, Patch*) noexcept nogil
        void (*fold)(void*, void*, const void*, Size) noexcept nogil
        void (*paired)(const DistanceParams*, ColumnData, Strided, Strided,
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

    struct DistanceFunctions:
        CoreKernel (*core)(Core, Gap, cpp_bool) noexcept nogil
        FinishFunction (*finish)(Form, Value) noexcept nogil
        ExactFunction (*exact)(Core, Gap) noexcept nogil
        PrepareFunction (*prepare)(Preparation) noexcept nogil
        void (*survey)(const void*, Size, Survey*) noexcept nogil
        void (*convert)(const void*, Size, Size, void*, Size) noexcept nogil

    struct Target:
        const char* name
        DistanceFunctions distance[3]
        CoreKernel common_bits
        GatherFunction gather
        CompareFunction compare
        KeyFunctions keys
        ActivationFunctions activation[3]
        RankingFunctions ranking

    int supported_target_count()
    const Target* supported_target(int)
