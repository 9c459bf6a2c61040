from libc.stdint cimport int64_t, uintptr_t
from libcpp.atomic cimport atomic

from mathops._simd.api cimport Target


cdef extern from "_simd/prefetch.h" namespace "mathops" nogil:
    void prefetch(const void* address)
    void prefetch(uintptr_t address)


cdef enum:
    CACHE_LINE = 64
    HUGE_PAGE = 1 << 21  # two threads that first touch the same one wait for each other


cdef const Target* target() noexcept nogil


cdef class Job:
    cdef atomic[int64_t] next_task, busy_threads, units_done
    cdef atomic[int] stopped, out_of_memory
    cdef bint polls
    cdef double next_poll
    cdef int64_t units_reported
    cdef object error, report

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil
    cdef int execute(self, Py_ssize_t task_count, int threads) except -1
    cdef bint should_stop(self, int thread) noexcept nogil
    cdef void stop(self) noexcept nogil
    cdef void fail_for_memory(self) noexcept nogil
    cdef void work(self, Py_ssize_t task_count, int thread) noexcept nogil
    cdef void poll(self) noexcept


cdef inline Py_ssize_t ceil_div(Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    return (a + b - 1) // b


cdef inline Py_ssize_t round_up(Py_ssize_t a, Py_ssize_t step) noexcept nogil:
    return ceil_div(a, step) * step


cdef inline Py_ssize_t clamp(
    Py_ssize_t value, Py_ssize_t low, Py_ssize_t high
) noexcept nogil:
    return max(low, min(value, high))
