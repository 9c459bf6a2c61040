"""Counts distances between edges, however those are spaced."""

import numpy as np

from mathops._base.memory import needing_memory

cimport cython
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, NAN, ldexp, nextafter
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy

from mathops._base.runtime cimport CACHE_LINE, Job, target
from mathops._pairs.consumer cimport Consumer
from mathops._simd.statistics_api cimport Buckets, statistics_loops

cdef enum:
    BUCKETS_PER_BIN = 256  # few distances then share a bucket with an edge
    MOST_BUCKETS = 1 << 17
    PAIRS_PER_BUCKET = 32  # that repay the making of a bucket
    OCTAVES = 32  # below the last edge, that the buckets cover at most
    FRACTION_BITS = 52
    RUN = 256  # distances whose buckets are found at a time
    COPIES = 4  # of each counter, so that a run of equal distances does not wait on one
    LEVEL_BITS = 5  # the most that keep a product of digits within an int64


cdef inline int64_t bits_of(double x) noexcept nogil:
    cdef int64_t bits
    memcpy(&bits, &x, sizeof(bits))
    return bits


cdef class Binning(Consumer):
    """A distance's slot is the number of edges that it reaches. The outer two slots are not bins.

    A look-up table finds the slot. Positive floats are ordered like their bits, so their leading
    bits number buckets that are equally fine at every scale. A bucket holds its slot, or the
    complement of its first slot if an edge divides it. The first and last buckets take everything
    beyond the others.

    A subclass defines `add_run` and `add_to_slot`.
    """

    cdef const double[::1] edges
    cdef Buckets buckets
    cdef const int32_t[::1] slots  # by bucket

    def __init__(self, setup, edges):
        Consumer.__init__(self, setup)
        self.has_fixed_limits = True
        with np.errstate(all="ignore"):
            self.widest_whole = np.fmax.reduce(np.diff(edges), initial=0)
        cdef double last_edge = edges.max(), pair_count = setup.search.pair_count
        # The last bin is closed. Nothing reaches a NaN, and it sorts last.
        end = nextafter(last_edge, INFINITY) if last_edge < INFINITY else NAN
        self.edges = edges = np.append(edges[:len(edges) - 1], end)

        inner = edges[(edges > 0) & (edges < DBL_MAX / 2)]
        cdef double high = inner.max() if len(inner) else 1
        cdef double low = max(inner.min(initial=high), high / 2.0**OCTAVES)
        affordable = int(pair_count / PAIRS_PER_BUCKET) + 1
        wanted = min(BUCKETS_PER_BIN * len(edges), affordable, MOST_BUCKETS)
        shift = min(((bits_of(high) - bits_of(low)) // wanted).bit_length(), FRACTION_BITS)
        numbers = np.arange(bits_of(low) >> shift, (bits_of(high) >> shift) + 2, dtype=np.int64)
        self.buckets = Buckets(numbers[0] - 1, len(numbers), shift)
        starts = (numbers << shift).view(float)
        first = np.append(0, edges.searchsorted(starts, "right"))
        last = np.append(edges.searchsorted(starts, "left"), len(edges))
        self.slots = np.where(first == last, first, ~first).astype(np.int32)

    cdef void add_run(
        self, int thread, Py_ssize_t query, const int64_t* rows, const int64_t* buckets,
        const double* distances, Py_ssize_t count,
    ) noexcept nogil:
        pass

    cdef void add_to_slot(
        self, int thread, Py_ssize_t query, const int32_t* rows, Py_ssize_t count, Py_ssize_t slot
    ) noexcept nogil:
        pass

    cdef bint take(
        self, Job job, int thread, Py_ssize_t query, const int64_t* rows, const double* lower,
        const double* upper, Py_ssize_t count,
    ) noexcept nogil:
        cdef int64_t buckets[RUN]
        cdef Py_ssize_t at, size, start = 0
        cdef int32_t row
        cdef double distance
        while lower == upper and start < count:
            size = min(count - start, <Py_ssize_t>RUN)
            statistics_loops(target()).find_buckets(lower + start, size, self.buckets, buckets)
            self.add_run(
                thread, query, rows + start if rows else NULL, buckets, lower + start, size
            )
            start += size
        for at in range(start, count):
            row = <int32_t>rows[at]
            if not self.take_whole(thread, query, &row, 1, lower[at], upper[at]):
                self.scorer.score(job, thread, query, rows + at, 1, &distance)
                self.take_whole(thread, query, &row, 1, distance, distance)
        return False

    cdef bint take_whole(
        self, int thread, Py_ssize_t query, const int32_t* rows, Py_ssize_t count, double lower,
        double upper,
    ) noexcept nogil:
        cdef Py_ssize_t slot = self.slot_of(lower)
        if not (lower <= upper and slot == self.slot_of(upper)):
            return False
        if 0 < slot < self.edges.shape[0]:
            self.add_to_slot(thread, query, rows, count, slot)
        return True

    cdef inline Py_ssize_t slot_of(self, double distance) noexcept nogil:
        cdef int64_t bucket = (max(bits_of(distance), 0) >> self.buckets.shift) - self.buckets.first
        bucket = min(max(bucket, 0), self.buckets.last)
        return self.settle(self.slots[bucket], &bucket, &distance, 0)

    cdef inline Py_ssize_t settle(
        self, Py_ssize_t slot, const int64_t* buckets, const double* distances, Py_ssize_t k
    ) noexcept nogil:
        return slot if slot >= 0 else self.search_bucket(buckets[k], distances[k])

    cdef inline Py_ssize_t first_slot(self, Py_ssize_t bucket) noexcept nogil:
        return max(self.slots[bucket], ~self.slots[bucket])

    cdef Py_ssize_t search_bucket(self, Py_ssize_t bucket, double distance) noexcept nogil:
        cdef Py_ssize_t low = self.first_slot(bucket), high = self.edges.shape[0], middle
        cdef bint is_reached
        if distance != distance:
            return 0
        if bucket < self.buckets.last:
            high = self.first_slot(bucket + 1)
        while low < high:
            middle = (low + high) // 2
            is_reached = distance >= self.edges[middle]
            low, high = middle + 1 if is_reached else low, high if is_reached else middle
        return low


@cython.final
cdef class Histogram(Binning):
    cdef int64_t[:, :, ::1] counters  # by thread, slot and copy

    def __init__(self, setup, edges):
        Binning.__init__(self, setup, edges)
        self.ignores_rows = True
        self.counters = np.zeros((self.threads, len(edges) + CACHE_LINE, COPIES), np.int64)

    cdef void add_run(
        self, int thread, Py_ssize_t query, const int64_t* rows, const int64_t* buckets,
        const double* distances, Py_ssize_t count,
    ) noexcept nogil:
        """Look up a few before counting any: a load may wait to know where earlier stores go."""
        cdef const int32_t* slots = &self.slots[0]
        cdef int64_t* counters = &self.counters[thread, 0, 0]
        cdef Py_ssize_t k = 0, a, b, c, d
        while k + COPIES <= count:
            a, b = slots[buckets[k]], slots[buckets[k + 1]]
            c, d = slots[buckets[k + 2]], slots[buckets[k + 3]]
            if (a | b | c | d) < 0:
                a = self.settle(a, buckets, distances, k)
                b = self.settle(b, buckets, distances, k + 1)
                c = self.settle(c, buckets, distances, k + 2)
                d = self.settle(d, buckets, distances, k + 3)
            counters[a * COPIES] += 1
            counters[b * COPIES + 1] += 1
            counters[c * COPIES + 2] += 1
            counters[d * COPIES + 3] += 1
            k += COPIES
        for k in range(k, count):
            counters[self.settle(slots[buckets[k]], buckets, distances, k) * COPIES] += 1

    cdef void add_to_slot(
        self, int thread, Py_ssize_t query, const int32_t* rows, Py_ssize_t count, Py_ssize_t slot
    ) noexcept nogil:
        self.counters[thread, slot, 0] += count

    def counts(self):
        return np.asarray(self.counters)[:, 1:len(self.edges)].sum(axis=(0, 2))


cdef struct Weight:
    double digits  # 0, or of a size from 1 to 2^LEVEL_BITS
    int64_t level


cdef struct Wide:  # an integer of 128 bits
    uint64_t low
    int64_t high


cdef inline void add_wide(Wide* total, uint64_t low, int64_t high) noexcept nogil:
    total.low += low
    total.high += high + (total.low < low)


cdef inline void add_product(Wide* total, double factor, double digits) noexcept nogil:
    cdef int64_t product = <int64_t>(factor * digits)
    add_wide(total, <uint64_t>product, product >> 63)


cdef class Weights:
    """Each is its digits times ``2 ** (exponent + LEVEL_BITS * level)``, with no rounding."""

    cdef Weight[::1] parts
    cdef int exponent, level_count

    def __init__(self, weights):
        is_zero, exponents = weights == 0, np.frexp(weights)[1]
        highest = 0 if is_zero.all() else exponents[~is_zero].max()
        # The top level is full, and so holds most weights.
        depths = np.where(is_zero, 0, (highest - exponents) // <int>LEVEL_BITS)
        self.level_count = depths.max() + 1
        self.exponent = highest - <int>LEVEL_BITS * self.level_count
        levels = self.level_count - 1 - depths
        self.parts = parts = np.empty(len(weights), [("digits", float), ("level", np.int64)])
        parts["digits"] = np.ldexp(weights, -self.exponent - <int>LEVEL_BITS * levels)
        parts["level"] = levels


@cython.final
cdef class WeightedHistogram(Binning):
    """Adds the products of weights as integers, so that their order does not matter.

    The rounded product of two weights' digits is an integer below 2^62, times 2^-52. A slot has
    a 128-bit total for each sum of two levels.
    """

    cdef Weights of_queries, of_candidates
    cdef Py_ssize_t level_count
    cdef Wide[:, ::1] totals  # by thread, and by slot and level

    def __init__(self, setup, edges, Weights of_queries, Weights of_candidates):
        Binning.__init__(self, setup, edges)
        self.of_queries, self.of_candidates = of_queries, of_candidates
        self.level_count = of_queries.level_count + of_candidates.level_count - 1
        shape = self.threads, (len(edges) + 1) * self.level_count + CACHE_LINE
        with needing_memory(
            shape[0] * shape[1] * sizeof(Wide), "a histogram of these weights",
            "use fewer bins or workers, or set the negligible weights to 0",
        ):
            self.totals = np.zeros(shape, [("low", np.uint64), ("high", np.int64)])

    cdef void add_run(
        self, int thread, Py_ssize_t query, const int64_t* rows, const int64_t* buckets,
        const double* distances, Py_ssize_t count,
    ) noexcept nogil:
        cdef const Weight* weights = &self.of_candidates.parts[0]
        cdef const int32_t* slots = &self.slots[0]
        cdef Wide* totals = &self.totals[thread, self.of_queries.parts[query].level]
        cdef double factor = self.of_queries.parts[query].digits * 2.0**FRACTION_BITS
        cdef Py_ssize_t k, level_count = self.level_count
        cdef Py_ssize_t[RUN] places
        cdef double[RUN] digits
        for k in range(count):  # all before any is added, as in `Histogram`
            places[k] = self.settle(slots[buckets[k]], buckets, distances, k) * level_count
            places[k] += weights[rows[k]].level
            digits[k] = weights[rows[k]].digits
        for k in range(count):
            add_product(&totals[places[k]], factor, digits[k])

    cdef void add_to_slot(
        self, int thread, Py_ssize_t query, const int32_t* rows, Py_ssize_t count, Py_ssize_t slot
    ) noexcept nogil:
        cdef const Weight* weights = &self.of_candidates.parts[0]
        cdef Weight own = self.of_queries.parts[query]
        cdef Wide* totals = &self.totals[thread, slot * self.level_count + own.level]
        cdef double factor = own.digits * 2.0**FRACTION_BITS
        cdef Py_ssize_t k, top = self.of_candidates.level_count - 1
        cdef Wide at_top = Wide(0, 0)  # in registers
        for k in range(count):
            if weights[rows[k]].level == top:
                add_product(&at_top, factor, weights[rows[k]].digits)
            else:
                add_product(&totals[weights[rows[k]].level], factor, weights[rows[k]].digits)
        add_wide(&totals[top], at_top.low, at_top.high)

    def counts(self):
        cdef double[::1] sums = np.zeros(len(self.edges) - 1)
        cdef int exponent = self.of_queries.exponent + self.of_candidates.exponent - FRACTION_BITS
        cdef Py_ssize_t slot, level, thread
        cdef Wide total, part
        cdef int64_t low
        for slot in range(1, len(self.edges)):
            for level in range(self.level_count):
                total = Wide(0, 0)
                for thread in range(self.threads):
                    part = self.totals[thread, slot * self.level_count + level]
                    add_wide(&total, part.low, part.high)
                low = <int64_t>total.low  # signed, or a small negative total would cancel
                sums[slot - 1] += ldexp(
                    (total.high + (low < 0)) * 2.0**64 + low, exponent + LEVEL_BITS * level
                )
        return np.asarray(sums)
