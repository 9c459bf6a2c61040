# The pairs of two blocks that may matter form a staircase, once each block is sorted by how far its
# rows lean towards the other. screen_join.pyx defines a lean.
from libc.math cimport INFINITY, NAN
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy

from mathops._pairs.screen.screen_cells cimport MOST_BLOCK_ROWS
from mathops._simd.screen_api cimport Panels


cdef enum:
    BUCKETS = 64  # the order is only rough, as a step is a whole panel


cdef struct Leaning:  # the rows of a block, by their place
    float* leans
    float* needs  # each one's lean plus its reach, or -inf if it is no query
    float lean, need  # the largest
    int32_t* listed  # those that may be in a pair that matters
    Py_ssize_t count


cdef inline void list_rows(
    Leaning* rows, Py_ssize_t size, float lean, float need, float distance
) noexcept nogil:
    """List those that may need a row which leans so far, or be needed by one with that need."""
    cdef Py_ssize_t at, count = 0
    for at in range(size):
        rows.listed[count] = at
        count += max(rows.needs[at] + lean, rows.leans[at] + need) >= distance
    rows.count = count


cdef inline void sort_listed(Leaning* rows) noexcept nogil:
    """Put those first that need most or, if none is a query, that lean most."""
    cdef const float* keys = rows.needs if rows.need > -INFINITY else rows.leans
    cdef float most = rows.need if rows.need > -INFINITY else rows.lean, least = most
    cdef int32_t[MOST_BLOCK_ROWS] places
    cdef uint8_t[MOST_BLOCK_ROWS] buckets
    cdef int32_t[BUCKETS + 1] starts
    cdef Py_ssize_t at
    for at in range(rows.count):
        least = min(least, keys[rows.listed[at]])
    cdef float factor = (BUCKETS - 1) / (most - least)
    if not 0 < factor < INFINITY:
        return
    for at in range(BUCKETS + 1):
        starts[at] = 0
    for at in range(rows.count):
        buckets[at] = <uint8_t>((most - keys[rows.listed[at]]) * factor)
        starts[buckets[at] + 1] += 1
    for at in range(BUCKETS):
        starts[at + 1] += starts[at]
    for at in range(rows.count):
        places[starts[buckets[at]]] = rows.listed[at]
        starts[buckets[at]] += 1
    memcpy(rows.listed, places, rows.count * sizeof(int32_t))


cdef inline Py_ssize_t find_stairs(
    const Leaning* guests, const Leaning* hosts, float distance, Py_ssize_t width, int32_t* stairs
) noexcept nogil:
    """Give each listed guest its number of panels of listed hosts, and return their sum."""
    cdef float[MOST_BLOCK_ROWS] leans, needs  # the largest from each panel on
    cdef float lean = -INFINITY, need = -INFINITY
    cdef Py_ssize_t at, place, panel, total = 0, count = (hosts.count + width - 1) // width
    cdef int32_t steps
    for panel in reversed(range(count)):
        for at in range(panel * width, min((panel + 1) * width, hosts.count)):
            lean = max(lean, hosts.leans[hosts.listed[at]])
            need = max(need, hosts.needs[hosts.listed[at]])
        leans[panel], needs[panel] = lean, need
    for at in range(guests.count):
        place = guests.listed[at]
        lean, need = guests.leans[place], guests.needs[place]
        steps = 0
        for panel in range(count):
            steps += (need + leans[panel] >= distance) | (lean + needs[panel] >= distance)
        stairs[place] = steps
        total += steps
    return total


cdef inline void gather(
    Panels* panels, Leaning* rows, Py_ssize_t width, int32_t* words, float* facts
) noexcept nogil:
    """Replace the panels by a copy of their listed lanes. `facts` has room for five for each."""
    cdef Py_ssize_t at, k, place, size = (1 + panels.word_count) * width
    cdef int32_t* labels = <int32_t*>facts + 4 * MOST_BLOCK_ROWS
    cdef const int32_t* source
    cdef int32_t* target
    panels.count = (rows.count + width - 1) // width
    for at in range(rows.count, panels.count * width):
        rows.listed[at] = 0
    for at in range(panels.count * width):
        place = rows.listed[at]
        source = panels.words + place // width * size + place % width
        target = words + at // width * size + at % width
        for k in range(1 + panels.word_count):
            target[k * width] = source[k * width]
        facts[at] = panels.scales[place]
        facts[MOST_BLOCK_ROWS + at] = panels.terms[place] if at < rows.count else NAN
        facts[2 * MOST_BLOCK_ROWS + at] = panels.errors[place]
        if panels.reaches:
            facts[3 * MOST_BLOCK_ROWS + at] = panels.reaches[place]
        if panels.labels:
            labels[at] = panels.labels[place]
    panels.words, panels.scales, panels.terms = words, facts, facts + MOST_BLOCK_ROWS
    panels.errors, panels.reaches = facts + 2 * MOST_BLOCK_ROWS, facts + 3 * MOST_BLOCK_ROWS
    if panels.labels:
        panels.labels = labels
