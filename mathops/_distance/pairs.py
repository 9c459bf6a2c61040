"""Reads the arguments of a distance function into `Pairs` that a back end can run."""

import math
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple, TypeAlias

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

from .parameters import CallableMetric, MetricLike, bind_metric, choose_metric
from .rows import Rows, keep_columns


class Pairs(NamedTuple):
    """Distances between two sets of rows, or between each two sets of a batch.

    `a` and `b` have a batch's sets one after another. They are the same object when there
    is one input. `axes` has, for each axis of the broadcast batch, its length and the sets
    that a step along it skips in `a` and in `b`.

    `layout` is "condensed", "matrix" or "paired". A paired side of one row is repeated, and
    a paired distance has the same bits whatever other rows there are.
    """

    layout: str
    metric: Any  # a BoundMetric, or a CallableMetric
    a: Rows
    b: Rows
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

    @property
    def matrices(self) -> list[Any]:
        return [self.a.data] if self.b is self.a else [self.a.data, self.b.data]

    def map_rows(self, change: Callable[[Any], Any], key: Hashable = None) -> "Pairs":
        """Replace each side's matrix. With a `key`, the side remembers the result."""

        def changed(rows: Rows) -> Rows:
            if key is None:
                return Rows(change(rows.data))
            return rows.cached(key, lambda: Rows(change(rows.data)))

        a = changed(self.a)
        return self._replace(a=a, b=a if self.b is self.a else changed(self.b))

    def with_sides(self, a: Rows, b: Rows) -> "Pairs":
        """Take the same metric and types to two other sets."""
        return self._replace(a=a, b=b, count_a=len(a), count_b=len(b), axes=())

    def items(self, out: Any) -> Iterator[tuple["Pairs", Any]]:
        """Yield each set of the batch, with its part of `out`."""
        if not self.axes:
            yield self, out
            return
        for index in np.ndindex(*(axis[0] for axis in self.axes)):
            set_a = sum(i * axis[1] for i, axis in zip(index, self.axes, strict=True))
            set_b = sum(i * axis[2] for i, axis in zip(index, self.axes, strict=True))
            a = b = self.a.slice(set_a * self.count_a, self.count_a)
            if self.layout != "condensed":
                b = self.b.slice(set_b * self.count_b, self.count_b)
            yield self._replace(a=a, b=b, axes=()), out[index]


# Checks some inputs and a metric's parameters, and returns the pairs and the result's shape.
Reader: TypeAlias = Callable[[dict[str, Any], dict[str, Any]], tuple[Pairs, tuple[int, ...]]]


class BackEnd(NamedTuple):
    """The steps that differ between the CPU and a GPU."""

    apply_parameters: Callable[[Pairs], Pairs]
    partial_moments: Callable[..., Iterator[Any]]  # of matrices, is_full and workers
    scale_columns: Callable[[Any, NDArray[Any]], Any]
    store: Callable[..., None]  # of pairs, out, workers and report


def read_pairs(
    layout: str,
    inputs: dict[str, Any],
    metric: MetricLike,
    params: dict[str, Any],
    dtype: DTypeLike | None,
    workers: int | None,
) -> Pairs:
    """Check one or two named inputs against each other and the metric.

    When paired, a vector counts as one row.
    """
    chosen, params = choose_metric(metric, params)
    is_custom = isinstance(chosen, CallableMetric)
    fewest_axes = 1 if layout == "paired" else 2
    sides = [_read_side(x, name, fewest_axes, is_custom, workers) for name, x in inputs.items()]
    (a, shape_a), (b, shape_b) = sides[0], sides[-1]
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
    bound = (
        chosen if isinstance(chosen, CallableMetric) else bind_metric(chosen, params, shape_a[-1])
    )
    arithmetic = arithmetic_type(result_type)
    return Pairs(layout, bound, a, b, count_a, count_b, axes, arithmetic, result_type)


def _read_side(
    x: Any, name: str, fewest_axes: int, is_custom: bool, workers: int | None
) -> tuple[Rows, tuple[int, ...]]:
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
        return Rows(read_rows(x, name, workers)), shape
    return Rows(x if len(shape) == 2 else x.reshape(math.prod(shape[:-1]), shape[-1])), shape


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


def apply_parameters(pairs: Pairs) -> Pairs:
    """Round rows on the host to the arithmetic type, and drop the columns of weight 0."""
    arithmetic, kept = pairs.arithmetic, pairs.metric.kept_columns
    if pairs.a.dtype != arithmetic or pairs.b.dtype != arithmetic:
        pairs = pairs._replace(a=pairs.a.narrowed(arithmetic), b=pairs.b.narrowed(arithmetic))
    if kept is not None:
        pairs = pairs.map_rows(lambda rows: keep_columns(rows, kept), "kept columns")
        pairs = pairs._replace(metric=pairs.metric._replace(kept_columns=None))
    return pairs


def check_out(out: Any, shape: tuple[int, ...]) -> None:
    """Make the checks of `out` that hold on the host and on a GPU."""
    if out.shape != shape:
        raise ValueError(f"out must have shape {shape}, got {out.shape}")
    if out.dtype.kind != "f":
        raise ValueError(f"out must have a floating type, got {out.dtype}")
    if not out.flags.c_contiguous:
        raise ValueError(f"out must be C-contiguous, got strides {out.strides}")
