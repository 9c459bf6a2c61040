"""Transformers that give scikit-learn's neighbour graphs, for its pipelines and for scanpy."""

import importlib.util
import itertools
import numbers
from typing import Any, Self

if importlib.util.find_spec("sklearn") is None:
    raise ImportError(
        "mathops.sklearn needs scikit-learn: install it, or mathops with the extra 'sklearn'"
    )

import numpy as np
import scipy.sparse
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from ._base.frames import is_frame, is_table
from ._base.reader import as_array, as_real_array
from ._base.threads import available_threads, thread_count
from ._base.units import check_unit, unit_of
from ._base.validation import FLOAT64, as_integer, as_real_number
from ._distance.checks import check_values
from ._distance.labels import match_columns, read_unit
from ._distance.metrics import METRICS, Metric
from ._distance.parameters import BoundMetric, choose_metric
from ._distance.reading import reads_tables, rows_of
from ._grouping.radix import order_of
from ._neighbors.index import NeighborIndex

__all__ = ["KNeighborsTransformer", "RadiusNeighborsTransformer"]

_OUR_METRICS = {"p": "minkowski", "infinity": "chebyshev"}  # scikit-learn's own aliases
_METRICS_OF_GAPS = "nan_euclidean", "nan_correlation", "gower"
_ALGORITHMS = "auto", "ball_tree", "kd_tree", "brute"
_SORT_NANOSECONDS = 15  # for each entry of a graph
_PIECES, _SMALLEST_PIECE = 32, 2**14  # a graph is changed in place, this much at a time


