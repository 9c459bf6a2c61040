from mathops._base.runtime cimport target
from mathops._distance.cpu.engine cimport Source, Workspace
from mathops._simd.cluster_api cimport cluster_loops


cdef inline double* widen(
    Source source, Workspace* w, Py_ssize_t count, double* room
) noexcept nogil:
    """Return the workspace's distances as float64, in `room` unless they are so already."""
    if source.kernel.itemsize == sizeof(double):
        return <double*>w.values
    if source.kernel.itemsize == sizeof(float):
        cluster_loops(target()).widen(<const float*>w.values, count, room)
    else:
        source.kernel.functions.convert(w.values, count, sizeof(double), room, 1)
    return room
