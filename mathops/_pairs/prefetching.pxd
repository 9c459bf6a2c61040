from libc.stdint cimport uintptr_t

from mathops._base.runtime cimport CACHE_LINE, prefetch


cdef inline void prefetch_range(const void* start, Py_ssize_t size) noexcept nogil:
    cdef uintptr_t line = <uintptr_t>start & ~<uintptr_t>(CACHE_LINE - 1)
    while line < <uintptr_t>start + size:
        prefetch(line)
        line += CACHE_LINE
