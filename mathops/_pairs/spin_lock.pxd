# A lock in one word, for work of a few microseconds at most.
from libc.stdint cimport int32_t
from libcpp.atomic cimport atomic, memory_order_release


cdef extern from "<thread>" namespace "std::this_thread" nogil:
    void yield_thread "std::this_thread::yield"()


cdef enum:
    SPINS_PER_YIELD = 256  # by then its holder has probably lost its core


cdef inline void lock(int32_t* is_held) noexcept nogil:
    cdef int spins = 0
    while (<atomic[int32_t]*>is_held).exchange(True):
        spins += 1
        if spins % SPINS_PER_YIELD == 0:
            yield_thread()


cdef inline void unlock(int32_t* is_held) noexcept nogil:
    (<atomic[int32_t]*>is_held).store(False, memory_order_release)
