"""Reads the arguments of a distance function into a `Problem` that a back end can run."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from mathops._base.validation import (
    FLOAT64,
    arithmetic_type,
    as_array,
    as_real_array,
    float_result_type,
    is_sparse,
    require_real,
)
from mathops._sparse_input.read import read_rows
from mathops._sparse_input.types import Compressed

from .parameters import CustomMeasure, Measure, MetricLike, choose_metric, make_measure


class Problem(NamedTuple):
    """Distances between two sets of rows, or between each two sets of a batch.

    `a` and `b` are 2-D arrays or `Compressed`, with a batch's sets one after another. They
    are the same object when there is one input. `axes` has, for each axis of the
    broadcast batch, its length and the sets that a step along it skips in `a` and in `b`.

    `layout` is "condensed", "matrix" or "paired". A paired side of one row is repeated.
    """

    layout: str
    measure: Any  # a Measure; or a CustomMeasure, which never reaches a back end
    a: Any
    b: Any
    count_a: int  # the rows in one set
    count_b: int
    axes: tuple[tuple[int, int, int], ...]
    arithmetic: np.dtype[Any]
    result_type: np.dtype[Any]

    @property
    def item_shape(self) -> tuple[int, ...]:
        if self.layout == "condensed":
            return (self.count_a * (self.count_a - 1) // 2,)
        if self.layout == "paired":
            return (self.count_b if self.count_a == 1 else self.count_a,)
        return self.count_a, self.count_b

    @property
    def shape(self) -> tuple[int, ...]:
        if not self.axes:
            return self.item_shape
        return (*(axis[0] for axis in self.axes), *self.item_shape)

    def map_rows(self, change: Callable[[Any], Any]) -> "Problem":
        a = change(self.a)
        return self._replace(a=a, b=a if self.b is self.a else change(self.b))

    def items(self, out: Any) -> Iterator[tuple["Problem", Any]]:
        """Yield each problem of the batch, with its part of `out`."""
        if not self.axes:
            yield self, out
            return
        for index in np.ndindex(*(axis[0] for axis in self.axes)):
            set_a = sum(i * axis[1] for i, axis in zip(index, self.axes, strict=True))
            set_b = sum(i * axis[2] for i, axis in zip(index, self.axes, strict=True))
            a = b = slice_rows(self.a, set_a * self.count_a, self.count_a)
            if self.layout != "condensed":
                b = slice_rows(self.b, set_b * self.count_b, self.count_b)
            yield self._replace(a=a, b=b, axes=()), out[index]


def slice_rows(rows: Any, start: int, count: int) -> Any:
    if not isinstance(rows, Compressed):
        return rows[start : start + count]
    indptr = rows.indptr[start : start + count + 1]
    stored = slice(indptr[0], indptr[-1])
    shape = len(indptr) - 1, rows.shape[1]
    return Compressed(rows.data[stored], rows.indices[stored], indptr - indptr[0], shape)


def read_problem(
    layout: str,
    inputs: dict[str, Any],
    metric: MetricLike,
    params: dict[str, Any],
    dtype: DTypeLike | None,
    workers: int | None,
) -> Problem:
    """Check one or two named inputs against each other and the metric.

    In a paired problem a vector counts as one row.
    """
    chosen, params = choose_metric(metric, params)
    is_custom = isinstance(chosen, CustomMeasure)
    fewest_axes = 1 if layout == "paired" else 2
    sides = [_read_side(x, name, fewest_axes, is_custom, workers) for name, x in inputs.items()]
    (a, shape_a), (b, shape_b) = sides[0], sides[-1]
    if b is a and len(inputs) == 2:  # its rows count twice when V or VI is estimated
        b = a.view()
    if shape_a[-1] != shape_b[-1]:
        raise ValueError(
            f"{' and '.join(inputs)} must have the same number of columns, "
            f"got {shape_a[-1]} and {shape_b[-1]}"
        )
    count_a = shape_a[-2] if len(shape_a) > 1 else 1
    count_b = shape_b[-2] if len(shape_b) > 1 else 1
    axes: tuple[tuple[int, int, int], ...] = ()
    if layout == "paired" or len(shape_a) > 2 or len(shape_b) > 2:
        axes = _batch_axes(layout, inputs, shape_a, shape_b)

    if dtype is not None:
        result_type = _read_dtype(dtype)
    elif is_custom and not (a.dtype.kind in "biuf" and b.dtype.kind in "biuf"):
        result_type = FLOAT64
    else:
        result_type = float_result_type(a.dtype, b.dtype)
    measure = (
        chosen if isinstance(chosen, CustomMeasure) else make_measure(chosen, params, shape_a[-1])
    )
    arithmetic = arithmetic_type(result_type)
    return Problem(layout, measure, a, b, count_a, count_b, axes, arithmetic, result_type)


def _read_side(
    x: Any, name: str, fewest_axes: int, is_custom: bool, workers: int | None
) -> tuple[Any, tuple[int, ...]]:
    """Return all rows of an input as one matrix, and the input's shape."""
    sparse = is_sparse(x)
    if not sparse:
        x = as_array(x, name) if is_custom else as_real_array(x, name)
    shape = x.shape
    if len(shape) < fewest_axes:
        wanted = "(n, d)" if fewest_axes == 2 else "(d,) or (n, d)"
        hint = "; for n points on a line, use reshape(-1, 1)" if shape else ""
        raise ValueError(
            f"{name} must be {fewest_axes}-dimensional or more, with shape {wanted} or "
            f"(..., n, d); got shape {shape}{hint}"
        )
    if sparse:
        if not is_custom:
            require_real(x.dtype, name)
        return read_rows(x, name, workers), shape
    return x if len(shape) == 2 else x.reshape(math.prod(shape[:-1]), shape[-1]), shape


