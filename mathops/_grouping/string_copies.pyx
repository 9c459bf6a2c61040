"""Copies strings out of a vector of objects or of ``StringDType``.

Another thread may change such an array. So it is copied a chunk at a time, by all threads, while
the caller holds the lock that guards it.
"""

cdef extern from *:
    """
    #define NPY_TARGET_VERSION NPY_2_0_API_VERSION  // the first with StringDType
    """

import numpy as np

from .object_hashes import is_missing

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject, PyTypeObject
from libc.math cimport isnan
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uintptr_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from mathops._base.runtime cimport CACHE_LINE, Job, RangeJob, ceil_div, prefetch
from mathops._grouping.keys cimport SMALLEST_TASK, TASK_SIZE
from mathops._grouping.string_chunks cimport MISSING, Chunk, View

cnp.import_array()


cdef extern from "Python.h" nogil:
    PyTypeObject PyBytes_Type, PyFloat_Type, PyUnicode_Type
    PyObject* Py_None
    const char* PyBytes_AS_STRING(PyObject*)
    Py_ssize_t PyBytes_GET_SIZE(PyObject*)
    double PyFloat_AS_DOUBLE(PyObject*)
    bint PyUnicode_IS_READY(PyObject*)
    bint PyUnicode_IS_ASCII(PyObject*)
    int PyUnicode_KIND(PyObject*)
    void* PyUnicode_DATA(PyObject*)
    Py_ssize_t PyUnicode_GET_LENGTH(PyObject*)


cdef extern from "numpy/arrayobject.h" nogil:
    PyTypeObject PyUnicodeArrType_Type

    ctypedef struct PyArray_Descr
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
    void NpyString_acquire_allocators(size_t, PyArray_Descr**, npy_string_allocator**)
    void NpyString_release_allocators(size_t, npy_string_allocator**)
    int NpyString_pack(npy_string_allocator*, npy_packed_static_string*, const char*, size_t)
    int NpyString_pack_null(npy_string_allocator*, npy_packed_static_string*)
    int NpyString_load(npy_string_allocator*, const npy_packed_static_string*, npy_static_string*)


cdef enum:
    # A chunk stays in cache, but is long enough to repay waking many threads three times.
    MOST_PARTS = 64
    MOST_PART_ROWS = 1024
    MOST_COPIED_BYTES = 1 << 21
    LOOK_AHEAD = 16  # objects: about as many cache misses as a core keeps in flight

cdef enum Kind:  # bits
    STR = 1
    BYTES = 2
    UNKNOWN = 4  # taken for a missing value, until Python can be asked
    UNREADABLE = 8

cdef struct Text:
    const void* data
    Py_ssize_t length
    int width  # of a character, or 0 if they need no encoding
    int kind

cdef struct Part:
    Py_ssize_t start, most_bytes  # in the copy
    int kinds

ctypedef fused character_t:
    uint8_t
    uint16_t
    uint32_t


class NotTextError(Exception):
    """An array of objects holds something other than text of one type, and missing values."""


cdef inline char* encode(const character_t* text, Py_ssize_t length, char* out) noexcept nogil:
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


cdef inline View copy_text(Text text, char* out) noexcept nogil:
    if text.width == 1:
        return View(out, encode(<const uint8_t*>text.data, text.length, out) - out)
    if text.width == 2:
        return View(out, encode(<const uint16_t*>text.data, text.length, out) - out)
    if text.width == 4:
        return View(out, encode(<const uint32_t*>text.data, text.length, out) - out)
    if text.length > 0:
        memcpy(out, text.data, text.length)
    return View(out, text.length)


cdef inline Text text_of(PyObject* value, PyObject* known_missing) noexcept nogil:
    if value == NULL or value == known_missing or value == Py_None:
        return Text(NULL, MISSING, 0, 0)
    if (
        value.ob_type == &PyUnicode_Type or value.ob_type == &PyUnicodeArrType_Type
    ) and PyUnicode_IS_READY(value):
        return Text(
            PyUnicode_DATA(value), PyUnicode_GET_LENGTH(value),
            0 if PyUnicode_IS_ASCII(value) else PyUnicode_KIND(value), STR,
        )
    if value.ob_type == &PyBytes_Type:
        return Text(PyBytes_AS_STRING(value), PyBytes_GET_SIZE(value), 0, BYTES)
    if value.ob_type == &PyFloat_Type and isnan(PyFloat_AS_DOUBLE(value)):
        return Text(NULL, MISSING, 0, 0)
    return Text(NULL, MISSING, 0, UNKNOWN)


