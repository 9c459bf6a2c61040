# Declarations of cluster_api.h, which documents them.
from libc.stdint cimport int32_t, int64_t
from libcpp cimport bool as cpp_bool

from mathops._simd.targets cimport Target


cdef extern from "_simd/cluster_api.h" namespace "mathops" nogil:
    enum:
        kPanelBytes, kPanelQueries

    struct PanelHit:
        int32_t query, lane
        double product

    struct PanelHits:
        Py_ssize_t count
        PanelHit* hits

    struct TypedClusterFunctions:
        double (*smallest)(const void*, Py_ssize_t) noexcept nogil
        double (*largest_size)(const void*, Py_ssize_t) noexcept nogil
        double (*add_and_sum)(const void*, Py_ssize_t, double*) noexcept nogil
        Py_ssize_t (*find_hits)(const void*, Py_ssize_t, Py_ssize_t, Py_ssize_t, const void*,
                                Py_ssize_t, PanelHits*) noexcept nogil

    struct EdgeEnds:
        const double* limits
        const int64_t* components

    struct ClusterFunctions:
        TypedClusterFunctions narrow, wide
        cpp_bool (*are_finite)(const double*, Py_ssize_t) noexcept nogil
        void (*widen)(const float*, Py_ssize_t, double*) noexcept nogil
        double (*squared_distance)(const double*, const double*, const double*,
                                   Py_ssize_t) noexcept nogil
        Py_ssize_t (*select_edges)(const double*, Py_ssize_t, EdgeEnds, EdgeEnds,
                                   int32_t*) noexcept nogil

    const ClusterFunctions* cluster_loops(Target)


cdef inline const TypedClusterFunctions* typed(
    const ClusterFunctions* loops, Py_ssize_t itemsize
) noexcept nogil:
    return &loops.wide if itemsize == sizeof(double) else &loops.narrow
