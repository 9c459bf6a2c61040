# Declarations of activation_api.h, which documents them.
from libc.stdint cimport int64_t
from libcpp cimport bool as cpp_bool

from mathops._simd.targets cimport Target


cdef extern from "_simd/activation_api.h" namespace "mathops" nogil:
    struct ActivationFunctions:
        void (*rectify)(const void*, Py_ssize_t, double, double, void*) noexcept nogil
        void (*softmax_rows)(const void*, const int64_t*, Py_ssize_t, Py_ssize_t,
                             cpp_bool, void*) noexcept nogil
        void (*summarise)(const void*, Py_ssize_t, void*, void*) noexcept nogil
        void (*merge)(void*, void*, Py_ssize_t, Py_ssize_t, Py_ssize_t, cpp_bool) noexcept nogil
        void (*normalise)(const void*, Py_ssize_t, const void*, const void*,
                          cpp_bool, void*) noexcept nogil
        cpp_bool (*is_moderate)(const void*, Py_ssize_t) noexcept nogil
        void (*add_parts)(void*, Py_ssize_t, Py_ssize_t, Py_ssize_t) noexcept nogil
        void (*exponentiate)(const void*, Py_ssize_t, void*) noexcept nogil

    const ActivationFunctions* activation_loops(Target)