@cython.final
cdef class Copier(Job):
    """A task measures one part of the next rows, or copies it."""

    cdef cnp.ndarray array
    cdef int threads, kinds
    cdef Py_ssize_t first_row, stop_row, part_rows
    cdef bint copies
    cdef Part[MOST_PARTS] parts
    cdef vector[char] text
    cdef vector[View] views
    cdef object known_missing
    cdef npy_string_allocator* allocator  # null for objects
    cdef Text null_text

    cdef int copy_next(self) except -1:
        """Fill `views` for the rows that follow the last chunk."""
        self.first_row = self.stop_row
        if self.array.descr.type_num == cnp.NPY_OBJECT:
            self.copy_parts()
            return self.check_objects()
        descriptor = self.array.dtype
        cdef PyArray_StringDTypeObject* dtype = <PyArray_StringDTypeObject*>descriptor
        self.null_text = Text(dtype.default_string.buf, dtype.default_string.size, 0, 0)
        if hasattr(descriptor, "na_object") and not dtype.has_string_na:
            self.null_text.length = MISSING
        self.allocator = NpyString_acquire_allocator(dtype)
        try:
            self.copy_parts()
        finally:
            NpyString_release_allocator(self.allocator)
        if self.kinds & UNREADABLE:
            raise MemoryError("NumPy could not load a string")
        return 0

    cdef int copy_parts(self) except -1:
        cdef Py_ssize_t count = 0, used = 0, measured = self.measure()
        while self.part_rows > 1 and self.parts[0].most_bytes > MOST_COPIED_BYTES:
            self.part_rows = max(self.part_rows // MOST_PARTS, 1)
            measured = self.measure()
        while count < measured and (
            count == 0 or used + self.parts[count].most_bytes <= MOST_COPIED_BYTES
        ):
            self.parts[count].start = used
            used += self.parts[count].most_bytes
            self.kinds |= self.parts[count].kinds
            count += 1
        if <size_t>(used + CACHE_LINE) > self.text.size():
            self.text.resize(used + CACHE_LINE)
        self.stop_row = min(self.first_row + count * self.part_rows, self.array.shape[0])
        self.copies = True
        self.execute_holding_gil(count, self.threads)
        # The next chunk should about fill its room.
        self.part_rows = min(
            ceil_div((self.stop_row - self.first_row) * MOST_COPIED_BYTES, (used + 1) * MOST_PARTS),
            <Py_ssize_t>MOST_PART_ROWS,
        )
        return 0

    cdef Py_ssize_t measure(self) noexcept:
        cdef Py_ssize_t count = ceil_div(self.array.shape[0] - self.first_row, self.part_rows)
        count, self.copies = min(count, <Py_ssize_t>MOST_PARTS), False
        self.execute_holding_gil(count, self.threads)
        return count

    cdef void run(self, Py_ssize_t task, int thread) noexcept nogil:
        cdef Py_ssize_t start = self.first_row + task * self.part_rows, row
        cdef Py_ssize_t stop = min(start + self.part_rows, self.array.shape[0])
        cdef Part part = self.parts[task] if self.copies else Part(0, 0, 0)
        cdef View* views = self.views.data()
        cdef Text text
        for row in range(start, stop):
            text = self.text_at(row)
            if self.copies:
                views[row - self.first_row] = copy_text(text, self.text.data() + part.start)
                part.start += max(views[row - self.first_row].length, 0)
            else:
                part.most_bytes += max(text.length, 0) * min(text.width + 1, 4)
                part.kinds |= text.kind
        self.parts[task] = part

    cdef inline void* entry(self, Py_ssize_t row) noexcept nogil:
        return self.array.data + row * self.array.strides[0]

    cdef inline PyObject* object_at(self, Py_ssize_t row) noexcept nogil:
        cdef PyObject* value
        memcpy(&value, self.entry(row), sizeof(value))
        return value

    cdef inline Text text_at(self, Py_ssize_t row) noexcept nogil:
        cdef npy_static_string string
        cdef PyObject* ahead
        cdef int is_null
        if self.allocator == NULL:
            ahead = self.object_at(min(row + LOOK_AHEAD, self.array.shape[0] - 1))
            prefetch(ahead)
            prefetch(<uintptr_t>ahead + CACHE_LINE)
            return text_of(self.object_at(row), <PyObject*>self.known_missing)
        cdef npy_packed_static_string* packed = <npy_packed_static_string*>self.entry(row)
        is_null = NpyString_load(self.allocator, packed, &string)
        if is_null < 0:
            return Text(NULL, MISSING, 0, UNREADABLE)
        return self.null_text if is_null else Text(string.buf, string.size, 0, 0)

    cdef int check_objects(self) except -1:
        cdef Py_ssize_t row
        if self.kinds & STR and self.kinds & BYTES:
            raise NotTextError
        for row in range(self.first_row, self.stop_row if self.kinds & UNKNOWN else 0):
            if self.views[row - self.first_row].length == MISSING and self.text_at(row).kind:
                self.known_missing = <object>self.object_at(row)
                if not is_missing(self.known_missing):
                    raise NotTextError
        self.kinds &= ~UNKNOWN
        return 0


cdef class CopiedChunks(Chunk):
    """Iterates over the vector, and is itself each chunk in turn."""

    cdef Copier copier

    def __init__(self, cnp.ndarray array, int threads):
        self.copier = Copier()
        self.copier.array, self.copier.threads = array, threads
        self.copier.part_rows = MOST_PART_ROWS
        self.copier.views.resize(min(len(array), MOST_PARTS * MOST_PART_ROWS))

    def __iter__(self):
        return self

    def __next__(self):
        if self.copier.stop_row == len(self.copier.array):
            raise StopIteration
        self.copier.copy_next()
        self.size = self.copier.stop_row - self.copier.first_row
        return self

    cdef void read(self, Py_ssize_t start, Py_ssize_t count, View* views) noexcept nogil:
        memcpy(views, self.copier.views.data() + start, count * sizeof(View))


@cython.final
cdef class TakeStrings(RangeJob):
    """Copies chosen entries of a ``StringDType`` vector, while the caller holds its allocators.

    A short string lies within its entry, so any thread can copy it. The others need the result's
    allocator, which is for one thread at a time.
    """

    cdef const char* source
    cdef char* out
    cdef Py_ssize_t stride, itemsize
    cdef const int64_t[::1] rows
    cdef uint8_t[::1] is_copied
    cdef uint8_t[::1] has_others  # by task
    cdef npy_string_allocator* allocators[2]  # of the source and of the result

    cdef inline const char* entry(self, Py_ssize_t i) noexcept nogil:
        return self.source + self.rows[min(i, self.size - 1)] * self.stride

    cdef inline int load(self, Py_ssize_t i, npy_static_string* string) noexcept nogil:
        return NpyString_load(self.allocators[0], <npy_packed_static_string*>self.entry(i), string)

    cdef void run_range(self, Py_ssize_t task, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef npy_static_string string
        cdef Py_ssize_t i
        cdef bint has_others = False
        for i in range(start, stop):
            prefetch(self.entry(i + LOOK_AHEAD))
            self.is_copied[i] = self.load(i, &string) == 0 and (
                <uintptr_t>string.buf - <uintptr_t>self.entry(i) < <uintptr_t>self.itemsize
            )
            if self.is_copied[i]:
                memcpy(self.out + i * self.itemsize, self.entry(i), self.itemsize)
            else:
                has_others = True
        self.has_others[task] = has_others

    cdef bint copy_others(self, Py_ssize_t task) noexcept nogil:
        """Return False if NumPy fails."""
        cdef npy_static_string string
        cdef npy_packed_static_string* out
        cdef Py_ssize_t i
        cdef int status
        for i in range(task * self.task_size, min((task + 1) * self.task_size, self.size)):
            if self.is_copied[i]:
                continue
            prefetch(self.entry(i + 2 * LOOK_AHEAD))
            if self.load(i + LOOK_AHEAD, &string) == 0:
                prefetch(string.buf)
            out = <npy_packed_static_string*>(self.out + i * self.itemsize)
            if (status := self.load(i, &string)) == 0:
                status = NpyString_pack(self.allocators[1], out, string.buf, string.size)
            elif status > 0:
                status = NpyString_pack_null(self.allocators[1], out)
            if status < 0:
                return False
        return True


def take_strings(cnp.ndarray array, rows, int threads):
    """Return ``array[rows]``, for a ``StringDType`` vector and valid, contiguous int64 rows."""
    cdef cnp.ndarray out = np.empty(len(rows), array.dtype)
    cdef TakeStrings job = TakeStrings()
    cdef PyArray_Descr* dtypes[2]
    cdef Py_ssize_t task
    cdef bint is_complete = True
    source_type, out_type = array.dtype, out.dtype
    dtypes[0], dtypes[1] = <PyArray_Descr*>source_type, <PyArray_Descr*>out_type
    job.source, job.stride, job.rows = array.data, array.strides[0], rows
    job.out, job.itemsize, job.is_copied = out.data, out.strides[0], np.empty(len(rows), np.uint8)
    job.cut(len(rows), threads, SMALLEST_TASK, TASK_SIZE)
    job.has_others = np.empty(job.task_count, np.uint8)
    NpyString_acquire_allocators(2, dtypes, job.allocators)
    job.execute_holding_gil(job.task_count, threads)
    for task in range(job.task_count):
        if job.has_others[task] and is_complete:
            is_complete = job.copy_others(task)
    NpyString_release_allocators(2, job.allocators)
    if not is_complete:
        raise MemoryError("NumPy could not copy a string")
    return out
