"""Shows text as chunks of (pointer, length) views, which need no GIL.

Text is UTF-8, whose bytes sort as its code points do. Arrow's buffers are read where they lie, and
string_copies.pyx makes chunks of NumPy's text.
"""

import numpy as np

cimport cython
cimport numpy as cnp
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.exc cimport PyErr_CheckSignals
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy
from libcpp.algorithm cimport upper_bound
from libcpp.vector cimport vector

from mathops._base.runtime cimport RangeJob, prefetch
from mathops._grouping.keys cimport SMALLEST_TASK, TASK_SIZE, Indices, get, indices_of

cnp.import_array()


cdef extern from "Python.h":
    str PyUnicode_New(Py_ssize_t length, Py_UCS4 largest)
    void* PyUnicode_DATA(object text)


cdef enum:
    LOOK_AHEAD = 16  # strings: about as many cache misses as a core keeps in flight
    LONGEST_INLINE_VIEW = 12  # by Arrow's format


cdef class Chunk:
    cdef void read(self, Py_ssize_t start, Py_ssize_t count, View* views) noexcept nogil:
        pass


# Arrow's C data interface, whose layouts are fixed for good.
cdef struct ArrowSchema:
    const char* format
    const char* name
    const char* metadata
    int64_t flags, n_children
    ArrowSchema** children
    ArrowSchema* dictionary
    void (*release)(ArrowSchema*) noexcept
    void* private_data

cdef struct ArrowArray:
    int64_t length, null_count, offset, n_buffers, n_children
    const void** buffers
    ArrowArray** children
    ArrowArray* dictionary
    void (*release)(ArrowArray*) noexcept
    void* private_data

cdef struct ArrowArrayStream:
    int (*get_schema)(ArrowArrayStream*, ArrowSchema*) noexcept
    int (*get_next)(ArrowArrayStream*, ArrowArray*) noexcept

cdef struct ArrowView:  # a short string lies in place of the last three fields
    int32_t length, prefix, buffer, offset

cdef enum Layout:
    NARROW_OFFSETS, WIDE_OFFSETS, VIEWS


