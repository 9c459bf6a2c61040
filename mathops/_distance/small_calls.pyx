"""A short cut for small plain calls, on which the general checks cost more than the distances.

It gives the same bits as the general path, and leaves to that whatever it does not recognise.
"""

import functools

import numpy as np

cimport numpy as cnp

from mathops._base.runtime cimport target
from mathops._distance.cpu.engine cimport Source

from mathops._base.validation import FLOAT16, FLOAT32, float_result_type

from .checks import check_values, needs_check
from .cpu.dense_plan import dense_source
from .cpu.dense_rows import as_rows
from .cpu.dense_source import RowSource, TileSource
from .cpu.engine import Kernel
from .cpu.moments import partial_moments
from .cpu.plan import repays_packing, repays_survey
from .cpu.spec import direct_spec
from .cpu.store_sink import store_all_pairs, store_paired
from .estimate import apply_estimate, refuse_too_little_data
from .integer_scans import are_small
from .pairs import Pairs
from .parameters import bind_metric, choose_metric
from .rows import Rows
from .values import has_large_integers

cnp.import_array()

cdef enum:
    MOST_WORK = 1 << 17  # pairs times columns: too little for a second thread
    MOST_ROWS = 256  # of A; with more, the general path may do better by swapping the sides
    MOST_CACHED_VALUES = 1024  # in one parameter, whose bytes are hashed at each call

# The fields of a BoundMetric that need nothing of the general path.
UNDERSTOOD = {"definition", "p", "weights", "matrix", "matrix_scale", "conditioning", "epsilon"}


def small_distances(str layout, a, b, metric, dict params, epsilon=0.0):
    """Return the distances in a layout of `Pairs`, or None if this is no small plain call."""
    return _small_distances(layout, a, b, metric, params, epsilon, False)


def small_scores(a, b, metric, dict params):
    """Do the same for a matrix whose entries have the bits of paired rows."""
    return _small_distances("matrix", a, b, metric, params, 0.0, True)


cdef _small_distances(str layout, a, b, metric, dict params, epsilon, bint is_reproducible):
    if not (cnp.PyArray_CheckExact(a) and cnp.PyArray_CheckExact(b)):
        return None
    cdef cnp.ndarray first = a, second = b
    cdef bint is_paired = layout == "paired"
    if is_paired and first.ndim == second.ndim == 1:
        result = small_distances(layout, a[np.newaxis], b[np.newaxis], metric, params, epsilon)
        return None if result is None else result[0]
    if not first.ndim == second.ndim == 2:
        return None
    cdef Py_ssize_t count_a = first.shape[0], count_b = second.shape[0], depth = first.shape[1]
    if not (
        depth == second.shape[1]
        and (count_a == count_b if is_paired else count_a <= MOST_ROWS)
        and 0 < <double>count_a * (1 if is_paired else count_b) * depth <= MOST_WORK
        and (metric is None or type(metric) is str)
    ):
        return None
    frozen = _freeze(params)
    if frozen is None:
        return None
    recipe = _recipe(metric, frozen, epsilon, first.descr, second.descr, depth, <size_t>target())
    if recipe is None:
        return None

    bound, dtype, kernel, is_checked = recipe
    if is_reproducible and kernel is None:
        return None
    if is_checked and kernel is not None:  # a p-norm, to which only large integers matter
        if _may_be_large(first) or (b is not a and _may_be_large(second)):
            return None
    elif is_checked:
        true_byte = check_values(a, "X" if layout == "condensed" else "XA", bound, dtype, 1)
        if b is not a:
            check_values(b, "XB", bound, dtype, 1, true_byte=true_byte)
    if is_reproducible:
        source = RowSource(kernel, _rows(first, dtype), _rows(second, dtype), count_a, count_b)
        return _stored(source, layout, dtype)
    if kernel is None and bound.definition.reads_equality:
        if has_large_integers(a) or (b is not a and has_large_integers(b)):
            return None
    if layout == "condensed" and count_a == 1:  # no pairs, so nothing to estimate
        return np.empty(0, dtype)
    if kernel is None and bound.needs_estimate:
        matrices = [a] if layout == "condensed" else [a, b]
        refuse_too_little_data(matrices, bound)
        parts = partial_moments(matrices, bound.definition.needs_matrix, 1)
        bound, rescale = apply_estimate(bound, parts)
        if rescale is not None or (dtype == FLOAT32 and not bound.fits_float32):
            return None
        if bound.definition.is_p_norm:
            kernel = Kernel(direct_spec(bound, dtype, depth))
    if kernel is None or (not is_paired and repays_survey(count_a, count_b)):
        side_a = Rows(a)
        side_b = side_a if b is a else Rows(b)
        pairs = Pairs(layout, bound, side_a, side_b, count_a, count_b, (), dtype, dtype)
        source = dense_source(pairs, 1)
    else:
        is_tiled = not is_paired and repays_packing(count_a, count_b, depth)
        source = (TileSource if is_tiled else RowSource)(
            kernel, _rows(first, dtype), _rows(second, dtype), count_a, count_b
        )
    return _stored(source, layout, dtype)


cdef bint _may_be_large(cnp.ndarray rows) except -1:
    return cnp.PyArray_ISINTEGER(rows) and not are_small(rows, 1)


cdef _stored(Source source, str layout, dtype):
    cdef Py_ssize_t count_a = source.count_a, count_b = source.count_b
    if layout == "paired":
        out = np.empty(count_a, dtype)
        store_paired(source, out, (), 1)
        return out
    if layout == "matrix":
        out = np.empty((count_a, count_b), dtype)
    else:
        out = np.empty(count_a * (count_a - 1) // 2, dtype)
    store_all_pairs(source, out, layout, (), 1)
    return out


cdef _rows(cnp.ndarray rows, dtype):
    is_ready = rows.descr is dtype and cnp.PyArray_ISCARRAY_RO(rows)
    return rows if is_ready else as_rows(rows, dtype, 1)


cdef tuple _freeze(dict params):
    """Copy numbers and short arrays of numbers into a key for the cache. Return None for others."""
    cdef tuple frozen = ()
    for name, value in params.items():
        if type(value) is int or type(value) is float:
            frozen += ((name, value),)
        elif cnp.PyArray_CheckExact(value) and value.dtype.kind in "biuf" and (
            value.size <= MOST_CACHED_VALUES
        ):
            frozen += ((name, (value.shape, value.dtype, value.tobytes())),)
        else:
            return None
    return frozen


@functools.lru_cache(maxsize=256)
def _recipe(metric, frozen, epsilon, type_a, type_b, depth, target_address):
    """Return the bound, the result's type, the target's kernel if the rows have no say in it, and
    whether their values need a check.
    """
    if type_a.kind not in "biuf" or type_b.kind not in "biuf":
        return None
    params = {name: np.ndarray(*value) if type(value) is tuple else value for name, value in frozen}
    named, params = choose_metric(metric, params)
    if named.reads_tables:
        return None
    bound = bind_metric(named, params, depth)._replace(epsilon=epsilon)
    dtype = np.dtype(float_result_type(type_a, type_b).type)  # NumPy's own instance
    given = {name for name, value in bound._asdict().items() if value is not None}
    if dtype == FLOAT16 or not given <= UNDERSTOOD:
        return None
    if dtype == FLOAT32 and not bound.fits_float32:
        return None
    is_checked = needs_check(named, type_a) or needs_check(named, type_b)
    if not named.is_p_norm or bound.needs_estimate:
        return bound, dtype, None, is_checked
    return bound, dtype, Kernel(direct_spec(bound, dtype, depth)), is_checked
