"""`NeighborIndex`: candidates that are prepared once, for many searches."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from mathops._base.device import check_device
from mathops._base.threads import check_workers
from mathops._base.validation import MatrixLike, is_sparse
from mathops._distance.kept import KeptRows
from mathops._distance.parameters import MetricLike
from mathops._distance.rows import Rows

from .cpu.one_query import OneQuery, one_query_search
from .filters import NO_FILTERS, pad
from .index_format import from_state, to_state
from .run import (
    prepare_candidates,
    read_filters,
    read_radius,
    search_nearest,
    search_within,
)


class NeighborIndex:
    """Rows that are prepared once, to be searched for exact neighbours many times.

    The results are those of `kneighbors` and `radius_neighbors`, to the bit. The index owns a
    copy of its rows and never changes, so many threads may query it at once.

    Parameters
    ----------
    X : array_like or sparse array, shape (n, d)
        The candidates.
    metric, dtype : optional
        As for `pdist`, but a number is no metric: pass `p`. Queries are converted to the index's
        type, which is float32 for float16.
    workers : int, optional
        The most threads to build it with.
    **params
        The metric's parameters. What is missing, such as `V` or `VI`, is estimated from
        `X` alone.

    Attributes
    ----------
    shape : tuple of int
        That of `X`.
    dtype : dtype
        The type of the distances.
    nbytes : int
        The memory that the rows, and all that was prepared from them, take.

    See Also
    --------
    kneighbors : The same search, for one call.

    Notes
    -----
    A pickle holds the rows and the parameters, and opens on any machine and in every later
    release. Loading it prepares the rows again. See :ref:`stored-index`.

    Examples
    --------
    >>> from mathops import NeighborIndex
    >>> index = NeighborIndex([[0, 0], [3, 4], [6, 8]])
    >>> index
    <NeighborIndex of 3 dense rows and 2 columns, metric='euclidean', dtype=float64>
    >>> index.kneighbors([[6, 4]], k=2)
    (array([[3., 4.]]), array([[1, 2]]))
    """

    __slots__ = "__weakref__", "_kept", "_shortcut"

    def __init__(
        self,
        X: MatrixLike,
        metric: MetricLike = None,
        *,
        dtype: DTypeLike | None = None,
        workers: int | None = None,
        **params: Any,
    ) -> None:
        if isinstance(metric, numbers.Real):
            raise TypeError(
                f"metric must be a name or a function, got {metric}. For a Minkowski distance "
                f"pass p={metric}. There is no leaf size to choose"
            )
        check_device(None, X)
        check_workers(workers)
        self._prepare(KeptRows(X, metric, params, dtype, workers), workers)

    def _prepare(self, kept: KeptRows, workers: int | None) -> None:
        pairs = prepare_candidates(kept.pairs, workers)
        self._kept = kept
        self._shortcut = one_query_search(kept, pairs) if kept.takes_plain_rows else None

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return self._kept.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the distances."""
        return self._kept.dtype

    @property
    def nbytes(self) -> int:
        """The memory that the rows, and all that was prepared from them, take."""
        return sum(_sizes([self._kept.parts, self._kept.pairs.b]).values())

    def kneighbors(
        self,
        XA: MatrixLike | None = None,
        *,
        k: int,
        max_distance: ArrayLike | None = None,
        where: ArrayLike | None = None,
        exclude_same: Any = None,
        include_self: bool = False,
        workers: int | None = None,
        progress: bool = False,
    ) -> tuple[NDArray[np.floating[Any]], NDArray[np.intp]]:
        """Find each query's `k` nearest rows.

        Parameters
        ----------
        XA : array_like or sparse array, shape (m, d), optional
            The queries, sparse if the index is. By default they are its own rows.
        k : int
            How many neighbours to find.
        max_distance, where, exclude_same, include_self, workers, progress : optional
            As for `mathops.kneighbors`. With `XA`, `exclude_same` is a pair.

        Returns
        -------
        distances : ndarray, shape (m, k)
            Ascending along each row, with NaN last, and then ``inf`` if the filters leave too few.
        indices : ndarray, shape (m, k)
            The neighbours' row numbers. Of equally distant rows, the lower comes first. Beside a
            distance of NaN, and in that padding, stands n, which is no row's number.

        Examples
        --------
        >>> from mathops import NeighborIndex
        >>> NeighborIndex([[0], [1], [3]]).kneighbors(k=2, include_self=True)[1]
        array([[0, 1],
               [1, 0],
               [2, 1]])
        """
        shortcut = self._shortcut_for(include_self, workers, progress)
        if shortcut and where is exclude_same is max_distance is None:
            if found := shortcut.nearest(XA, k, NO_FILTERS):
                return found
        elif shortcut and _is_one_row(XA):
            filters = read_filters(shortcut.pairs, False, 1, where, exclude_same, max_distance)
            if found := shortcut.nearest(XA, k, filters):
                pad(found, filters, self.shape[0], None)
                return found
        check_device(None, XA)
        pairs = self._kept.pairs_with(XA, workers)
        filters = read_filters(pairs, XA is None, workers, where, exclude_same, max_distance)
        return search_nearest(pairs, k, XA is None, include_self, workers, progress, filters)

    def radius_neighbors(
        self,
        XA: MatrixLike | None = None,
        *,
        radius: ArrayLike,
        where: ArrayLike | None = None,
        exclude_same: Any = None,
        include_self: bool = False,
        workers: int | None = None,
        progress: bool = False,
    ) -> Any:
        """Find all rows within a distance of each query.

        Parameters
        ----------
        XA : array_like or sparse array, shape (m, d), optional
            The queries, sparse if the index is. By default they are its own rows.
        radius : float or array_like, shape (m,)
            The largest distance to include, for all queries or for each.
        where, exclude_same, include_self, workers, progress : optional
            As for `mathops.radius_neighbors`. With `XA`, `exclude_same` is a pair.

        Returns
        -------
        scipy.sparse.csr_array, shape (m, n)
            The distances, with sorted indices. A distance of zero is a stored entry.

        Examples
        --------
        >>> from mathops import NeighborIndex
        >>> NeighborIndex([[0], [1], [3]]).radius_neighbors([[2], [2]], radius=[1, 2]).toarray()
        array([[0., 1., 1.],
               [2., 1., 1.]])
        """
        if (shortcut := self._shortcut_for(include_self, workers, progress)) and _is_one_row(XA):
            one = shortcut.pairs
            filters = read_filters(one, False, 1, where, exclude_same)
            graph = shortcut.within(XA, read_radius(radius, one, 1), filters)
            if graph is not None:
                return graph
        check_device(None, XA)
        pairs = self._kept.pairs_with(XA, workers)
        filters = read_filters(pairs, XA is None, workers, where, exclude_same)
        return search_within(pairs, radius, XA is None, include_self, workers, progress, filters)

    def _shortcut_for(
        self, include_self: bool, workers: int | None, progress: bool
    ) -> OneQuery | None:
        is_plain = not (include_self or progress) and (workers is None or workers == 1)
        return self._shortcut if is_plain else None

    def __repr__(self) -> str:
        kept, (count, width) = self._kept, self.shape
        params = "".join(
            f", {name}={value}" if isinstance(value, int | float) else f", {name}=..."
            for name, value in kept.params.items()
        )
        return (
            f"<NeighborIndex of {count:,} {'sparse' if kept.is_sparse else 'dense'} rows and "
            f"{width:,} columns, metric={kept.metric!r}{params}, dtype={self.dtype}>"
        )

    def __getstate__(self) -> dict[str, Any]:
        return to_state(self._kept)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._prepare(from_state(state), None)


def _is_one_row(XA: Any) -> bool:
    return (type(XA) is np.ndarray or is_sparse(XA)) and XA.shape[:-1] == (1,)


def _sizes(held: Any) -> dict[int, int]:
    """Return the bytes of each array or prepared structure, by an address that its views share."""
    if isinstance(held, Rows):
        held = [held.data, held.stats, *held.made.values()]
    elif is_sparse(held):
        held = [held.data, held.indices, held.indptr]
    elif isinstance(held, np.ndarray):
        return {held.ctypes.data: held.nbytes} if held.size else {}
    if hasattr(held, "nbytes"):
        return {id(held): held.nbytes}
    parts = held if isinstance(held, list | tuple) else []
    return {address: size for part in parts for address, size in _sizes(part).items()}