def _read_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    rule = "dtype must be float16, float32, float64 or longdouble"
    try:
        chosen = np.dtype(dtype)
    except TypeError:
        raise TypeError(f"{rule}, got {dtype!r}") from None
    if chosen.kind != "f":
        raise TypeError(f"{rule}, got {chosen}")
    return chosen.newbyteorder("=")


def _batch_axes(
    layout: str, inputs: dict[str, Any], shape_a: tuple[int, ...], shape_b: tuple[int, ...]
) -> tuple[tuple[int, int, int], ...]:
    stop = -1 if layout == "paired" else -2
    try:
        batch = np.broadcast_shapes(shape_a[:stop], shape_b[:stop])
    except ValueError:
        raise ValueError(
            f"the {'rows' if layout == 'paired' else 'batches'} of {' and '.join(inputs)} "
            f"do not broadcast: the shapes are {shape_a} and {shape_b}"
        ) from None
    if layout == "paired":
        batch = batch[:-1]

    def steps(shape: tuple[int, ...]) -> list[int]:
        own = (1,) * (len(batch) - len(shape[:-2])) + shape[:-2]
        return [math.prod(own[axis + 1 :]) if own[axis] > 1 else 0 for axis in range(len(own))]

    return tuple(zip(batch, steps(shape_a), steps(shape_b), strict=True))


def apply_parameters(problem: Problem) -> Problem:
    """Round the rows to the arithmetic type, and drop the columns of weight 0."""
    arithmetic = problem.arithmetic
    if problem.a.dtype != arithmetic or problem.b.dtype != arithmetic:
        problem = problem.map_rows(lambda rows: _narrowed(rows, arithmetic))
    measure: Measure = problem.measure
    if measure.kept_columns is not None:
        kept = measure.kept_columns
        problem = problem.map_rows(lambda rows: _keep_columns(rows, kept))
        problem = problem._replace(measure=measure._replace(kept_columns=None))
    return problem


def _narrowed(rows: Any, dtype: np.dtype[Any]) -> Any:
    """Widening changes no value, and is left to the back end, which may not need it."""
    if np.can_cast(rows.dtype, dtype):
        return rows
    with np.errstate(over="ignore", under="ignore"):
        return rows.astype(dtype)


def _keep_columns(rows: Any, kept: NDArray[np.bool_]) -> Any:
    if not isinstance(rows, Compressed):
        return rows.compress(kept, axis=1)
    stays = kept[rows.indices]
    renumbered = (np.cumsum(kept) - 1).astype(rows.indices.dtype)
    indptr = np.concatenate([[0], np.cumsum(stays)])[rows.indptr]
    shape = rows.shape[0], int(kept.sum())
    return Compressed(rows.data[stays], renumbered[rows.indices[stays]], indptr, shape)


def scale_columns(rows: Any, exponents: NDArray[Any]) -> Any:
    """Multiply each column by a power of two."""
    if isinstance(rows, Compressed):
        return rows._replace(data=np.ldexp(rows.data, exponents[rows.indices]))
    return np.ldexp(rows, exponents)
