"""`Pairs`, which is what a back end is asked to compute."""

from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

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
    unit: str | None = None  # of the rows, if they were given as quantities
    is_search: bool = False  # so `a` has the queries, which have no say in an estimate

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

    @property
    def observations(self) -> list[Any]:
        """Return the matrices that a missing V, VI or ranges is estimated from."""
        return [self.b.data] if self.is_search else self.matrices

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
