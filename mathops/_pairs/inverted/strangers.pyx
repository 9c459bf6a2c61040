"""Offers the nearest of the rows that share no column with a query, without visiting the rest."""

from mathops._pairs.inverted.geometry cimport stranger_distance

cdef enum:
    USUAL_NEIGHBORS = 16  # only decides between two ways through a long tie


cdef class StrangerJob(Job):
    """`order` has the regular candidates by `keys`."""

    cdef void offer_strangers(self, const Visit* visit) noexcept nogil:
        cdef Py_ssize_t stop, start = 0
        cdef double distance
        while start < self.order.shape[0]:
            distance = self.distance_at(visit, start)
            if distance > self.consumer.limits[visit.query]:
                return
            stop = self.end_of_tie(visit, start, distance)
            self.offer_tie(visit, start, stop, distance)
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

    cdef void offer_tie(
        self, const Visit* visit, Py_ssize_t start, Py_ssize_t stop, double distance
    ) noexcept nogil:
        """Offer the strangers at these positions, as far as the consumer wants higher numbers.

        Different sizes can round to one distance, as those of normalised rows do. Such a run is
        not in the order of its numbers, but if it is long, the lowest few soon turn up in that.
        """
        cdef double lowest = self.keys[self.order[start]], highest = self.keys[self.order[stop - 1]]
        cdef double length = stop - start
        cdef Py_ssize_t position, row
        if lowest < highest and length * length > <double>USUAL_NEIGHBORS * self.keys.shape[0]:
            for row in range(self.keys.shape[0]):
                if lowest <= self.keys[row] <= highest:
                    if not self.offer_stranger(visit, row, distance):
                        return
            return
        for position in range(start, stop):
            if not self.offer_stranger(visit, self.order[position], distance) and lowest == highest:
                return

    cdef bint offer_stranger(self, const Visit* visit, int64_t row, double distance) noexcept nogil:
        """Return False if neither this row nor a later one is wanted."""
        if not self.consumer.wants(visit.query, row, distance):
            return False
        if row >= visit.first and visit.sums[row] < visit.base:
            self.consumer.offer(self, visit.thread, visit.query, row, distance, distance)
        return True
