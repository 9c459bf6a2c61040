from libc.stdint cimport int64_t, uintptr_t
from libcpp.atomic cimport atomic

from mathops._simd.targets cimport Target


cdef extern from "_simd/prefetch.h" namespace "mathops" nogil:
    void prefetch(const void* address)
    void prefetch(uintptr_t address)


cdef enum:
    CACHE_LINE = 64
    HUGE_PAGE = 1 << 21  # two threads that first touch the same one wait for each other
    TASKS_PER_THREAD = 4  # so that a thread that starts late or runs slowly holds up no other


ctypedef long double long_double

ctypedef fused real:
    float
    double
    long_double


cdef Target target() noexcept nogil


cdef class Job:
    cdef atomic[int64_t] next_task, busy_threads, units_done
    cdef atomic[int] stopped, out_of_memory
    cdef bint polls
    cdef double next_poll
    cdef int64_t units_reported
    cdef object error, report

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil
    cdef int execute(self, Py_ssize_t task_count, int threads) except -1
    cdef void execute_holding_gil(self, Py_ssize_t task_count, int threads) noexcept
    cdef void lead(self, Py_ssize_t task_count, int threads) noexcept nogil
    cdef bint should_stop(self, int thread) noexcept nogil
    cdef void stop(self) noexcept nogil
    cdef void fail_for_memory(self) noexcept nogil
    cdef void work(self, Py_ssize_t task_count, int thread) noexcept nogil
    cdef void poll(self) noexcept


cdef class RangeJob(Job):
    cdef Py_ssize_t size, task_size, task_count
    cdef int threads

    cdef void cut(
        self, Py_ssize_t size, int threads, Py_ssize_t smallest, Py_ssize_t largest
    ) noexcept
    cdef int run_all(self) except -1
    cdef void run_range(self, Py_ssize_t task, Py_ssize_t start, Py_ssize_t stop) noexcept nogil


cdef inline Py_ssize_t ceil_div(Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    return (a + b - 1) // b


cdef inline Py_ssize_t round_up(Py_ssize_t a, Py_ssize_t step) noexcept nogil:
    return ceil_div(a, step) * step


cdef inline Py_ssize_t clamp(
    Py_ssize_t value, Py_ssize_t low, Py_ssize_t high
) noexcept nogil:
    return max(low, min(value, high))


cdef inline Py_ssize_t first_row_from(
    const int64_t* indptr, Py_ssize_t row_count, int64_t work
) noexcept nogil:
    """Split rows by work, where each row and each entry counts one.

    Return the first row with at least `work` before it.
    """
    cdef Py_ssize_t low = 0, high = row_count, middle
    while low < high:
        middle = (low + high) // 2
        if indptr[middle] + middle < work:
            low = middle + 1
        else:
            high = middle
    return low


cdef inline void add_exactly(real* total, real* carry, real x) noexcept nogil:
    """Knuth's two-sum: `carry` collects what the additions round away."""
    cdef real updated = total[0] + x
    cdef real absorbed = updated - total[0]
    carry[0] += (total[0] - (updated - absorbed)) + (x - absorbed)
    total[0] = updated