cdef class ArrowChunk(Chunk):
    cdef ArrowArray array
    cdef Layout layout
    cdef bint is_text

    def __dealloc__(self):
        if self.array.release != NULL:
            self.array.release(&self.array)

    cdef void read(self, Py_ssize_t start, Py_ssize_t count, View* views) noexcept nogil:
        cdef const void** buffers = self.array.buffers
        cdef const uint8_t* is_valid = <const uint8_t*>buffers[0]
        cdef const int32_t* narrow = <const int32_t*>buffers[1]
        cdef const int64_t* wide = <const int64_t*>buffers[1]
        cdef const ArrowView* view
        cdef Layout layout = self.layout
        cdef Py_ssize_t first = self.array.offset + start, i, at
        for i in range(count):
            at = first + i
            if is_valid != NULL and not is_valid[at // 8] >> at % 8 & 1:
                views[i] = View(NULL, MISSING)
            elif layout == NARROW_OFFSETS:
                views[i] = View(<const char*>buffers[2] + narrow[at], narrow[at + 1] - narrow[at])
            elif layout == WIDE_OFFSETS:
                views[i] = View(<const char*>buffers[2] + wide[at], wide[at + 1] - wide[at])
            else:
                view = <const ArrowView*>buffers[1] + at
                views[i] = View(<const char*>&view.prefix, view.length)
                if view.length > LONGEST_INLINE_VIEW:
                    views[i].data = <const char*>buffers[2 + view.buffer] + view.offset


LAYOUTS = {
    b"u": NARROW_OFFSETS, b"U": WIDE_OFFSETS, b"vu": VIEWS,  # text
    b"z": NARROW_OFFSETS, b"Z": WIDE_OFFSETS, b"vz": VIEWS,  # bytes
}


cdef ArrowArrayStream* stream_in(capsule) except NULL:
    return <ArrowArrayStream*>PyCapsule_GetPointer(capsule, "arrow_array_stream")


cdef bytes format_of(capsule):
    cdef ArrowSchema schema
    if stream_in(capsule).get_schema(stream_in(capsule), &schema):
        raise ValueError("the type of an Arrow column could not be read")
    cdef bytes code = schema.format
    schema.release(&schema)
    return code


def holds_text(column):
    """Tell a column that exports an Arrow stream of strings or bytes."""
    export = getattr(column, "__arrow_c_stream__", None)
    return export is not None and format_of(export()) in LAYOUTS


def arrow_chunks(column):
    capsule = column.__arrow_c_stream__()
    cdef ArrowArrayStream* stream = stream_in(capsule)
    cdef ArrowChunk chunk
    code = format_of(capsule)
    chunks = []
    while True:
        chunk = ArrowChunk()
        if stream.get_next(stream, &chunk.array):
            raise ValueError("a chunk of an Arrow column could not be read")
        if chunk.array.release == NULL:
            return chunks
        chunk.size, chunk.layout = chunk.array.length, LAYOUTS[code]
        chunk.is_text = code.lower().endswith(b"u")
        chunks.append(chunk)


cdef struct Wanted:
    View view
    char* blank  # the characters of an object that has yet to get them, or null
    bint needs_decoding


cdef inline bint is_ascii(View view) noexcept nogil:
    cdef uint8_t bits = 0
    cdef Py_ssize_t i
    for i in range(view.length):
        bits |= view.data[i]
    return bits < 0x80


@cython.final
cdef class TakeObjects(RangeJob):
    """Finds the strings of some rows, and later copies them into the objects made for them.

    Only one thread can make objects. It leaves them blank, and so waits for no text from memory.
    """

    cdef vector[void*] chunks
    cdef vector[int64_t] ends  # of each chunk, in rows
    cdef Indices rows
    cdef Wanted* wanted
    cdef bint is_text, fills

    cdef void run_range(self, Py_ssize_t task, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        if self.fills:
            self.fill_blanks(start, stop)
        else:
            self.find_strings(start, stop)

    cdef void find_strings(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Wanted* wanted = self.wanted
        cdef Py_ssize_t i
        for i in range(start, stop):
            self.find(get(self.rows, i), &wanted[i].view)
        for i in range(start, stop):
            prefetch(wanted[min(i + LOOK_AHEAD, stop - 1)].view.data)
            wanted[i].blank = NULL
            wanted[i].needs_decoding = self.is_text and not is_ascii(wanted[i].view)

    cdef void fill_blanks(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Wanted* wanted = self.wanted
        cdef Py_ssize_t i
        for i in range(start, stop):
            prefetch(wanted[min(i + LOOK_AHEAD, stop - 1)].view.data)
            if wanted[i].blank != NULL and wanted[i].view.length:
                memcpy(wanted[i].blank, wanted[i].view.data, wanted[i].view.length)

    cdef inline void find(self, int64_t row, View* view) noexcept nogil:
        cdef int64_t* ends = self.ends.data()
        cdef Py_ssize_t at = upper_bound(ends, ends + self.ends.size(), row) - ends
        (<Chunk>self.chunks[at]).read(row - (ends[at - 1] if at else 0), 1, view)

    cdef make_objects(self):
        values, null = np.empty(self.size, object), np.nan
        cdef object[::1] out = values
        cdef Py_ssize_t i
        cdef View view
        for i in range(self.size):
            if i % SMALLEST_TASK == 0:
                PyErr_CheckSignals()
            view = self.wanted[i].view
            if view.length == MISSING:
                out[i] = null
            elif self.wanted[i].needs_decoding:
                prefetch(self.wanted[min(i + LOOK_AHEAD, self.size - 1)].view.data)
                out[i] = view.data[:view.length].decode("utf-8")
            elif self.is_text:
                out[i] = made = PyUnicode_New(view.length, 0x7f)
                self.wanted[i].blank = <char*>PyUnicode_DATA(made)
            else:
                out[i] = made = PyBytes_FromStringAndSize(NULL, view.length)
                self.wanted[i].blank = PyBytes_AS_STRING(made)
        return values


def take_from_arrow(list chunks, rows, int threads):
    """Return the strings in some rows as objects, with NaN for a null. `rows` is contiguous."""
    cdef TakeObjects job = TakeObjects()
    cdef cnp.ndarray wanted = np.empty(len(rows) * sizeof(Wanted), np.uint8)
    cdef ArrowChunk chunk
    cdef int64_t end = 0
    for chunk in chunks:
        end += chunk.size
        job.chunks.push_back(<void*>chunk)
        job.ends.push_back(end)
    job.rows, job.wanted = indices_of(rows), <Wanted*>wanted.data
    job.is_text = (<ArrowChunk?>chunks[0]).is_text
    job.cut(len(rows), threads, SMALLEST_TASK, TASK_SIZE)
    job.run_all()
    values = job.make_objects()
    job.fills = True
    job.run_all()
    return values
