"""One side of a call, and what has been prepared from it."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from mathops._grouping.choose import take
from mathops._grouping.types import Request
from mathops._sparse_input.types import Compressed

Made = TypeVar("Made")


class Rows:
    """A matrix of rows, dense or `Compressed`, with perhaps a statistic for each.

    Whatever depends on these rows and the metric alone is made through `cached`, so that
    it is made once however many other sets they meet. They serve one metric only, so a key
    need not name its parameters. Neither the rows nor what is made from them ever change.
    """

    __slots__ = "data", "made", "stats"

    def __init__(self, data: Any, stats: Any = None) -> None:
        self.data, self.stats = data, stats
        self.made: dict[Hashable, Any] = {}

    def __len__(self) -> int:
        return self.data.shape[0]

    @property
    def width(self) -> int:
        return self.data.shape[1]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.data.dtype

    @property
    def nbytes(self) -> int:
        return sum(x.nbytes for x in self.data[:3]) if self.is_sparse else self.data.nbytes

    @property
    def is_sparse(self) -> bool:
        return isinstance(self.data, Compressed)

    def cached(self, key: Hashable, make: Callable[[], Made]) -> Made:
        if key not in self.made:
            self.made[key] = make()
        return self.made[key]

    def borrowed(self) -> "Rows":
        """Share all that has been made, but keep what is made from now on apart."""
        twin = Rows(self.data, self.stats)
        twin.made = {key: x.borrowed() if type(x) is Rows else x for key, x in self.made.items()}
        return twin

    def slice(self, start: int, count: int) -> "Rows":
        rows = self.data
        if not self.is_sparse:
            return Rows(rows[start : start + count])
        indptr = rows.indptr[start : start + count + 1]
        stored = slice(indptr[0], indptr[-1])
        shape = len(indptr) - 1, self.width
        return Rows(Compressed(rows.data[stored], rows.indices[stored], indptr - indptr[0], shape))

    def take(self, numbers: NDArray[np.intp], workers: int | None = 1) -> "Rows":
        if self.is_sparse:
            return Rows(self.data.take(numbers))
        if self.dtype.hasobject:
            return Rows(self.data[numbers])
        return Rows(take(self.data, numbers, Request(workers=workers)))

    def narrowed(self, dtype: np.dtype[Any]) -> "Rows":
        """Widening changes no value, and is left to the back end, which may not need it."""
        if np.can_cast(self.dtype, dtype):
            return self
        with np.errstate(over="ignore", under="ignore"):
            return self.cached(("narrowed", dtype), lambda: Rows(self.data.astype(dtype)))


def keep_columns(rows: Any, kept: NDArray[np.bool_]) -> Any:
    if not isinstance(rows, Compressed):
        return rows.compress(kept, axis=1)
    stays = kept[rows.indices]
    renumbered = (np.cumsum(kept) - 1).astype(rows.indices.dtype)
    indptr = np.concatenate([[0], np.cumsum(stays)])[rows.indptr]
    shape = rows.shape[0], int(kept.sum())
    return Compressed(rows.data[stays], renumbered[rows.indices[stays]], indptr, shape)


def scale_columns(rows: Any, exponents: NDArray[Any]) -> Any:
    """Multiply each column by a power of two."""
    with np.errstate(over="ignore", under="ignore"):  # for queries, which had no say in the powers
        if isinstance(rows, Compressed):
            return rows._replace(data=np.ldexp(rows.data, exponents[rows.indices]))
        return np.ldexp(rows, exponents)
