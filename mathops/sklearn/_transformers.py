"""Transformers that give scikit-learn's neighbour graphs, for its pipelines and for scanpy."""

import itertools
from typing import Any, Self

import numpy as np
import scipy.sparse
from sklearn import get_config
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from mathops._base.threads import thread_count
from mathops._base.units import check_unit
from mathops._base.validation import as_integer, as_real_number
from mathops._distance.parameters import choose_metric
from mathops._grouping.radix import order_of
from mathops._neighbors.index import NeighborIndex

from ._estimator import MetricEstimator, are_zero, magnitude

_SORT_NANOSECONDS = 15  # for each entry of a graph
_PIECES, _SMALLEST_PIECE = 32, 2**14  # a graph is changed in place, this much at a time


class _GraphTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, MetricEstimator):
    """A subclass checks its own parameter, and searches the index."""

    mode: str
    p: float

    def _check_neighborhood(self) -> None:
        raise NotImplementedError

    def _search(self, queries: Any) -> tuple[Any, Any, Any]:
        """Return a graph's distances, indices and indptr. None stands for the index's own rows."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None) -> Self:
        """Build an index of the rows.

        Parameters
        ----------
        X : array_like or sparse array, shape (n, d)
            The rows among which `transform` searches.
        y : None
            Ignored.

        Returns
        -------
        object
            The fitted transformer.
        """
        if self.mode not in ("distance", "connectivity"):
            raise ValueError(f"mode must be 'distance' or 'connectivity', got {self.mode!r}")
        self._check_unused()
        X, metric, params = self._read_metric(X, self.p)
        self._check_neighborhood()
        X = self._as_compared(self._validate(X, reset=True))
        self._is_sparse = scipy.sparse.issparse(X)
        self._pads_zero_rows = metric == "cosine" and not params
        self._has_zero_rows = self._pads_zero_rows and bool(are_zero(X).any())
        X = _pad_zero_rows(X, 0) if self._pads_zero_rows else X
        self.index_ = NeighborIndex(X, metric, workers=self._workers(), **params)
        self.effective_metric_, self.effective_metric_params_ = metric, params
        self.n_samples_fit_ = self._n_features_out = self.index_.shape[0]
        return self

    def transform(self, X: Any) -> Any:
        """Find the neighbours of each row of `X` among the fitted rows.

        Parameters
        ----------
        X : array_like or sparse array, shape (m, d)
            The rows whose neighbours are wanted.

        Returns
        -------
        sparse matrix, shape (m, n)
            The neighbour graph, in CSR format. The distances in each row are sorted in increasing
            order. A pair whose distance is NaN has no entry.
        """
        check_is_fitted(self)
        if self._unit is not None:
            check_unit(X, "X", self._unit)
        X = self._as_compared(self._validate(X, reset=False))
        if scipy.sparse.issparse(X) != self._is_sparse:
            X = scipy.sparse.csr_array(X) if self._is_sparse else X.toarray()
        return self._graph(_pad_zero_rows(X, 1) if self._pads_zero_rows else X)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Build an index of the rows, and find their neighbours. Each row is its own neighbour.

        Parameters
        ----------
        X : array_like or sparse array, shape (n, d)
            The observations, one in each row.
        y : None
            Ignored.

        Returns
        -------
        sparse matrix, shape (n, n)
            The neighbour graph, as `transform` returns it.
        """
        self.fit(X)
        is_own_nearest = not (self._has_zero_rows or self._is_signed())
        return self._graph(None) if is_own_nearest else self.transform(X)

    def _is_signed(self) -> bool:
        return choose_metric(self._our_metric(), {})[0].is_signed

    def _graph(self, queries: Any) -> Any:
        distances, indices, indptr = self._search(queries)
        distances = distances.astype(np.float64, copy=False)
        if self.mode == "connectivity":
            distances.fill(1)
        # Some estimators take only 32-bit indices.
        index_type = np.int32 if max(len(indices), self.n_samples_fit_) < 2**31 else np.int64
        parts = distances, indices.astype(index_type, copy=False), indptr.astype(index_type)
        return _graph_type()(parts, shape=(len(indptr) - 1, self.n_samples_fit_))


