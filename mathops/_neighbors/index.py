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
    """An index of rows, for many exact neighbour searches.

    Its results are bit for bit those of `kneighbors` and `radius_neighbors`. The index keeps its
    own copy of the rows and never changes, so many threads may query it at once.

    Parameters
    ----------
    X : array_like or sparse array, shape (n, d)
        The candidates, which are the rows to search.
    metric : str or callable, optional
        As for `pdist`, except that it cannot be a number. For a Minkowski distance, pass `p`.
    dtype : dtype, optional
        As for `pdist`, except that float16 becomes float32. Queries are converted to this type.
    workers : int, optional
        The largest number of threads with which to build the index.
    **params
        The parameters of the metric. If it needs `V`, `VI` or `ranges` and that is not given,
        it is estimated from `X` alone.

    Attributes
    ----------
    shape : tuple of int
        The shape of `X`.
    dtype : dtype
        The type of the distances.
    nbytes : int
        The size of the index in bytes, including its copy of the rows.

    See Also
    --------
    kneighbors : Search once, without keeping an index.

    Notes
    -----
    An index can be pickled. The pickle holds only the rows and the parameters, so it opens on
    any machine and in every later release. Loading it builds the index again. See
    :ref:`stored-index`.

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
                f"metric must be a name or a function, got {metric}. For a Minkowski distance, "
                f"pass p={metric} instead. NeighborIndex has no leaf size to choose"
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
        """The size of the index in bytes, including its copy of the rows."""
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
        """Find the `k` rows of the index that are nearest to each query.

        Parameters
        ----------
        XA : array_like or sparse array, shape (m, d), optional
            The queries. They must be sparse if the index is sparse, and dense if it is dense.
            By default, the rows of the index are searched against each other.
        k : int
            The number of neighbours to find for each query.
        max_distance, where, exclude_same, include_self, workers, progress : optional
            As for `mathops.kneighbors`. With `XA`, `exclude_same` is the pair ``(labels of XA,
            labels of the index's rows)``.

        Returns
        -------
        distances : ndarray, shape (m, k)
            The distances to each query's neighbours, in ascending order, with any NaN last. If
            the filters leave fewer than `k` rows, the rest is padded with ``inf``.
        indices : ndarray, shape (m, k)
            The row numbers of the neighbours. Of equally distant rows, the one with the lower
            number comes first. Where the distance is NaN or padding, the index is n, the number
            of rows.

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
        """Find all rows of the index that are within a given distance of each query.

        Parameters
        ----------
        XA : array_like or sparse array, shape (m, d), optional
            The queries. They must be sparse if the index is sparse, and dense if it is dense.
            By default, the rows of the index are searched against each other.
        radius : float or array_like, shape (m,)
            The largest distance to include. Give one number for all queries, or one for each.
        where, exclude_same, include_self, workers, progress : optional
            As for `mathops.radius_neighbors`. With `XA`, `exclude_same` is the pair ``(labels of
            XA, labels of the index's rows)``.

        Returns
        -------
        scipy.sparse.csr_array, shape (m, n)
            Entry ``[i, j]`` is the distance from query i to row j, if that is within the radius.
            A distance of zero is stored explicitly. The indices of each row are sorted.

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
