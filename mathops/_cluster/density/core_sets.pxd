cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t
from libcpp.atomic cimport atomic, memory_order_relaxed

from mathops._base.runtime cimport RangeJob


# A member's state is its parent, if it is a core row and has one. Otherwise it is one of these.
cdef enum:
    ROOT = -1
    ALONE = -2  # known to have no neighbour
    UNCLAIMED = -3
    CLAIMED = -4  # less the root of the cluster whose border it is on


@cython.final
cdef class CoreSets(RangeJob):
    cdef int32_t[::1] states
    cdef const int32_t[::1] rows
    cdef int64_t[::1] labels
    cdef uint8_t[::1] marks

    cdef inline int32_t state_of(self, Py_ssize_t member) noexcept nogil:
        return (<atomic[int32_t]*>&self.states[member]).load(memory_order_relaxed)

    cdef inline void set_state(self, Py_ssize_t member, int32_t state) noexcept nogil:
        (<atomic[int32_t]*>&self.states[member]).store(state, memory_order_relaxed)

    cdef inline bint replace(self, Py_ssize_t member, int32_t old, int32_t new) noexcept nogil:
        return (<atomic[int32_t]*>&self.states[member]).compare_exchange_strong(old, new)

    cdef inline bint is_core(self, Py_ssize_t member) noexcept nogil:
        return self.state_of(member) >= ROOT

    cdef inline int32_t root_of(self, int32_t core) noexcept nogil:
        """Halve the path on the way. Any ancestor is a right parent, whichever thread stores it."""
        cdef int32_t parent, grandparent
        while True:
            parent = self.state_of(core)
            if parent == ROOT:
                return core
            grandparent = self.state_of(parent)
            if grandparent == ROOT:
                return parent
            self.set_state(core, grandparent)
            core = grandparent

    cdef inline int32_t join(self, int32_t a, int32_t b) noexcept nogil:
        """Unite the sets of two core rows, and return the root."""
        while True:
            a, b = self.root_of(a), self.root_of(b)
            if self.rows[a] > self.rows[b]:
                a, b = b, a
            if a == b or self.replace(b, ROOT, a):
                return a

    cdef inline int32_t claim(self, int32_t border, int32_t core) noexcept nogil:
        """Offer a row the cluster of a core, once all are joined. Return the root that it has."""
        cdef int32_t state, root = self.root_of(core)
        while True:
            state = self.state_of(border)
            if state <= CLAIMED and self.rows[CLAIMED - state] <= self.rows[root]:
                return CLAIMED - state
            if self.replace(border, state, CLAIMED - root):
                return root
