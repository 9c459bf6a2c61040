// The headers that nearly all of Cython's output starts with, compiled once.
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <ios>
#include <stdexcept>
#include <typeinfo>
#include <vector>

// The rest only shortens the build. Most of Cython's output handles Python objects, outside the
// kernels, and compiles faster with calls to Python than with inlined copies of its functions.
#define CYTHON_FAST_THREAD_STATE 0
#define CYTHON_UNPACK_METHODS 0
#define CYTHON_USE_PYLONG_INTERNALS 0
#undef Py_DECREF
#undef Py_XDECREF
#define Py_DECREF(object) Py_DecRef((PyObject*)(object))
#define Py_XDECREF(object) Py_DecRef((PyObject*)(object))

// Cython marks with this the code that runs once, at import.
#if defined(__GNUC__) && !defined(__clang__)
#define CYTHON_SMALL_CODE __attribute__((optimize(0)))
#endif
