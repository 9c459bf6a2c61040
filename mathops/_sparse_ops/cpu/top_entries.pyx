"""Keeps the k best values of each segment, in the order that they have.

A selection finds the k-th best key, and a second pass keeps what is better and the first of its
ties. Neither branches on a value. Pivots are drawn by a secret seed, so no input is slow.
"""

import numpy as np

from mathops._base import segments

cimport cython
cimport numpy as cnp
from libc.stdint cimport UINT64_MAX, int64_t, uint64_t

from mathops._base.runtime cimport RangeJob, first_row_from, target
from mathops._grouping.keys cimport SMALLEST_TASK, TASK_SIZE, column_of
from mathops._simd.keys_api cimport Column, key_loops, mix_bits
from mathops._simd.select_api cimport select_loops

cnp.import_array()

cdef enum:
    LONGEST_PIECE = 1 << 15  # its keys, with copies and places, stay in the second-level cache
    LEAST_SHRINKING = 4  # so that the rounds over a long segment add up to little
    MOST_GROUPS = 32  # more would be read with a stride of many cache lines
    SMALLEST_GROUP = 4  # with smaller ones, most keys would stay
    PADDING = 16  # keeps the threads' keys on different cache lines


cdef struct Cut:
    uint64_t key  # the k-th smallest
    Py_ssize_t ties  # how many of the k are equal to it


