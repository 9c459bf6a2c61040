"""Reads the arguments of a distance function into `Pairs` that a back end can run."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from mathops._base.reader import as_array, as_real_array
from mathops._base.validation import (
    FLOAT64,
    arithmetic_type,
    float_result_type,
    is_sparse,
    require_real,
)
from mathops._sparse_input.read import read_rows

from .checks import check_values
from .labels import match_columns, read_unit
from .metrics import Metric
from .packed import BYTE_STRINGS, check_packed
from .pairs import Pairs
from .parameters import CallableMetric, MetricLike, bind_metric, choose_metric
from .rows import Rows
from .tables import read_tables
from .values import (
    LARGEST_EXACT_FLOAT32,
    encode,
    has_large_integers,
    stored_values,
)


def read_pairs(
    layout: str,
    inputs: dict[str, Any],
    metric: MetricLike,
    params: dict[str, Any],
    dtype: DTypeLike | None,
    workers: int | None,
    *,
    is_search: bool = False,
    for_sets: bool = False,
) -> Pairs:
    """Check one or two named inputs against each other and the metric.

    When paired, a vector counts as one row. A search has float32 in place of float16, which
    would tie neighbours or overflow. A search, like a call from `read_sets` (`for_sets`), takes
    no batches, and no values that could give a negative distance.
    """
    chosen, params = choose_metric(metric, params)
    takes_batches = not (is_search or for_sets)
    if not takes_batches and isinstance(chosen, Metric):
        chosen = chosen.for_ordering()
    unit = read_unit(inputs, chosen, params)
    inputs, params = match_columns(inputs, params, is_search, chosen)
    if reads_tables(chosen):
        inputs, params, own_type, _ = read_tables(inputs, params, workers, is_search=is_search)
        dtype = own_type if dtype is None else dtype
    given = [read_side(x, name, layout, chosen, takes_batches) for name, x in inputs.items()]
    shape_a, shape_b = given[0].shape, given[-1].shape
    if shape_a[-1] != shape_b[-1]:
        raise ValueError(
            f"{' and '.join(inputs)} must have the same number of columns, "
            f"got {shape_a[-1]} and {shape_b[-1]}"
        )
    bound: Any = (
        chosen._replace(params=params)
        if isinstance(chosen, CallableMetric)
        else bind_metric(chosen, params, shape_a[-1])
    )
    axes: tuple[tuple[int, int, int], ...] = ()
    if layout == "paired" or len(shape_a) > 2 or len(shape_b) > 2:
        batch = _batch_shape(layout, inputs, shape_a, shape_b)
        # An estimate counts a repeated row each time.
        given = _without_repeats(
            given, repeats_rows=layout == "paired" and not bound.needs_estimate
        )
        shape_a, shape_b = given[0].shape, given[-1].shape
        axes = tuple(zip(batch, _steps(shape_a, batch), _steps(shape_b, batch), strict=True))
    count_a = shape_a[-2] if len(shape_a) > 1 else 1
    count_b = shape_b[-2] if len(shape_b) > 1 else 1
    sides = [rows_of(x, name, workers) for name, x in zip(inputs, given, strict=True)]
    a, b = sides[0], sides[-1]
    if not isinstance(bound, CallableMetric) and bound.packed_bits is not None:
        for name, rows in zip(inputs, sides, strict=True):
            check_packed(rows, name, bound.packed_bits)

    if dtype is not None:
        result_type = read_dtype(dtype)
    elif a.dtype.kind in "biuf" and b.dtype.kind in "biuf":
        result_type = float_result_type(a.dtype, b.dtype)
    else:
        result_type = FLOAT64
    arithmetic = arithmetic_type(result_type)
    result_type = arithmetic if is_search else result_type
    if not isinstance(bound, CallableMetric):
        true_byte = 0
        for name, rows in zip(inputs, sides, strict=True):
            true_byte = check_values(
                rows.data, name, bound, arithmetic, workers, true_byte=true_byte
            )
    pairs = Pairs(
        layout, bound, a, b, count_a, count_b, axes, arithmetic, result_type, unit, is_search
    )
    if reads_equality(chosen):
        return _with_exact_integers(pairs, workers)
    has_objects = (a.dtype.hasobject or b.dtype.hasobject) and isinstance(chosen, Metric)
    return pairs.map_rows(without_objects) if has_objects else pairs


def read_sets(
    layout: str,
    inputs: dict[str, Any],
    metric: MetricLike,
    params: dict[str, Any],
    dtype: DTypeLike | None,
    workers: int | None,
    *,
    is_search: bool = False,
) -> Pairs:
    """Do as `read_pairs`, for a function that orders distances and takes no batches."""
    pairs = read_pairs(
        layout, inputs, metric, params, dtype, workers, is_search=is_search, for_sets=True
    )
    if pairs.axes:
        shapes = " and ".join(str(np.shape(x)) for x in inputs.values())
        raise ValueError(f"{' and '.join(inputs)} must have shape (n, d), got {shapes}")
    return pairs


def read_values(x: Any, name: str, metric: Metric | CallableMetric) -> NDArray[Any]:
    """Read dense input as a metric needs it. Integers that a float would round may be objects."""
    if isinstance(metric, CallableMetric):
        return as_real_array(x, name) if metric.is_compiled else as_array(x, name)
    try:
        return as_real_array(x, name, exact=metric.reads_equality or metric.subtracts)
    except TypeError as error:
        if "packed_bits" in metric.parameters and _holds_bytes(x, name):
            raise TypeError(f"{error}. {BYTE_STRINGS}") from None
        raise


def _holds_bytes(x: Any, name: str) -> bool:
    return any(isinstance(cell, bytes) for cell in as_array(x, name).flat[:1])


def read_side(
    x: Any, name: str, layout: str, metric: Metric | CallableMetric, takes_batches: bool = False
) -> Any:
    """Return an input as a dense or a sparse array, with enough axes."""
    if not is_sparse(x):
        x = read_values(x, name, metric)
    elif not isinstance(metric, CallableMetric) or metric.is_compiled:
        require_real(x.dtype, name)
    if layout == "paired" and x.ndim == 0:
        raise ValueError(f"{name} must have shape (d,) or (..., d), but it is a scalar")
    if layout != "paired" and x.ndim < 2:
        raise not_a_matrix(name, x.shape, takes_batches)
    return x


def not_a_matrix(name: str, shape: tuple[int, ...], takes_batches: bool = False) -> ValueError:
    batch = ", or a batch with shape (..., n, d)" if takes_batches else ""
    hint = "; for one point use reshape(1, -1), and for n points on a line use reshape(-1, 1)"
    return ValueError(
        f"{name} must be 2-dimensional, with shape (n, d){batch}; got shape {shape}"
        + (hint if len(shape) == 1 else "")
    )


def rows_of(x: Any, name: str, workers: int | None) -> Rows:
    """Return all rows of what `read_side` gave, as one matrix."""
    if is_sparse(x):
        return Rows(read_rows(x, name, workers))
    return Rows(x if x.ndim == 2 else x.reshape(math.prod(x.shape[:-1]), x.shape[-1]))


def without_objects(rows: Any) -> Any:
    """Make floats of the large integers that `check_values` has let pass."""
    return as_real_array(rows, "the rows") if rows.dtype.hasobject else rows


def reads_tables(metric: Metric | CallableMetric) -> bool:
    return isinstance(metric, Metric) and metric.reads_tables


def reads_equality(metric: Metric | CallableMetric) -> bool:
    return isinstance(metric, Metric) and metric.reads_equality


def _with_exact_integers(pairs: Pairs, workers: int | None) -> Pairs:
    """Keep different integers different, whatever type the result is to have."""
    values = [stored_values(rows) for rows in {pairs.a, pairs.b}]
    if any(map(has_large_integers, values)):
        b, codebook = encode(pairs.b, None, workers)
        a = b if pairs.a is pairs.b else encode(pairs.a, codebook, workers)[0]
        pairs = pairs._replace(a=a, b=b, metric=pairs.metric._replace(codebook=codebook))
    elif pairs.arithmetic.itemsize >= 8 or not any(
        has_large_integers(x, LARGEST_EXACT_FLOAT32) for x in values
    ):
        return pairs
    return pairs._replace(arithmetic=np.promote_types(pairs.arithmetic, FLOAT64))


def _without_repeats(inputs: list[Any], repeats_rows: bool) -> list[Any]:
    """Cut to length 1 each axis along which a view repeats, as `np.broadcast_to` makes it.

    The batch's steps then repeat it, and with `repeats_rows` so does a single row that is paired
    with many. One value repeated is left, since reshaping that makes no copy.
    """
    for side, x in enumerate(inputs):
        if is_sparse(x) or all(x.strides[:-1]) or not any(x.strides):
            continue
        has_partner = repeats_rows and inputs[1 - side].shape[-2:-1] == x.shape[-2:-1]
        strides = x.strides[: -1 if has_partner else -2]
        inputs[side] = x[tuple(slice(None if stride else 1) for stride in strides)]
    return inputs


def read_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    rule = "dtype must be float16, float32, float64 or longdouble"
    try:
        chosen = np.dtype(dtype)
    except TypeError:
        raise TypeError(f"{rule}, got {dtype!r}") from None
    if chosen.kind != "f":
        raise TypeError(f"{rule}, got {chosen}")
    return chosen.newbyteorder("=")


def _batch_shape(
    layout: str, inputs: dict[str, Any], shape_a: tuple[int, ...], shape_b: tuple[int, ...]
) -> tuple[int, ...]:
    stop = -1 if layout == "paired" else -2
    try:
        batch = np.broadcast_shapes(shape_a[:stop], shape_b[:stop])
    except ValueError:
        raise ValueError(
            f"the {'rows' if layout == 'paired' else 'batches'} of {' and '.join(inputs)} "
            f"do not broadcast: the shapes are {shape_a} and {shape_b}"
        ) from None
    return batch[:-1] if layout == "paired" else batch


def _steps(shape: tuple[int, ...], batch: tuple[int, ...]) -> list[int]:
    """Count the sets of an input that a step along each axis of the batch skips."""
    own = (1,) * (len(batch) - len(shape[:-2])) + shape[:-2]
    return [math.prod(own[axis + 1 :]) if own[axis] > 1 else 0 for axis in range(len(own))]
