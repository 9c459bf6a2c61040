cimport cython
cimport numpy as cnp

from mathops._distance.cpu.engine cimport Kernel
from mathops._simd.convert_api cimport Lane, Tile
from mathops._simd.distance.api cimport PrepareFunction, Strided


@cython.final
cdef class LazyRows:
    cdef readonly cnp.ndarray stored
    cdef readonly cnp.dtype dtype
    cdef readonly tuple steps
    cdef Tile tile
    cdef Lane lane
    cdef Py_ssize_t itemsize
    # The last step, and the rows that it starts from.
    cdef Kernel kernel
    cdef PrepareFunction function
    cdef LazyRows before

    cdef Strided read(self, Py_ssize_t start, Py_ssize_t count, char* room) noexcept nogil
    cdef Strided read_columns(
        self, Py_ssize_t start, Py_ssize_t count, Py_ssize_t first, Py_ssize_t depth, char* room
    ) noexcept nogil
