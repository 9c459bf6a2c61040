"""Clusters of dense rows, held as their centres.

A centre is the cluster's first row plus an offset. The difference between two centres is then as
accurate as the clusters are small, however far they lie from the origin or from the other rows.
"""

import numpy as np

cimport cython
from libc.float cimport DBL_EPSILON, DBL_MIN, FLT_EPSILON, FLT_MIN
from libc.math cimport INFINITY, ldexp, sqrt
from libc.stdint cimport int64_t
from libcpp.atomic cimport atomic

from mathops._base.runtime cimport ceil_div, round_up
from mathops._cluster.cpu.merging cimport (
    REBUILD, SEARCH, Clusters, Merge, Nearest, divisor, may_choose, offer,
)
from mathops._simd.cluster_api cimport (
    PanelHit, PanelHits, kPanelBytes, kPanelQueries, typed,
)

from mathops._base.memory import aligned_empty
from mathops._base.sampling import spread_over

cdef enum:
    BLOCK_QUERIES = 64  # share each run of panels, so that memory keeps up with the arithmetic
    TASKS_PER_THREAD = 16  # rounds are short, and the threads idle while the last task finishes
    RUN_BYTES = 128 * 1024  # a run of panels stays in the level 2 cache
    MOST_EMPTY = 16  # the panels are packed again when one slot in this many is empty
    # A search scores about a dozen pairs. With this many more, and one in SCORED_SHARE of those
    # multiplied, float32 is too coarse, and products at half the speed are the cheaper.
    USUAL_SCORES = 64
    SCORED_SHARE = 128
    TRIAL_QUERIES = 16
    SAMPLE_ROWS = 255  # give a median that no stray rows can drag away

cdef double PANEL_NANOSECONDS_PER_BYTE = 0.02  # for one query; eight take about twice as long
cdef double ABOVE_ALL_COSTS = 2.0**64  # in the panels, where infinity would make NaNs
cdef double COLUMN_NANOSECONDS = 2  # to move or to place a centre


