"""The loops over a vector of Python objects. They hold the GIL, and heed Ctrl-C."""

from datetime import datetime

import numpy as np

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport Py_EQ, PyObject, PyObject_RichCompareBool
from libc.stdint cimport int64_t, uint8_t, uintptr_t
from libc.string cimport memcpy

cnp.import_array()

cdef enum:
    OBJECTS_PER_POLL = 1 << 12  # makes the check negligible


cdef inline PyObject* address_at(cnp.ndarray objects, Py_ssize_t row) noexcept:
    cdef PyObject* value
    memcpy(&value, objects.data + row * objects.strides[0], sizeof(value))
    return <PyObject*>None if value == NULL else value


cdef inline object object_at(cnp.ndarray objects, Py_ssize_t row):
    if row % OBJECTS_PER_POLL == 0:
        PyErr_CheckSignals()
    return <object>address_at(objects, row)


cpdef bint is_missing(value) except -1:
    """Tell None, a value that differs from itself (NaN, NaT), or one that won't say (pandas.NA)."""
    if value is None:
        return True
    differs = value != value
    return bool(differs) if isinstance(differs, (bool, np.bool_)) else differs is value


def find_missing(cnp.ndarray objects):
    found = np.empty(len(objects), bool)
    cdef uint8_t[::1] flags = found.view(np.uint8)
    cdef Py_ssize_t row
    for row in range(flags.shape[0]):
        flags[row] = is_missing(object_at(objects, row))
    return found


def types_of(cnp.ndarray objects):
    cdef set types = set()
    cdef Py_ssize_t row
    last = None
    for row in range(len(objects)):
        kind = type(object_at(objects, row))
        if kind is not last:
            types.add(kind)
            last = kind
    return types


def has_fold(cnp.ndarray objects):
    """Tell whether a datetime is in the second pass of a repeated hour."""
    cdef Py_ssize_t row
    for row in range(len(objects)):
        value = object_at(objects, row)
        if type(value) is datetime and value.fold:
            return True
    return False


def addresses_of(cnp.ndarray objects):
    """View the objects' addresses. Rows with the same one hold the same object."""
    cdef cnp.ndarray view = cnp.PyArray_New(
        np.ndarray, 1, objects.shape, cnp.NPY_UINTP, objects.strides, objects.data,
        sizeof(uintptr_t), 0, None,
    )
    cnp.set_array_base(view, objects)
    return view


def hashes_of(cnp.ndarray objects):
    found = np.empty(len(objects), np.int64)
    cdef int64_t[::1] hashes = found
    cdef Py_ssize_t row
    for row in range(hashes.shape[0]):
        hashes[row] = hash(object_at(objects, row))
    return found


def find_collisions(cnp.ndarray objects, cnp.ndarray firsts, const int64_t[::1] inverse):
    """Return the rows whose object is not equal to ``firsts[inverse[row]]``."""
    cdef Py_ssize_t row
    collisions = []
    for row in range(inverse.shape[0]):
        try:
            if PyObject_RichCompareBool(
                object_at(objects, row), <object>address_at(firsts, inverse[row]), Py_EQ
            ):
                continue
        except TypeError:  # pandas.NA is neither equal nor unequal
            pass
        collisions.append(row)
    return np.array(collisions, np.int64)
