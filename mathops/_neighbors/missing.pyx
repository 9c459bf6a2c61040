"""A row at a distance of NaN is no neighbour, so its index gives way to one that no row has."""

from mathops._base.threads import thread_count

cimport numpy as cnp

from mathops._base.runtime cimport RangeJob, long_double, real

cnp.import_array()

cdef enum:
    FEWEST_QUERIES = 4096  # in a task
    MOST_QUERIES = 1 << 16
    NANOSECONDS_PER_QUERY = 4  # for the cache line of its last distance


cdef class Marking(RangeJob):
    # The type is known at run time alone, and memoryviews would slow a tiny search by a fifth.
    cdef const char* distances
    cdef Py_ssize_t* indices
    cdef Py_ssize_t k, itemsize, missing

    cdef void run_range(self, Py_ssize_t task, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        if self.itemsize == sizeof(float):
            _mark(<float*>self.distances, self.indices, self.k, start, stop, self.missing)
        elif self.itemsize == sizeof(double):
            _mark(<double*>self.distances, self.indices, self.k, start, stop, self.missing)
        else:
            _mark(<long_double*>self.distances, self.indices, self.k, start, stop, self.missing)


cdef void _mark(
    const real* distances, Py_ssize_t* indices, Py_ssize_t k, Py_ssize_t start, Py_ssize_t stop,
    Py_ssize_t missing,
) noexcept nogil:
    cdef Py_ssize_t query, at
    for query in range(start, stop):
        at = (query + 1) * k - 1
        while at >= query * k and distances[at] != distances[at]:
            indices[at] = missing
            at -= 1


def mark_missing(cnp.ndarray distances, cnp.ndarray indices, Py_ssize_t missing, workers):
    """Set to `missing` the indices beside the NaN at the end of each row of a search's result."""
    if not (cnp.PyArray_IS_C_CONTIGUOUS(distances) and cnp.PyArray_ISCARRAY(indices)):
        raise ValueError("a search's result must be contiguous")
    cdef Marking job = Marking.__new__(Marking)
    cdef Py_ssize_t count = indices.shape[0]
    job.distances, job.indices, job.k = distances.data, <Py_ssize_t*>indices.data, indices.shape[1]
    job.itemsize, job.missing = distances.descr.itemsize, missing
    if count <= FEWEST_QUERIES:
        job.run_range(0, 0, count)
        return
    threads = thread_count(workers, count * NANOSECONDS_PER_QUERY)
    job.cut(count, threads, FEWEST_QUERIES, MOST_QUERIES)
    job.run_all()
