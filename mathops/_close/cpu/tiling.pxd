# Cuts several arrays of one broadcast shape into small rectangles, in the order of memory.
cimport numpy as cnp
from libc.stdlib cimport llabs

from mathops._base.runtime cimport ceil_div

cdef enum:
    MOST_AXES = 66  # NumPy's 64, and the two that `arrange` may add
    MOST_STREAMS = 9  # six operands, the result, a flat index and a mask
    SHORT_RUN = 16  # a loop over fewer entries does not repay its start
    CROSSWISE_ROWS = 32  # several cache lines of an array that runs across the tile's rows

cdef struct Axis:
    Py_ssize_t length, step  # a tile spans `step` entries
    Py_ssize_t weight  # how far the axis moves through memory
    Py_ssize_t strides[MOST_STREAMS]

cdef struct Tiling:
    Axis axes[MOST_AXES]
    int axis_count
    int across, down  # the axes of a tile's columns and rows

cdef struct Place:
    Py_ssize_t rows, columns
    Py_ssize_t offsets[MOST_STREAMS]


cdef inline void begin_tiling(Tiling* tiling, tuple shape) except *:
    """Start with no streams. Axes are stored last first, as broadcasting aligns them."""
    cdef int i
    tiling.axis_count = len(shape)
    for i in range(tiling.axis_count):
        tiling.axes[i] = unit_axis()
        tiling.axes[i].length = shape[tiling.axis_count - 1 - i]


cdef inline Axis unit_axis() noexcept:
    cdef Axis axis
    cdef int stream
    axis.length, axis.step, axis.weight = 1, 1, 0
    for stream in range(MOST_STREAMS):
        axis.strides[stream] = 0
    return axis


cdef inline void add_array(Tiling* tiling, int stream, cnp.ndarray array) noexcept:
    cdef int i
    for i in range(array.ndim):
        if array.shape[array.ndim - 1 - i] > 1:
            tiling.axes[i].strides[stream] = array.strides[array.ndim - 1 - i]
            tiling.axes[i].weight += llabs(tiling.axes[i].strides[stream])


cdef inline void add_flat_index(Tiling* tiling, int stream) noexcept:
    """Add a stream whose offsets count entries in C order."""
    cdef Py_ssize_t stride = 1
    cdef int i
    for i in range(tiling.axis_count):
        tiling.axes[i].strides[stream] = stride
        stride *= tiling.axes[i].length


cdef inline bint continues(const Axis* inner, const Axis* outer) noexcept:
    cdef int stream
    for stream in range(MOST_STREAMS):
        if outer.strides[stream] != inner.strides[stream] * inner.length:
            return False
    return True


cdef inline void arrange(Tiling* tiling) noexcept:
    """Put the fastest axis first, and join axes that every stream walks as one."""
    cdef Axis* axes = tiling.axes
    cdef int i, j, count = 0
    for i in range(tiling.axis_count):
        j = i
        while j > 0 and axes[j].weight < axes[j - 1].weight:
            axes[j], axes[j - 1] = axes[j - 1], axes[j]
            j -= 1
    for i in range(tiling.axis_count):
        if count > 0 and continues(&axes[count - 1], &axes[i]):
            axes[count - 1].length *= axes[i].length
        elif axes[i].length > 1:
            axes[count] = axes[i]
            count += 1
    tiling.axis_count = max(count, 2)
    for i in range(count, 2):
        axes[i] = unit_axis()


cdef inline int crosswise_axis(Tiling* tiling, int array_count) noexcept:
    """Return an axis along which some array runs faster than along the first, or 0."""
    cdef const Axis* axes = tiling.axes
    cdef int stream, i, fastest = 0
    for stream in range(array_count):
        for i in range(1, tiling.axis_count):
            if 0 < llabs(axes[i].strides[stream]) < llabs(axes[fastest].strides[stream]):
                fastest = i
        if fastest:
            break
    return fastest


cdef inline Py_ssize_t cut(Tiling* tiling, int array_count, Py_ssize_t tile_size) noexcept:
    """Choose a tile of at most `tile_size` entries, and return the number of tiles."""
    cdef Axis* axes = tiling.axes
    cdef int i, down = crosswise_axis(tiling, array_count)
    cdef Py_ssize_t rows = min(CROSSWISE_ROWS, axes[down].length) if down else 1
    cdef Py_ssize_t count = 1
    axes[0].step = min(axes[0].length, tile_size // rows)
    down = max(down, 1)
    for i in range(1, tiling.axis_count):
        is_small = axes[0].step * axes[down].length < SHORT_RUN * SHORT_RUN
        if is_small and axes[i].length > axes[down].length:
            down = i
    axes[down].step = min(axes[down].length, tile_size // axes[0].step)
    tiling.across, tiling.down = 0, down
    if axes[0].step < min(SHORT_RUN, axes[down].step):
        tiling.across, tiling.down = down, 0
    for i in range(tiling.axis_count):
        count *= ceil_div(axes[i].length, axes[i].step)
    return count


cdef inline void locate(const Tiling* tiling, Py_ssize_t tile, Place* place) noexcept nogil:
    cdef const Axis* axis
    cdef Py_ssize_t count, start
    cdef int i, stream
    for stream in range(MOST_STREAMS):
        place.offsets[stream] = 0
    for i in range(tiling.axis_count):
        axis = &tiling.axes[i]
        count = ceil_div(axis.length, axis.step)
        start = tile % count * axis.step
        tile //= count
        for stream in range(MOST_STREAMS):
            place.offsets[stream] += start * axis.strides[stream]
        if i == tiling.across:
            place.columns = min(axis.step, axis.length - start)
        elif i == tiling.down:
            place.rows = min(axis.step, axis.length - start)
