# Declarations of tree_api.h, which documents them.
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint64_t
from libcpp cimport bool as cpp_bool

from mathops._simd.targets cimport Target


cdef extern from "_simd/tree_api.h" namespace "mathops" nogil:
    enum:
        PACKET_SIZE "mathops::kPacketSize"
        MOST_TREE_COLUMNS "mathops::kMostTreeColumns"
        TREE_PADDING "mathops::kTreePadding"
        EACH_LANE "mathops::kEachLane"
        MARK_BITS "mathops::kMarkBits"
        SLOT_GROUP "mathops::kSlotGroup"

    const double ROUGH_FLOOR "mathops::kRoughFloor"

    enum RoughNorm:
        SUM_OF_SQUARES, SUM_OF_SIZES, LARGEST_SIZE

    enum RoughGap:
        PLAIN_GAP, SCALED_GAP, PERIODIC_GAP

    struct Space:
        const void* points
        Py_ssize_t stride, width
        const double* scale
        const double* half_box

    struct Lanes:
        double of[PACKET_SIZE]

    struct Filter:
        const int32_t* rows
        const uint8_t* mask
        const int64_t* labels
        int64_t lane_labels[PACKET_SIZE]

    struct Packet:
        Lanes limits
        Py_ssize_t count
        const Filter* filter
        Lanes coordinates[MOST_TREE_COLUMNS]

    struct Fork:
        uint16_t near_lanes, far_lanes
        int near

    struct Span:
        int32_t start, stop

    struct Shortlist:
        Lanes* keys
        Py_ssize_t slots, wanted
        uint64_t position_mask
        double ratio, pad, lowest_limit

    struct NormFormula:
        const void* weights
        const void* half_box
        cpp_bool takes_root
        double lowest_sum

    struct WalkFunctions:
        Fork (*fork)(const Space*, const Packet*, const double*, Lanes*) noexcept nogil
        unsigned (*open_lanes)(const Packet*, const Lanes*) noexcept nogil
        void (*offer)(const Space*, Packet*, unsigned, Span, const Shortlist*) noexcept nogil
        Py_ssize_t (*scan)(
            const Space*, const Packet*, Py_ssize_t, const Span*, Py_ssize_t, double, int32_t*,
            cpp_bool*,
        ) noexcept nogil
        Py_ssize_t (*scan_box)(
            const Space*, const double*, double, const Span*, Py_ssize_t, int32_t*
        ) noexcept nogil
        void (*copy_points)(
            const Space*, const int32_t*, Py_ssize_t, void*, Py_ssize_t
        ) noexcept nogil
        cpp_bool (*score)(
            const Space*, const NormFormula*, const Packet*, Py_ssize_t, const int32_t*,
            Py_ssize_t, double*,
        ) noexcept nogil
        Py_ssize_t (*score_spans)(
            const Space*, const NormFormula*, const Packet*, Py_ssize_t, const Span*, Py_ssize_t,
            double, double*,
        ) noexcept nogil
        void (*score_arcs)(
            const Space*, const Packet*, Py_ssize_t, const int32_t*, Py_ssize_t, double*
        ) noexcept nogil
        void (*rank)(const int32_t*, Py_ssize_t, int32_t*) noexcept nogil

    struct BuildFunctions:
        void (*extent)(const void*, Py_ssize_t, double*) noexcept nogil
        Py_ssize_t (*mark)(const void*, Py_ssize_t, double, uint16_t*) noexcept nogil
        void (*separate)(void*, Py_ssize_t, const uint16_t*, void*) noexcept nogil
        void (*separate_rows)(void*, Py_ssize_t, const uint16_t*, void*) noexcept nogil

    struct TreeWalkTable:
        WalkFunctions by[2][3][3]

    struct TreeBuildTable:
        BuildFunctions by[2]

    int count_bits(unsigned)

    const TreeWalkTable* tree_walk_loops(Target)
    const TreeBuildTable* tree_build_loops(Target)
