# Spin locks by number, for updates of a few nanoseconds. Several numbers share each lock.
from libcpp.atomic cimport atomic, memory_order


cdef enum:
    LOCK_COUNT = 1 << 14  # so that two threads seldom want the same cache line


cdef struct Locks:
    atomic[int] held[LOCK_COUNT]


cdef inline void lock(Locks* locks, size_t number) noexcept nogil:
    while locks.held[number % LOCK_COUNT].exchange(1, memory_order.memory_order_acquire):
        pass


cdef inline void unlock(Locks* locks, size_t number) noexcept nogil:
    locks.held[number % LOCK_COUNT].store(0, memory_order.memory_order_release)