cdef Py_ssize_t thin_out(
    uint64_t* keys, Py_ssize_t size, Py_ssize_t k, uint64_t* places
) noexcept nogil:
    """Keep the keys that are at most the largest of k groups' minima, about k ln k of them."""
    cdef Py_ssize_t group, i, count = 0
    cdef uint64_t key, least, limit = 0
    for group in range(k):
        least = UINT64_MAX
        for i in range(size // k):
            least = min(least, keys[i * k + group])
        limit = max(limit, least)
    for i in range(size):
        key = keys[i]
        keys[count], places[count] = key, i
        count += key <= limit
    return count


@cython.final
cdef class Selection(RangeJob):
    """Keys are flipped so that the best is the smallest, and NaN the largest."""

    cdef Column values
    cdef const int64_t[::1] positions  # of the values in the segments, unless they are in order
    cdef const int64_t[::1] offsets, kept_offsets
    cdef int64_t[::1] kept
    cdef uint64_t[:, :, ::1] keys  # by thread: a segment's, two copies, and their places
    cdef Py_ssize_t k
    cdef bint is_in_order, largest
    cdef uint64_t highest_key, seed

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t segment_count = self.offsets.shape[0] - 1, segment, start, size, out, i
        for segment in range(
            first_row_from(&self.offsets[0], segment_count, task * self.task_size),
            first_row_from(&self.offsets[0], segment_count, (task + 1) * self.task_size),
        ):
            start, out = self.offsets[segment], self.kept_offsets[segment]
            size = self.offsets[segment + 1] - start
            if size > self.k:
                self.select(start, size, &self.kept[out], thread)
            else:
                for i in range(size):
                    self.kept[out + i] = start + i
            for i in range(out, out if self.is_in_order else self.kept_offsets[segment + 1]):
                self.kept[i] = self.positions[self.kept[i]]

    cdef void select(
        self, Py_ssize_t start, Py_ssize_t size, int64_t* kept, int thread
    ) noexcept nogil:
        cdef uint64_t* keys = &self.keys[thread, 0, 0]
        cdef uint64_t* places = &self.keys[thread, 3, 0]
        cdef uint64_t highest = self.highest_key
        cdef Py_ssize_t i, count = 0, k = self.k
        cdef bint is_tie, is_thinned = k <= MOST_GROUPS and size >= SMALLEST_GROUP * k
        if self.is_in_order:
            key_loops(target()).encode(&self.values, start, size, keys)
        else:
            key_loops(target()).encode_rows(&self.values, &self.positions[start], 1, size, keys)
        for i in range(size if self.largest else 0):
            keys[i] = highest - keys[i]
        if is_thinned:
            size = thin_out(keys, size, k, places)
        cdef Cut cut = self.cut_of(keys, size, self.seed + start, thread)
        for i in range(size):
            is_tie = keys[i] == cut.key
            kept[count] = start + (<Py_ssize_t>places[i] if is_thinned else i)
            count += (keys[i] < cut.key) | (is_tie & (cut.ties > 0))
            cut.ties -= is_tie
            if count == k:
                break

    cdef Cut cut_of(
        self, const uint64_t* keys, Py_ssize_t size, uint64_t seed, int thread
    ) noexcept nogil:
        if size <= select_loops(target()).most_keys:
            return self.count_to_cut(keys, size, thread)
        return self.find_cut(keys, size, seed, thread)

    cdef Cut count_to_cut(self, const uint64_t* keys, Py_ssize_t size, int thread) noexcept nogil:
        """Rank a few keys in vectors, which compare them as signed."""
        cdef uint64_t* shifted = &self.keys[thread, 1, 0]
        cdef uint64_t sign = <uint64_t>1 << 63
        cdef Py_ssize_t i
        cdef Cut cut = Cut(sign, self.k)
        for i in range(size):
            shifted[i] = keys[i] ^ sign
        cut.key ^= select_loops(target()).key_at_rank(<int64_t*>shifted, size, self.k - 1)
        for i in range(size):
            cut.ties -= keys[i] < cut.key
        return cut

    cdef Cut find_cut(
        self, const uint64_t* keys, Py_ssize_t size, uint64_t seed, int thread
    ) noexcept nogil:
        """Quickselect, which parts the keys into the two ends of a copy."""
        cdef uint64_t* out = &self.keys[thread, 1, 0]
        cdef uint64_t* spare = &self.keys[thread, 2, 0]
        cdef Py_ssize_t wanted = self.k - 1, low, high, i
        cdef uint64_t pivot, key
        while size <= LONGEST_PIECE or not self.should_stop(thread):
            seed = mix_bits(seed + size)
            pivot, low, high = keys[(seed >> 16) % size], 0, size - 1
            for i in range(size):
                out[low] = out[high] = key = keys[i]
                low, high = low + (key < pivot), high - (key > pivot)
            if wanted < low:
                keys, size = out, low
            elif wanted > high:
                keys, size, wanted = out + high + 1, size - high - 1, wanted - high - 1
            else:
                return Cut(pivot, wanted - low + 1)
            out, spare = spare, out
        return Cut(0, 0)


cdef select_in_each(Selection job, positions, offsets, int threads):
    lengths = np.diff(offsets)
    kept_offsets = segments.offsets_of(np.minimum(lengths, job.k))
    kept = np.empty(kept_offsets[len(lengths)], np.int64)
    job.positions, job.is_in_order = positions, positions is None
    job.offsets, job.kept_offsets, job.kept = offsets, kept_offsets, kept
    cdef Py_ssize_t size = offsets[len(lengths)], longest = lengths.max(initial=0)
    if len(kept):
        threads = min(threads, size // longest)  # which keeps scratch in step with the entries
        job.keys = np.empty((threads, 4, longest + PADDING), np.uint64)
        job.cut(size + len(lengths), threads, SMALLEST_TASK, TASK_SIZE)
        job.run_all()
    return kept, kept_offsets


def top_of_segments(
    cnp.ndarray values, positions, offsets, Py_ssize_t k, bint largest, uint64_t seed, int threads
):
    """Return the positions that stay, and their segments' offsets.

    The segments are cut from ``values[positions]``, or from `values` if that is None.
    """
    cdef Selection job = Selection()
    cdef Column column
    job.values, job.k, job.largest, job.seed = column_of(values), k, largest, seed
    job.highest_key = UINT64_MAX
    if values.dtype.kind == "f":
        nan = np.full(1, np.nan, values.dtype)
        column = column_of(nan)
        key_loops(target()).encode(&column, 0, 1, &job.highest_key)
        job.highest_key -= 1
    # Threads share a long segment in pieces, and what those keep goes into another round.
    piece = max(LONGEST_PIECE, LEAST_SHRINKING * k)
    while len(segments.longer_than(offsets, piece)):
        owners, starts, first_piece = segments.split(np.diff(offsets), piece)
        pieces = np.append(offsets[owners] + starts, offsets[len(offsets) - 1])
        positions, kept_offsets = select_in_each(job, positions, pieces, threads)
        offsets = kept_offsets[first_piece]
    return select_in_each(job, positions, offsets, threads)
