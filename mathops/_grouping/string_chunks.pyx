"""Shows text of any storage as chunks of (pointer, length) views, which need no GIL.

Text is UTF-8, whose bytes sort as its code points do. Arrow's buffers are read where they lie.
Another thread may change an array of objects or of ``StringDType``, so those are copied, a
chunk at a time, under the lock that guards them.
"""

cdef extern from *:
    """
    #define NPY_TARGET_VERSION NPY_2_0_API_VERSION  // the first with StringDType
    """

import numpy as np

from mathops._base import segments

from .object_hashes import is_gap

cimport numpy as cnp
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_GET_SIZE
from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject, PyTypeObject
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uintptr_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from mathops._base.runtime cimport CACHE_LINE, ceil_div, prefetch

cnp.import_array()


cdef extern from "Python.h":
    PyTypeObject PyUnicode_Type, PyBytes_Type
    Py_ssize_t PyUnicode_GetLength(PyObject*) except -1
    bint PyUnicode_IS_ASCII(PyObject*)
    int PyUnicode_KIND(PyObject*)
    void* PyUnicode_DATA(PyObject*)


cdef extern from "numpy/arrayobject.h":
    PyTypeObject PyUnicodeArrType_Type

    ctypedef struct npy_string_allocator
    ctypedef struct npy_packed_static_string

    ctypedef struct npy_static_string:
        size_t size
        const char* buf

    ctypedef struct PyArray_StringDTypeObject:
        char has_string_na
        npy_static_string default_string

    npy_string_allocator* NpyString_acquire_allocator(const PyArray_StringDTypeObject*)
    void NpyString_release_allocator(npy_string_allocator*)
    int NpyString_load(npy_string_allocator*, const npy_packed_static_string*, npy_static_string*)


cdef enum:
    # A copy stays in the second-level cache, and still has work for many threads.
    MOST_COPIED_ROWS = 1 << 15
    MOST_COPIED_BYTES = 1 << 20
    LOOK_AHEAD = 16  # strings: about as many cache misses as a core keeps in flight
    LONGEST_INLINE_VIEW = 12  # by Arrow's format

ctypedef fused character_t:
    uint8_t
    uint16_t
    uint32_t


class NotTextError(Exception):
    """An array of objects holds something other than text of one type, and gaps."""


cdef class Chunk:
    cdef void read(self, Py_ssize_t start, Py_ssize_t count, View* views) noexcept nogil:
        pass


cdef inline char* encode(const character_t* text, Py_ssize_t length, char* out) noexcept:
    """Write UTF-8, with a lone surrogate as any other code point. Return where it ends."""
    cdef Py_ssize_t i
    cdef uint32_t point
    cdef int extra
    for i in range(length):
        point = text[i]
        if point < 0x80:
            out[0] = point
        else:
            extra = 1 + (point >= 0x800) + (point >= 0x10000)
            out[0] = 0xff80 >> extra | point >> 6 * extra
            while extra:
                out, extra = out + 1, extra - 1
                out[0] = 0x80 | point >> 6 * extra & 0x3f
        out += 1
    return out