class KNeighborsTransformer(_GraphTransformer):
    """Transform rows into the graph of their nearest neighbours.

    This replaces scikit-learn's transformer of the same name.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default: "distance"
        Whether the entries of the graph are the distances, or are all 1.
    n_neighbors : int, default: 5
        The number of neighbours of each row. A fitted row is its own neighbour, so the mode
        "distance" stores one more, as estimators with ``metric="precomputed"`` expect.
    algorithm : {"auto", "ball_tree", "kd_tree", "brute"}, default: "auto"
        Accepted for compatibility with scikit-learn, and ignored. mathops chooses how to search.
    leaf_size : int, default: 30
        Accepted for compatibility with scikit-learn, and ignored.
    metric : str or callable, default: "minkowski"
        Any metric of `mathops.pdist`.
    p : float, default: 2
        The order of the norm, if the metric is "minkowski".
    metric_params : dict, optional
        Further parameters of the metric, such as ``w`` or ``VI``.
    n_jobs : int, optional
        The maximum number of threads. -1 means all cores, -2 all but one, and so on. Unlike in
        scikit-learn, None also means all cores.

    Attributes
    ----------
    index_ : mathops.NeighborIndex
        The index of the fitted rows.
    n_samples_fit_, n_features_in_ : int
        The numbers of fitted rows and columns.

    See Also
    --------
    RadiusNeighborsTransformer : The graph of all neighbours within a distance.

    Examples
    --------
    >>> from mathops.sklearn import KNeighborsTransformer
    >>> KNeighborsTransformer(n_neighbors=1).fit_transform([[0], [1], [3]]).toarray()
    array([[0., 1., 0.],
           [1., 0., 0.],
           [0., 2., 0.]])
    """

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.mode, self.n_neighbors, self.n_jobs = mode, n_neighbors, n_jobs
        self.algorithm, self.leaf_size = algorithm, leaf_size
        self.metric, self.p, self.metric_params = metric, p, metric_params

    def _check_neighborhood(self) -> None:
        if as_integer(self.n_neighbors, "n_neighbors") < 1:
            raise ValueError(f"n_neighbors must be at least 1, got {self.n_neighbors}")

    def _search(self, queries: Any) -> tuple[Any, Any, Any]:
        k = self.n_neighbors + (self.mode == "distance")
        if k > self.n_samples_fit_:
            raise ValueError(
                f"n_neighbors={self.n_neighbors} in the mode {self.mode!r} needs {k} fitted rows, "
                f"but n_samples_fit = {self.n_samples_fit_}. Lower n_neighbors, or fit more rows"
            )
        distances, indices = self.index_.kneighbors(
            queries, k=k, include_self=queries is None, workers=self._workers()
        )
        indptr = np.arange(0, indices.size + 1, k)
        if (indices[:, [0, -1]] == self.n_samples_fit_).any():  # NaN comes last, or is a row's own
            is_found = indices < self.n_samples_fit_
            indptr[1:] = is_found.sum(axis=1).cumsum()
            distances = distances[is_found]
            indices = indices[is_found]
        if self.n_samples_fit_ < 2**31 and indices.flags.owndata:
            indices = _narrowed_in_place(indices)
        return distances.ravel(), indices.ravel(), indptr


