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
