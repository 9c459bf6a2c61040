"""Offers the nearest of the rows that share no column with a query, without visiting the rest."""

from mathops._pairs.inverted.geometry cimport stranger_distance


cdef class StrangerJob(Job):
    """`order` has the regular candidates by `keys`. No query needs more than `wanted` of them."""

    cdef void offer_strangers(self, const Visit* visit) noexcept nogil:
        cdef Py_ssize_t stop, start = 0, offered = 0
        cdef double distance
        while start < self.order.shape[0] and offered < self.wanted:
            distance = self.distance_at(visit, start)
            if distance > self.selector.limits[visit.query]:
                return
            stop = self.end_of_tie(visit, start, distance)
            offered += self.offer_tie(visit, start, stop, distance)
            start = stop

    cdef double distance_at(self, const Visit* visit, Py_ssize_t position) noexcept nogil:
        return stranger_distance(&self.geometry, visit.size, self.keys[self.order[position]])

    cdef Py_ssize_t end_of_tie(
        self, const Visit* visit, Py_ssize_t start, double distance
    ) noexcept nogil:
        """Find the first position that is farther, by doubling and then halving the step."""
        cdef Py_ssize_t step = 1, count = self.order.shape[0]
        if self.distance_at(visit, count - 1) == distance:
            return count
        while start + step < count and self.distance_at(visit, start + step) == distance:
            start += step
            step *= 2
        while step > 1:
            step //= 2
            if start + step < count and self.distance_at(visit, start + step) == distance:
                start += step
        return start + 1

    cdef Py_ssize_t offer_tie(
        self, const Visit* visit, Py_ssize_t start, Py_ssize_t stop, double distance
    ) noexcept nogil:
        """Offer at least the lowest-numbered strangers at these positions, and count them.

        Different sizes can round to one distance, as those of normalised rows do. Such a run is
        not in the order of its numbers, but if it is long, the lowest few soon turn up in that.
        """
        cdef double lowest = self.keys[self.order[start]], highest = self.keys[self.order[stop - 1]]
        cdef double length = stop - start
        cdef Py_ssize_t position, row, offered = 0
        if lowest < highest and length * length > <double>self.wanted * self.keys.shape[0]:
            for row in range(self.keys.shape[0]):
                if lowest <= self.keys[row] <= highest:
                    offered += self.offer_stranger(visit, row, distance)
                    if offered == self.wanted:
                        break
            return offered
        for position in range(start, stop):
            offered += self.offer_stranger(visit, self.order[position], distance)
            if offered == self.wanted and lowest == highest:
                break
        return offered

    cdef bint offer_stranger(self, const Visit* visit, int64_t row, double distance) noexcept nogil:
        if row < visit.first or visit.sums[row] >= visit.base:
            return False
        self.selector.offer(self, visit.thread, visit.query, row, distance, distance)
        return True