class _GraphTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A subclass checks its own parameter, and searches the index."""

    mode: str
    metric: Any
    p: float
    metric_params: dict[str, Any] | None
    n_jobs: int | None
    # These also stand in for what the pickles of earlier releases lack.
    algorithm: str = "auto"
    leaf_size: int = 30
    _unit: str | None = None

    def _check_reach(self) -> None:
        raise NotImplementedError

    def _search(self, queries: Any) -> tuple[Any, Any, Any]:
        """Return a graph's distances, indices and indptr. None stands for the index's own rows."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None) -> Self:
        """Index the rows.

        Parameters
        ----------
        X : array_like or sparse array, shape (n, d)
            The candidates.
        y : None
            Ignored.

        Returns
        -------
        object
            The transformer.
        """
        if self.mode not in ("distance", "connectivity"):
            raise ValueError(f"mode must be 'distance' or 'connectivity', got {self.mode!r}")
        if self.algorithm not in _ALGORITHMS:
            raise ValueError(f"algorithm must be one of {_ALGORITHMS}, got {self.algorithm!r}")
        if as_integer(self.leaf_size, "leaf_size") < 1:
            raise ValueError(f"leaf_size must be at least 1, got {self.leaf_size}")
        metric = self._our_metric()
        params: dict[str, Any] = {"p": self.p} if metric == "minkowski" else {}
        params |= self.metric_params or {}
        if isinstance(metric, numbers.Real):
            metric, params = "minkowski", choose_metric(metric, params)[1]
        # scikit-learn's checks leave a plain array, so its labels are read first.
        self._unit = read_unit({"X": X}, choose_metric(metric, {})[0], params)
        self._check_reach()
        inputs, params = match_columns({"X": X}, params)
        params = {name: _magnitude(value, name) for name, value in params.items()}
        X = self._validate(inputs["X"], reset=True)
        self._is_sparse = scipy.sparse.issparse(X)
        self._pads_zero_rows = metric == "cosine" and not params
        self._has_zero_rows = self._pads_zero_rows and bool(_are_zero(X).any())
        X = _pad_zero_rows(X, 0) if self._pads_zero_rows else X
        self.index_ = NeighborIndex(X, metric, workers=self._workers(), **params)
        self.effective_metric_, self.effective_metric_params_ = metric, params
        self.n_samples_fit_ = self._n_features_out = self.index_.shape[0]
        return self

    def transform(self, X: Any) -> Any:
        """Find the neighbours of rows among the fitted ones.

        Parameters
        ----------
        X : array_like or sparse array, shape (m, d)
            The queries.

        Returns
        -------
        sparse matrix, shape (m, n)
            The graph, in CSR format. Distances ascend along each row, and NaN is no entry.
        """
        check_is_fitted(self)
        if self._unit is not None:
            check_unit(X, "X", self._unit)
        X = self._validate(X, reset=False)
        if scipy.sparse.issparse(X) != self._is_sparse:
            X = scipy.sparse.csr_array(X) if self._is_sparse else X.toarray()
        return self._graph(_pad_zero_rows(X, 1) if self._pads_zero_rows else X)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Index the rows, and find their neighbours. Each row is one of its own.

        Parameters
        ----------
        X : array_like or sparse array, shape (n, d)
            The rows.
        y : None
            Ignored.

        Returns
        -------
        sparse matrix, shape (n, n)
            The graph, in CSR format. Distances ascend along each row.
        """
        self.fit(X)
        is_own_nearest = not (self._has_zero_rows or self._is_signed())
        return self._graph(None) if is_own_nearest else self.transform(X)

    def _is_signed(self) -> bool:
        return choose_metric(self._our_metric(), {})[0].is_signed

    def _workers(self) -> int | None:
        """As in joblib, counting back past the last core leaves one."""
        if self.n_jobs is None:
            return None
        if as_integer(self.n_jobs, "n_jobs") == 0:
            raise ValueError("n_jobs must not be 0; use None or -1 for all cores")
        return max(self.n_jobs, -available_threads())

    def _our_metric(self) -> Any:
        is_name = isinstance(self.metric, str)
        return _OUR_METRICS.get(self.metric, self.metric) if is_name else self.metric

    def _validate(self, X: Any, reset: bool) -> Any:
        metric = choose_metric(self._our_metric(), {})[0]
        if reads_tables(metric):  # of text and gaps, which only the index can check
            return validate_data(self, X, reset=reset, skip_check_array=True)
        rows, exact = X, isinstance(metric, Metric) and (metric.reads_equality or metric.subtracts)
        if not scipy.sparse.issparse(X):
            rows = _read_dense(X, exact)
        finite = "allow-nan" if self.metric in _METRICS_OF_GAPS else True
        checked = check_array(rows, "csr", ensure_all_finite=finite, estimator=self, input_name="X")
        rows = rows if exact and rows.dtype == object else checked  # which has rounded them
        has_names = is_frame(X) and X.shape == rows.shape  # unlike a column of vectors
        validate_data(self, X if has_names else rows, reset=reset, skip_check_array=True)
        if self.metric == "dice" and "packed_bits" not in (self.metric_params or {}):
            as_truths = BoundMetric(METRICS["jaccard"], 1)
            check_values(rows_of(rows, "X", 1).data, "X", as_truths, FLOAT64, self._workers())
            return rows != 0  # SciPy's takes the values as they are
        return rows

    def _graph(self, queries: Any) -> Any:
        distances, indices, indptr = self._search(queries)
        distances = distances.astype(np.float64, copy=False)
        if self.mode == "connectivity":
            distances.fill(1)
        # Some estimators take only 32-bit indices.
        index_type = np.int32 if max(len(indices), self.n_samples_fit_) < 2**31 else np.int64
        parts = distances, indices.astype(index_type, copy=False), indptr.astype(index_type)
        return _graph_type()(parts, shape=(len(indptr) - 1, self.n_samples_fit_))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.metric in _METRICS_OF_GAPS
        return tags


class KNeighborsTransformer(_GraphTransformer):
    """Turn rows into the graph of their nearest neighbours, as scikit-learn's transformer does.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default: "distance"
        Whether the graph holds distances or ones.
    n_neighbors : int, default: 5
        The neighbours of each row. A fitted row is its own neighbour, so the mode "distance"
        stores one more, which estimators with ``metric="precomputed"`` expect.
    algorithm : {"auto", "ball_tree", "kd_tree", "brute"}, default: "auto"
        Accepted, as in scikit-learn. It has no effect: mathops chooses how to search.
    leaf_size : int, default: 30
        Likewise.
    metric : str or callable, default: "minkowski"
        Any metric of `mathops.pdist`.
    p : float, default: 2
        The power of the metric "minkowski".
    metric_params : dict, optional
        The metric's other parameters.
    n_jobs : int, optional
        The most threads to use. A negative number counts back from all cores. Unlike in
        scikit-learn, None means every core.

    Attributes
    ----------
    index_ : mathops.NeighborIndex
        The fitted rows.
    n_samples_fit_, n_features_in_ : int
        Their shape.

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

    def _check_reach(self) -> None:
        if as_integer(self.n_neighbors, "n_neighbors") < 1:
            raise ValueError(f"n_neighbors must be at least 1, got {self.n_neighbors}")

    def _search(self, queries: Any) -> tuple[Any, Any, Any]:
        k = self.n_neighbors + (self.mode == "distance")
        if k > self.n_samples_fit_:
            raise ValueError(
                f"n_neighbors={self.n_neighbors} in the mode {self.mode!r} needs {k} fitted rows, "
                f"but n_samples_fit = {self.n_samples_fit_}"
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
    """Turn rows into the graph of their neighbours within a radius, as scikit-learn's does.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default: "distance"
        Whether the graph holds distances or ones.
    radius : float, default: 1.0
        The largest distance to include.
    algorithm, leaf_size, metric, p, metric_params, n_jobs : optional
        As for `KNeighborsTransformer`.

    Attributes
    ----------
    index_ : mathops.NeighborIndex
        The fitted rows.
    n_samples_fit_, n_features_in_ : int
        Their shape.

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

    def _check_reach(self) -> None:
        check_unit(self.radius, "radius", self._unit)
        if (
            as_real_number(_magnitude(self.radius, "radius"), "radius") < 0
            and not self._is_signed()
        ):
            raise ValueError(f"radius must not be negative, got {self.radius}")

    def _search(self, queries: Any) -> tuple[Any, Any, Any]:
        radius, workers = _magnitude(self.radius, "radius"), self._workers()
        graph = self.index_.radius_neighbors(
            queries, radius=radius, include_self=queries is None, workers=workers
        )
        if self.mode == "distance":
            _sort_rows_in_place(graph, workers)
        return graph.data, graph.indices, graph.indptr


def _read_dense(X: Any, exact: bool) -> Any:
    """Leave other faults than text to scikit-learn, whose checks expect its own messages."""
    if is_table(X):
        return as_real_array(X, "X", exact=exact)
    rows = as_array(X, "X", exact=exact)
    has_text = rows.dtype.kind in "SUT" or (
        rows.dtype == object and any(isinstance(cell, str | bytes) for cell in rows.flat)
    )
    return as_real_array(rows, "X", exact=exact) if has_text else rows


def _graph_type() -> Any:
    """Follow scikit-learn's setting, for as long as SciPy builds a matrix without a warning."""
    has_matrices = int(scipy.__version__.partition(".")[0]) < 2
    wants_array = get_config().get("sparse_interface") == "sparray"
    return scipy.sparse.csr_matrix if has_matrices and not wants_array else scipy.sparse.csr_array


def _magnitude(x: Any, name: str) -> Any:
    return x if unit_of(x, name) is None else as_real_array(x, name)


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


def _are_zero(X: Any) -> Any:
    return np.asarray((X != 0).sum(axis=1)).ravel() == 0


def _pad_zero_rows(X: Any, side: int) -> Any:
    """Add two columns, of which rows of zeros get the first if fitted and the second if queries.

    That puts them at a right angle to every row, and so at scikit-learn's cosine distance of 1,
    where mathops would give NaN.
    """
    padding = np.zeros((X.shape[0], 2), X.dtype)
    padding[:, side] = _are_zero(X)
    if scipy.sparse.issparse(X):
        return scipy.sparse.hstack([X, scipy.sparse.csr_array(padding)], format="csr")
    return np.hstack([X, padding])