cdef class Centroids(Clusters):
    """`points` has a row of anchors and offsets for each cluster, and is changed.

    Each column's differences are multiplied by its entry of `scales`, which makes them at most 1 in
    units of 2**exponent.
    """

    def __init__(self, str method, points, sizes, scales, int exponent, int threads):
        self.set_up(method, sizes, threads)
        self.points, self.depth = points, len(scales)
        self.scales = np.ldexp(scales, SCALED_EXPONENT - exponent)
        self.unit = ldexp(1, exponent - SCALED_EXPONENT)
        self.apply_nanoseconds = COLUMN_NANOSECONDS * (self.depth + 16)

    cdef double cost_of(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
        return self.loops.squared_distance(
            &self.points[a, 0], &self.points[b, 0], &self.scales[0], self.depth
        ) / (divisor(self.method, self.sizes[a]) + divisor(self.method, self.sizes[b]))

    cdef void apply(self, Py_ssize_t index, int thread) noexcept nogil:
        cdef const Merge* merge = &self.merges[index]
        cdef Py_ssize_t a = merge.kept, b = merge.dropped, k, depth = self.depth
        for k in range(depth):
            self.points[a, depth + k] += merge.dropped_share * (
                (self.points[b, k] - self.points[a, k])
                + (self.points[b, depth + k] - self.points[a, depth + k])
            )

    cdef double height_of(self, double cost) noexcept nogil:
        return sqrt(cost) * self.unit


@cython.final
cdef class BruteForceCentroids(Centroids):
    """Searches all pairs by a matrix product in float32, which leaves few to be scored.

    b may beat a's best so far only if |a|^2 + |b|^2 - 2 a.b <= best (l_a + l_b), for their
    divisors l. That is one product, of (b, |b|^2, l_b) in a slot of a panel with the query
    (-2a, 1, -best), which starts from |a|^2 - best l_a. Both squares are lowered and `best` is
    raised by more than all rounding, so no winner is missed.
    """

    cdef float[::1] narrow  # the panels, and then each thread's queries
    cdef double[::1] wide
    cdef readonly bint is_wide
    cdef double slack, least
    cdef const double[::1] origin
    cdef Py_ssize_t lanes, lines, slot_count, panel_count, staging
    cdef Py_ssize_t[::1] slot_of, cluster_in
    cdef Py_ssize_t query_count, block_queries, parts
    cdef Nearest[:, ::1] found_in_part
    cdef atomic[int64_t] scored
    cdef double products, searches

    def __init__(self, str method, points, sizes, scales, int exponent, int threads):
        Centroids.__init__(self, method, points, sizes, scales, exponent, threads)
        sample = points[::len(points) // SAMPLE_ROWS + 1, :self.depth]
        self.origin = np.sort(sample, axis=0)[len(sample) // 2]
        self.lines = self.depth + 2
        self.slot_of = np.empty(self.count, np.intp)
        self.cluster_in = np.arange(self.count, dtype=np.intp)
        self.slot_count = self.count
        self.found_in_part = np.empty((threads, BLOCK_QUERIES), self.nearest.base.dtype)
        self.make_panels(False)
        self.try_float32()

    cdef int try_float32(self) except -1:
        """Search for a few, so that float32 is found too coarse before all are searched."""
        everyone, self.queries = self.queries, spread_over(self.count, TRIAL_QUERIES)
        self.search_all(len(self.queries))
        self.queries = everyone
        return self.make_panels(True) if self.is_too_coarse() else 0

    cdef inline bint is_too_coarse(self) noexcept nogil:
        return not self.is_wide and self.scored.load() > (
            USUAL_SCORES * self.searches + self.products / SCORED_SHARE
        )

    cdef int make_panels(self, bint is_wide) except -1:
        dtype = np.dtype(np.float64 if is_wide else np.float32)
        self.is_wide, self.lanes = is_wide, kPanelBytes // dtype.itemsize
        self.slack = 2 * (self.depth + 32) * (DBL_EPSILON if is_wide else FLT_EPSILON)
        self.least = 4 * self.lines * (DBL_MIN if is_wide else FLT_MIN)  # what may underflow
        self.staging = round_up(self.slot_count, self.lanes) * self.lines
        size = self.staging + self.threads * BLOCK_QUERIES * (self.lines + 1)
        values = aligned_empty((size,), dtype)
        values.fill(0)
        self.narrow, self.wide = (None, values) if is_wide else (values, None)
        return self.fill_panels()

    cdef inline void put(self, Py_ssize_t place, double value) noexcept nogil:
        if self.is_wide:
            self.wide[place] = value
        else:
            self.narrow[place] = <float>value

    cdef inline double get(self, Py_ssize_t place) noexcept nogil:
        return self.wide[place] if self.is_wide else self.narrow[place]

    cdef inline const void* address(self, Py_ssize_t place) noexcept nogil:
        return <const void*>&self.wide[place] if self.is_wide else <const void*>&self.narrow[place]

    cdef inline Py_ssize_t place_of(self, Py_ssize_t slot) noexcept nogil:
        return slot // self.lanes * self.lanes * self.lines + slot % self.lanes

    cdef int fill_panels(self) except -1 nogil:
        cdef Py_ssize_t slot, cluster, kept = 0
        for slot in range(self.slot_count):
            cluster = self.cluster_in[slot]
            if self.sizes[cluster]:
                self.cluster_in[kept], self.slot_of[cluster] = cluster, kept
                kept += 1
        self.slot_count, self.panel_count = kept, ceil_div(kept, self.lanes)
        for slot in range(kept, self.panel_count * self.lanes):
            self.clear(slot)
        return self.spread(REBUILD, kept, self.apply_nanoseconds)

    cdef inline void clear(self, Py_ssize_t slot) noexcept nogil:
        self.put(self.place_of(slot) + self.depth * self.lanes, INFINITY)

    cdef void rebuild(self, Py_ssize_t slot, int thread) noexcept nogil:
        cdef Py_ssize_t cluster = self.cluster_in[slot], place = self.place_of(slot), k
        cdef double anchor, x, scale, square = 0, anchor_square = 0
        cdef double shrink = ldexp(1, -SCALED_EXPONENT)
        for k in range(self.depth):
            scale = self.scales[k] * shrink
            anchor = (self.points[cluster, k] - self.origin[k]) * scale
            x = anchor + self.points[cluster, self.depth + k] * scale
            self.put(place + k * self.lanes, x)
            square += x * x
            anchor_square += anchor * anchor
        place += self.depth * self.lanes
        self.put(place, square - self.slack * (square + anchor_square) - self.least)
        self.put(place + self.lanes, divisor(self.method, self.sizes[cluster]))

    cdef void apply(self, Py_ssize_t index, int thread) noexcept nogil:
        Centroids.apply(self, index, thread)
        self.rebuild(self.slot_of[self.merges[index].kept], thread)
        self.clear(self.slot_of[self.merges[index].dropped])

    cdef int search_all(self, Py_ssize_t query_count) except -1 nogil:
        """A task is a block of queries against all panels, or against a part if they are few."""
        cdef Py_ssize_t left = self.count - self.merge_count, k, part, cluster
        cdef Py_ssize_t tasks = TASKS_PER_THREAD * self.threads if self.threads > 1 else 1
        cdef double nanoseconds = (
            PANEL_NANOSECONDS_PER_BYTE * self.panel_count * self.lines * kPanelBytes
        )
        cdef Nearest found
        if self.is_too_coarse():
            with gil:
                self.make_panels(True)
        elif self.slot_count - left > self.slot_count // MOST_EMPTY:
            self.fill_panels()
        self.query_count, self.parts = query_count, 1
        self.block_queries = min(
            round_up(query_count // tasks + 1, kPanelQueries), BLOCK_QUERIES
        )
        if query_count <= BLOCK_QUERIES:
            self.block_queries = BLOCK_QUERIES
            nanoseconds *= (query_count + 3) / 4.0
            self.parts = self.threads_for(nanoseconds)
        else:
            nanoseconds *= self.block_queries / 4.0
        self.searches += query_count * self.parts
        self.products += <double>query_count * left
        self.spread(
            SEARCH, ceil_div(query_count, self.block_queries) * self.parts,
            nanoseconds / self.parts,
        )
        for part in range(1, self.parts):
            for k in range(query_count):
                cluster, found = self.queries[k], self.found_in_part[part, k]
                offer(&self.nearest[cluster], cluster, found.cluster, found.cost)
        return 0

    cdef void search(self, Py_ssize_t item, int thread) noexcept nogil:
        cdef Py_ssize_t part = item % self.parts, first = item // self.parts * self.block_queries
        cdef Py_ssize_t count = min(self.block_queries, self.query_count - first)
        cdef Py_ssize_t group_size = kPanelQueries * (self.lines + 1)
        cdef Py_ssize_t staged = self.staging + thread * BLOCK_QUERIES * (self.lines + 1)
        cdef Py_ssize_t run = max(RUN_BYTES // (self.lines * kPanelBytes), 1)
        cdef Py_ssize_t start, stop = self.panel_count * part // self.parts
        cdef Py_ssize_t end = self.panel_count * (part + 1) // self.parts, k, place, group
        cdef Nearest best[BLOCK_QUERIES]
        for k in range(round_up(count, kPanelQueries)):
            place = staged + k // kPanelQueries * group_size + k % kPanelQueries
            if k < count:
                best[k] = self.first_guess(self.queries[first + k])
                self.stage(place, self.queries[first + k], best[k].cost)
            else:
                self.put(place + self.lines * kPanelQueries, INFINITY)
        while stop < end and not (count > 1 and self.should_stop(thread)):
            start, stop = stop, min(stop + run, end)
            for group in range(ceil_div(count, kPanelQueries)):
                k = group * kPanelQueries
                self.search_panels(
                    staged + group * group_size, first + k, min(count - k, kPanelQueries),
                    &best[k], start, stop,
                )
        for k in range(count):
            if part:
                self.found_in_part[part, k] = best[k]
            else:
                self.nearest[self.queries[first + k]] = best[k]

    cdef Nearest first_guess(self, Py_ssize_t cluster) noexcept nogil:
        """Try the slot on either side. In sorted rows every pair would else be the best yet."""
        cdef Nearest best = Nearest(ldexp(ABOVE_ALL_COSTS, 2 * SCALED_EXPONENT), -1)
        cdef Py_ssize_t side, step, slot, other
        for side in range(2):
            step = 2 * side - 1
            slot = self.slot_of[cluster] + step
            while 0 <= slot < self.slot_count and not self.sizes[self.cluster_in[slot]]:
                slot += step
            if 0 <= slot < self.slot_count and may_choose(self, cluster, self.cluster_in[slot]):
                other = self.cluster_in[slot]
                offer(&best, cluster, other, self.cost_of(cluster, other))
        return best

    cdef void stage(self, Py_ssize_t place, Py_ssize_t cluster, double cost) noexcept nogil:
        cdef Py_ssize_t own = self.place_of(self.slot_of[cluster]), k
        for k in range(self.depth):
            self.put(place + k * kPanelQueries, -2 * self.get(own + k * self.lanes))
        self.put(place + self.depth * kPanelQueries, 1)
        self.stage_limit(place, cluster, cost)

    cdef void stage_limit(self, Py_ssize_t place, Py_ssize_t cluster, double cost) noexcept nogil:
        cdef Py_ssize_t own = self.place_of(self.slot_of[cluster]) + self.depth * self.lanes
        cdef double limit = cost * ldexp(1, -2 * SCALED_EXPONENT) * (1 + self.slack)
        place += (self.depth + 1) * kPanelQueries
        self.put(place, -limit)
        self.put(place + kPanelQueries, self.get(own) - limit * self.get(own + self.lanes))

    cdef void search_panels(
        self, Py_ssize_t staged, Py_ssize_t first, Py_ssize_t count, Nearest* best,
        Py_ssize_t panel, Py_ssize_t stop,
    ) noexcept nogil:
        cdef PanelHits found
        cdef PanelHit hit
        cdef double limits[kPanelQueries]  # that the products were made with
        cdef double limit_change, grow = ldexp(1, 2 * SCALED_EXPONENT)
        cdef Py_ssize_t k, cluster, other, scored = 0
        while True:
            panel = typed(self.loops, kPanelBytes // self.lanes).find_hits(
                self.address(0), self.lines, panel, stop, self.address(staged), count, &found
            )
            if panel >= stop:
                break
            for k in range(count):
                limits[k] = best[k].cost
            for k in range(found.count):
                hit = found.hits[k]
                cluster = self.queries[first + hit.query]
                other = self.cluster_in[panel * self.lanes + hit.lane]
                limit_change = (best[hit.query].cost - limits[hit.query]) * (
                    divisor(self.method, self.sizes[cluster])
                    + divisor(self.method, self.sizes[other])
                )
                # The best may have moved on since the product was made.
                if hit.product * grow <= limit_change and may_choose(self, cluster, other):
                    offer(&best[hit.query], cluster, other, self.cost_of(cluster, other))
                    scored += 1
            for k in range(count):
                if best[k].cost < limits[k]:
                    self.stage_limit(staged + k, self.queries[first + k], best[k].cost)
            panel += 1
        if scored:
            self.scored.fetch_add(scored)