class RadiusNeighborsTransformer(_GraphTransformer):
    """Transform rows into the graph of their neighbours within a radius.

    This replaces scikit-learn's transformer of the same name.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default: "distance"
        Whether the entries of the graph are the distances, or are all 1.
    radius : float, default: 1.0
        Two rows are neighbours if their distance is at most `radius`.
    algorithm, leaf_size, metric, p, metric_params, n_jobs : optional
        See `KNeighborsTransformer`.

    Attributes
    ----------
    index_ : mathops.NeighborIndex
        The index of the fitted rows.
    n_samples_fit_, n_features_in_ : int
        The numbers of fitted rows and columns.

    See Also
    --------
    KNeighborsTransformer : The graph of a fixed number of neighbours.

    Examples
    --------
    >>> from mathops.sklearn import RadiusNeighborsTransformer
    >>> RadiusNeighborsTransformer(mode="connectivity").fit_transform([[0], [1], [3]]).toarray()
    array([[1., 1., 0.],
           [1., 1., 0.],
           [0., 0., 1.]])
    """

    def __init__(
        self,
        *,
        mode: str = "distance",
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.mode, self.radius, self.n_jobs = mode, radius, n_jobs
        self.algorithm, self.leaf_size = algorithm, leaf_size
        self.metric, self.p, self.metric_params = metric, p, metric_params

    def _check_neighborhood(self) -> None:
        check_unit(self.radius, "radius", self._unit)
        if as_real_number(magnitude(self.radius, "radius"), "radius") < 0 and not self._is_signed():
            raise ValueError(f"radius must not be negative, got {self.radius}")

    def _search(self, queries: Any) -> tuple[Any, Any, Any]:
        radius, workers = magnitude(self.radius, "radius"), self._workers()
        graph = self.index_.radius_neighbors(
            queries, radius=radius, include_self=queries is None, workers=workers
        )
        if self.mode == "distance":
            _sort_rows_in_place(graph, workers)
        return graph.data, graph.indices, graph.indptr


def _graph_type() -> Any:
    """Follow scikit-learn's setting, for as long as SciPy builds a matrix without a warning."""
    has_matrices = int(scipy.__version__.partition(".")[0]) < 2
    wants_array = get_config().get("sparse_interface") == "sparray"
    return scipy.sparse.csr_matrix if has_matrices and not wants_array else scipy.sparse.csr_array


def _piece_starts(size: int) -> range:
    return range(0, size, max(size // _PIECES, _SMALLEST_PIECE))


def _narrowed_in_place(indices: Any) -> Any:
    """Return int32 indices in the first half of their own memory, and free the rest.

    Nothing else may refer to them.
    """
    if indices.itemsize == 4:
        return indices
    size, wide = indices.size, indices.reshape(-1)
    for start, stop in itertools.pairwise([*_piece_starts(size), size]):
        wide.view(np.int32)[start:stop] = wide[start:stop].astype(np.int32)
    del wide
    indices.resize((size + 1) // 2, refcheck=False)
    return indices.view(np.int32)[:size]


def _sort_rows_in_place(graph: Any, workers: int | None) -> None:
    """Order each row's entries by distance, and equal ones as they were."""
    first_rows = np.unique(graph.indptr.searchsorted(_piece_starts(graph.nnz), "right") - 1)
    for first, stop in itertools.pairwise([*first_rows, graph.shape[0]]):
        offsets = graph.indptr[first : stop + 1].astype(np.int64)
        entries = slice(offsets[0], offsets[-1])
        distances, indices = graph.data[entries], graph.indices[entries]
        threads = thread_count(workers, len(distances) * _SORT_NANOSECONDS)
        keys = distances.astype(np.float64, copy=False)
        order = order_of(keys, offsets - offsets[0], threads)[:, 1]
        distances[:], indices[:] = distances[order], indices[order]


def _pad_zero_rows(X: Any, side: int) -> Any:
    """Add two columns, of which rows of zeros get the first if fitted and the second if queries.

    That puts them at a right angle to every row, and so at scikit-learn's cosine distance of 1,
    where mathops would give NaN.
    """
    padding = np.zeros((X.shape[0], 2), X.dtype)
    padding[:, side] = are_zero(X)
    if scipy.sparse.issparse(X):
        return scipy.sparse.hstack([X, scipy.sparse.csr_array(padding)], format="csr")
    return np.hstack([X, padding])
