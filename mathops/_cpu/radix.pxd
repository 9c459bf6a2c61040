from libc.stdint cimport int64_t


cdef struct Item:  # a row of an (n, 2) array of int64
    int64_t key, value


cdef struct Column:
    const char* data
    Py_ssize_t stride, itemsize
    char kind


cdef Column column_of(array) except *
cdef Item* items_of(array) except? NULL
cdef void read_keys(
    const Column* column, const Item* order, Py_ssize_t start, Py_ssize_t count, int64_t* keys
) noexcept nogil


cdef inline Py_ssize_t row_at(const Item* order, Py_ssize_t position) noexcept nogil:
    """A null order leaves the rows as they are."""
    return position if order == NULL else order[position].value