cdef class CopiedChunks(Chunk):
    """Iterates over a vector of objects or ``StringDType``, and is itself each chunk in turn."""

    cdef cnp.ndarray array
    cdef Py_ssize_t next_row, used
    cdef vector[char] text
    cdef vector[int64_t] starts, lengths
    cdef bint has_str, has_bytes
    cdef object last_gap

    def __init__(self, cnp.ndarray array):
        self.array = array
        self.starts.resize(min(len(array), MOST_COPIED_ROWS))
        self.lengths.resize(self.starts.size())

    def __iter__(self):
        return self

    def __next__(self):
        self.size = self.used = 0
        if self.next_row == len(self.array):
            raise StopIteration
        if self.array.descr.type_num == cnp.NPY_OBJECT:
            self.copy_objects()
        else:
            self.copy_strings()
        self.next_row += self.size
        return self

    cdef void read(self, Py_ssize_t start, Py_ssize_t count, View* views) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(count):
            views[i] = View(self.text.data() + self.starts[start + i], self.lengths[start + i])

    cdef inline bint has_room(self) noexcept:
        return (
            self.size < min(<Py_ssize_t>MOST_COPIED_ROWS, self.array.shape[0] - self.next_row)
            and self.used < MOST_COPIED_BYTES
        )

    cdef inline void* entry(self, Py_ssize_t row) noexcept:
        return self.array.data + (self.next_row + row) * self.array.strides[0]

    cdef inline char* reserve(self, Py_ssize_t length) except NULL:
        if <size_t>(self.used + length) >= self.text.size():
            self.text.resize(2 * self.used + length + CACHE_LINE)
        return self.text.data() + self.used

    cdef inline void close_row(self, int64_t length) noexcept:
        self.starts[self.size], self.lengths[self.size] = self.used, length
        self.size += 1
        self.used += max(length, 0)

    cdef inline int append(self, const void* data, Py_ssize_t length) except -1:
        cdef char* out = self.reserve(length)
        if length:
            memcpy(out, data, length)
        self.close_row(length)
        return 0

    cdef int copy_strings(self) except -1:
        descriptor = self.array.dtype
        cdef PyArray_StringDTypeObject* dtype = <PyArray_StringDTypeObject*>descriptor
        cdef bint has_gaps = hasattr(descriptor, "na_object") and not dtype.has_string_na
        cdef npy_static_string string
        cdef int is_null
        cdef npy_string_allocator* allocator = NpyString_acquire_allocator(dtype)
        try:
            while self.has_room():
                is_null = NpyString_load(
                    allocator, <npy_packed_static_string*>self.entry(self.size), &string
                )
                if is_null < 0:
                    raise MemoryError("NumPy could not load a string")
                if is_null and has_gaps:
                    self.close_row(GAP)
                else:
                    string = dtype.default_string if is_null else string
                    self.append(string.buf, string.size)
        finally:
            NpyString_release_allocator(allocator)
        return 0

    cdef int copy_objects(self) except -1:
        cdef PyObject* value
        while self.has_room():
            if self.next_row + self.size + LOOK_AHEAD < self.array.shape[0]:
                memcpy(&value, self.entry(self.size + LOOK_AHEAD), sizeof(value))
                prefetch(value)
                prefetch(<uintptr_t>value + CACHE_LINE)
            memcpy(&value, self.entry(self.size), sizeof(value))
            if value == NULL or value == <PyObject*>self.last_gap:
                self.close_row(GAP)
            elif value.ob_type == &PyUnicode_Type or value.ob_type == &PyUnicodeArrType_Type:
                self.has_str = True
                self.append_str(value)
            elif value.ob_type == &PyBytes_Type:
                self.has_bytes = True
                self.append(PyBytes_AS_STRING(<object>value), PyBytes_GET_SIZE(<object>value))
            else:
                self.last_gap = <object>value
                if not is_gap(self.last_gap):
                    raise NotTextError
                self.close_row(GAP)
        if self.has_str and self.has_bytes:
            raise NotTextError
        return 0

    cdef inline int append_str(self, PyObject* value) except -1:
        cdef Py_ssize_t length = PyUnicode_GetLength(value)
        cdef const void* data = PyUnicode_DATA(value)
        if PyUnicode_IS_ASCII(value):
            return self.append(data, length)
        cdef int width = PyUnicode_KIND(value)
        cdef char* out = self.reserve(min(width + 1, 4) * length)
        if width == 1:
            self.close_row(encode(<const uint8_t*>data, length, out) - out)
        elif width == 2:
            self.close_row(encode(<const uint16_t*>data, length, out) - out)
        else:
            self.close_row(encode(<const uint32_t*>data, length, out) - out)
        return 0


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
                views[i] = View(NULL, GAP)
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


def take_from_arrow(list chunks, rows):
    """Return the strings in some rows as objects, with NaN for a gap."""
    starts = segments.offsets_of(np.array([chunk.size for chunk in chunks], np.int64))
    found = np.searchsorted(starts, rows, side="right") - 1
    cdef const Py_ssize_t[::1] owners = found
    cdef const int64_t[::1] places = rows - starts[found]
    values = np.full(len(rows), np.nan, object)
    cdef object[::1] out = values
    cdef bint is_text = (<ArrowChunk?>chunks[0]).is_text
    cdef View[LOOK_AHEAD] views
    cdef View view
    cdef Py_ssize_t batch, start, i
    for batch in range(ceil_div(out.shape[0], LOOK_AHEAD)):
        start = batch * LOOK_AHEAD
        PyErr_CheckSignals()
        for i in range(start, min(start + LOOK_AHEAD, out.shape[0])):
            (<ArrowChunk>chunks[owners[i]]).read(places[i], 1, &views[i - start])
            prefetch(views[i - start].data)
        for i in range(start, min(start + LOOK_AHEAD, out.shape[0])):
            view = views[i - start]
            if view.length != GAP and is_text:
                out[i] = view.data[:view.length].decode("utf-8")
            elif view.length != GAP:
                out[i] = view.data[:view.length]
    return values
