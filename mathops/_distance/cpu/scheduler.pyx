"""Cuts a source's pairs into tasks, and hands their distances to a sink.

A task is a *band* of A's rows against a *part* of B's. The cuts follow from the source alone and
never from the threads, so a sink that sums each task apart gets the same bits on any number.
"""

from mathops._base.runtime cimport ceil_div, clamp, round_up


cdef enum:
    AMPLE_TASKS = 64  # a few for each of 16 threads
    POLL_NANOSECONDS = 50000  # of work between two readings of the clock
    PACKING_SHARED_BY = 128  # rows of A; packing a group then takes under a tenth of their time
    AMPLE_BAND_ROWS = 1024  # and for this many under a hundredth, while they stay in cache
    GROUPS_PER_PART = 8  # within a part, the next group is fetched while the tile computes
    SECTION_ROWS = 4096
    SECTION_BYTES = 128 * 1024 * 1024  # of results, so that a file has few dirty pages at once

# Shorter tasks feel the cost of starting one, and longer ones hold up the end of a job.
cdef double SHORTEST_TASK_NANOSECONDS = 2e4, LONGEST_TASK_NANOSECONDS = 1e6


cdef class Sink(Job):
    """A job that consumes a source's distances.

    A subclass defines `take`. It calls `attach` and `cut`, and executes `task_count` tasks.
    """

    cdef int attach(self, Source source, int threads, report) except -1:
        self.source, self.threads, self.report = source, threads, report
        self.workspaces = Workspaces.__new__(Workspaces, source, threads)
        return 0

    cdef Py_ssize_t pairs_per_task(self, double pair_count) noexcept:
        cdef double nanoseconds = pair_count * self.source.pair_cost / AMPLE_TASKS
        nanoseconds = max(SHORTEST_TASK_NANOSECONDS, min(nanoseconds, LONGEST_TASK_NANOSECONDS))
        return <Py_ssize_t>(nanoseconds / self.source.pair_cost) + 1

    cdef void cut(self, Order order, bint is_triangle, Py_ssize_t item_count) noexcept:
        """Choose the tasks of one set, in a batch of `item_count`.

        A triangle has only the pairs whose row of B comes after their row of A.
        """
        cdef Py_ssize_t count_a = max(self.source.count_a, 1), count_b = max(self.source.count_b, 1)
        cdef Py_ssize_t columns = min(self.source.group_columns, count_b)
        cdef Py_ssize_t groups = ceil_div(count_b, columns)
        cdef Py_ssize_t pairs = self.pairs_per_task(
            <double>item_count * count_a * count_b / (1 + is_triangle)
        )
        # Bands grow to share the packing, as long as that leaves ample tasks.
        cdef Py_ssize_t rows = max(pairs // columns, 1)
        cdef Py_ssize_t spare_rows = count_a * groups * item_count // AMPLE_TASKS
        cdef Py_ssize_t section_rows = count_a, groups_per_part = 1
        if order == BY_GROUPS:
            rows = max(rows, min(spare_rows, <Py_ssize_t>PACKING_SHARED_BY))
            section_rows = clamp(
                SECTION_BYTES // (count_b * self.source.kernel.itemsize),
                PACKING_SHARED_BY,
                SECTION_ROWS,
            )
        else:  # each task packs for itself
            rows = clamp(max(rows, spare_rows), PACKING_SHARED_BY, AMPLE_BAND_ROWS)
            rows = ceil_div(count_a, ceil_div(count_a, rows))
            groups_per_part = clamp(spare_rows // rows, 1, GROUPS_PER_PART)

        self.order, self.is_triangle = order, is_triangle
        self.band_rows = round_up(min(rows, count_a), self.source.block_rows)
        self.bands_per_section = ceil_div(min(section_rows, count_a), self.band_rows)
        self.part_columns = groups_per_part * self.source.group_columns
        self.part_count = ceil_div(count_b, self.part_columns)
        self.task_count = self.part_count * round_up(
            ceil_div(count_a, self.band_rows), self.bands_per_section
        )

    cdef Block region_of(self, Py_ssize_t task) noexcept nogil:
        """Find a task's pairs. There may be none."""
        cdef Py_ssize_t turn = task // self.bands_per_section
        cdef Py_ssize_t band = (
            turn // self.part_count * self.bands_per_section + task % self.bands_per_section
        )
        cdef Py_ssize_t part = (turn + band if self.order == APART else turn) % self.part_count
        cdef Py_ssize_t row = band * self.band_rows, column = part * self.part_columns
        return Block(
            row,
            min(row + self.band_rows, self.source.count_a),
            column,
            min(column + self.part_columns, self.source.count_b),
            self.is_triangle,
        )

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        self.workspaces.of[thread].item = task
        self.sweep(&self.workspaces.of[thread], self.region_of(task))

    cdef void sweep(self, Workspace* w, Block region) noexcept nogil:
        """Call `take` for all pairs of a region, each row from left to right.

        The region's rows of B must start at the start of a group.
        """
        cdef Py_ssize_t step = self.source.column_step
        cdef Py_ssize_t i, j, position, pairs
        cdef Block block = region
        w.region = region
        w.group_stop = region.b_start
        while w.group_stop < region.b_stop:
            w.group_start = w.group_stop
            w.group_stop = min(w.group_start + self.source.group_columns, region.b_stop)
            block.a_stop = region.a_start
            while block.a_stop < region.a_stop:
                block.a_start = block.a_stop
                block.a_stop = min(block.a_start + self.source.block_rows, region.a_stop)
                block.b_stop = w.group_start
                if region.above_diagonal and block.a_start >= w.group_start:
                    block.b_stop += (block.a_start + 1 - w.group_start) // step * step
                pairs = 0
                while block.b_stop < w.group_stop:
                    block.b_start = block.b_stop
                    block.b_stop = min(
                        block.b_start + self.source.block_columns, w.group_stop
                    )
                    self.announce(w, &block)
                    self.source.accumulate(self, w, &block)
                    for i in range(block.a_start, block.a_stop):
                        j = block.b_start
                        if region.above_diagonal:
                            j = max(j, i + 1)
                        if j >= block.b_stop or self.stopped.load():
                            break
                        position = (i - block.a_start) * w.sums.stride + j - block.b_start
                        self.take(w, position, i, j, block.b_stop - j)
                        pairs += block.b_stop - j
                if self.report is not None:
                    self.units_done.fetch_add(pairs)
                w.unpolled_cost += pairs * self.source.pair_cost
                if w.unpolled_cost > POLL_NANOSECONDS or self.stopped.load():
                    w.unpolled_cost = 0
                    if self.should_stop(w.thread):
                        return

    cdef void announce(self, Workspace* w, const Block* block) noexcept nogil:
        """Say in `w.upcoming` where a block's distances will go, if that is worth knowing."""

    cdef void take(
        self, Workspace* w, Py_ssize_t position, Py_ssize_t i, Py_ssize_t j,
        Py_ssize_t count,
    ) noexcept nogil:
        """Consume row i of A against `count` rows of B from j, by `source.finish`."""
