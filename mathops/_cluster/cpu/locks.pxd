# Spin locks by number. Several numbers share each lock.
from libc.stdint cimport int32_t

from mathops._pairs.spin_lock cimport lock as lock_word, unlock as unlock_word


cdef enum:
    LOCK_COUNT = 1 << 14  # so that two threads seldom want the same cache line


cdef struct Locks:
    int32_t held[LOCK_COUNT]


cdef inline void lock(Locks* locks, size_t number) noexcept nogil:
    lock_word(&locks.held[number % LOCK_COUNT])


cdef inline void unlock(Locks* locks, size_t number) noexcept nogil:
    unlock_word(&locks.held[number % LOCK_COUNT])
