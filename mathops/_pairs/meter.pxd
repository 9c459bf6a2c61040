# Counts what each query of a probe takes, for `Meter` in producer.py.
from libc.stdint cimport int64_t


cdef struct Meter:
    int64_t* counts  # three for each query; NULL if this is no probe
    double visit_cost, pair_cost, hit_cost, budget


cdef inline Meter meter_of(meter) except *:
    if meter is None:
        return Meter(NULL, 0, 0, 0, 0)
    cdef int64_t[:, ::1] counts = meter.counts
    return Meter(&counts[0, 0], meter.costs[0], meter.costs[1], meter.costs[2], meter.budget)


cdef inline bint charge(
    const Meter* meter, Py_ssize_t query, int64_t visits, int64_t pairs, int64_t hits
) noexcept nogil:
    """Add to a query's counts, and tell whether it is over its budget and may be dropped."""
    if meter.counts == NULL:
        return False
    cdef int64_t* counts = meter.counts + 3 * query
    counts[0] += visits
    counts[1] += pairs
    counts[2] += hits
    return meter.budget < (
        counts[0] * meter.visit_cost + counts[1] * meter.pair_cost + counts[2] * meter.hit_cost
    )
