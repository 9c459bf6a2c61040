"""Transformers that give scikit-learn's neighbour graphs, for its pipelines and for scanpy."""

import importlib.util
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
from ._base.threads import thread_count
from ._base.validation import as_integer, as_real_number
from ._distance.pairs import reads_equality, reads_tables
from ._distance.parameters import choose_metric
from ._grouping.radix import order_of
from ._neighbors.index import NeighborIndex

__all__ = ["KNeighborsTransformer", "RadiusNeighborsTransformer"]

_OUR_METRICS = {"p": "minkowski", "infinity": "chebyshev"}  # scikit-learn's own aliases
_METRICS_OF_GAPS = "nan_euclidean", "gower"
_SORT_NANOSECONDS = 15  # for each entry of a graph


class _GraphTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A subclass checks its own parameter, and searches the index."""

    mode: str
    metric: Any
    p: float
    metric_params: dict[str, Any] | None
    n_jobs: int | None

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
        self._check_reach()
        metric = self._our_metric()
        params: dict[str, Any] = {"p": self.p} if metric == "minkowski" else {}
        params |= self.metric_params or {}
        X = self._validate(X, reset=True)
        self._is_sparse = scipy.sparse.issparse(X)
        self._pads_zero_rows = metric == "cosine" and not params
        self._has_zero_rows = self._pads_zero_rows and bool(_are_zero(X).any())
        X = _pad_zero_rows(X, 0) if self._pads_zero_rows else X
        self.index_ = NeighborIndex(X, metric, workers=self.n_jobs, **params)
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
            The graph, in CSR format. Distances ascend along each row.
        """
        check_is_fitted(self)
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
        return self.transform(X) if self._has_zero_rows else self._graph(None)

    def _our_metric(self) -> Any:
        is_name = isinstance(self.metric, str)
        return _OUR_METRICS.get(self.metric, self.metric) if is_name else self.metric

    def _validate(self, X: Any, reset: bool) -> Any:
        metric = choose_metric(self._our_metric(), {})[0]
        if reads_tables(metric):  # of text and gaps, which only the index can check
            return validate_data(self, X, reset=reset, skip_check_array=True)
        rows, exact = X, reads_equality(metric)
        if not scipy.sparse.issparse(X):
            rows = (as_real_array if is_table(X) else as_array)(X, "X", exact=exact)
        finite = "allow-nan" if self.metric in _METRICS_OF_GAPS else True
        checked = check_array(rows, "csr", ensure_all_finite=finite, estimator=self, input_name="X")
        rows = rows if exact and rows.dtype == object else checked  # which has rounded them
        has_names = is_frame(X) and X.shape == rows.shape  # unlike a column of vectors
        validate_data(self, X if has_names else rows, reset=reset, skip_check_array=True)
        if self.metric == "dice" and "packed_bits" not in (self.metric_params or {}):
            return rows != 0  # SciPy's takes the values as they are
        return rows

    def _graph(self, queries: Any) -> Any:
        distances, indices, indptr = self._search(queries)
        data = (
            np.asarray(distances, np.float64) if self.mode == "distance" else np.ones(len(indices))
        )
        wants_array = get_config().get("sparse_interface") == "sparray"
        container = scipy.sparse.csr_array if wants_array else scipy.sparse.csr_matrix
        # Some estimators take only 32-bit indices.
        index_type = np.int32 if max(len(indices), self.n_samples_fit_) < 2**31 else np.int64
        parts = data, indices.astype(index_type, copy=False), indptr.astype(index_type, copy=False)
        return container(parts, shape=(len(indptr) - 1, self.n_samples_fit_))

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
    metric : str or callable, default: "minkowski"
        Any metric of `mathops.pdist`.
    p : float, default: 2
        The power of the metric "minkowski".
    metric_params : dict, optional
        The metric's other parameters.
    n_jobs : int, optional
        The most threads to use. Unlike in scikit-learn, None means every core.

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
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.mode, self.n_neighbors, self.n_jobs = mode, n_neighbors, n_jobs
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
            queries, k=k, include_self=queries is None, workers=self.n_jobs
        )
        if (indices[:, [0, -1]] < self.n_samples_fit_).all():  # a NaN comes last, or is a row's own
            return distances.ravel(), indices.ravel(), np.arange(0, indices.size + 1, k)
        is_found = indices < self.n_samples_fit_
        return distances[is_found], indices[is_found], np.r_[0, is_found.sum(axis=1).cumsum()]


class RadiusNeighborsTransformer(_GraphTransformer):
    """Turn rows into the graph of their neighbours within a radius, as scikit-learn's does.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default: "distance"
        Whether the graph holds distances or ones.
    radius : float, default: 1.0
        The largest distance to include.
    metric, p, metric_params, n_jobs : optional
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
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.mode, self.radius, self.n_jobs = mode, radius, n_jobs
        self.metric, self.p, self.metric_params = metric, p, metric_params

    def _check_reach(self) -> None:
        if as_real_number(self.radius, "radius") < 0:
            raise ValueError(f"radius must not be negative, got {self.radius}")

    def _search(self, queries: Any) -> tuple[Any, Any, Any]:
        graph = self.index_.radius_neighbors(
            queries, radius=self.radius, include_self=queries is None, workers=self.n_jobs
        )
        if self.mode != "distance" or not graph.nnz:
            return graph.data, graph.indices, graph.indptr
        distances = graph.data.astype(np.float64, copy=False)
        threads = thread_count(self.n_jobs, graph.nnz * _SORT_NANOSECONDS)
        order = order_of(distances, graph.indptr.astype(np.int64), threads)[:, 1]
        return distances[order], graph.indices[order], graph.indptr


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
