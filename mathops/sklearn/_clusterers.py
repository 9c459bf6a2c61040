"""`DBSCAN` and `HDBSCAN`.

A fitted one holds only its arguments, plain values and arrays, and every later release must open
its pickle. To change an attribute, raise `VERSION`, convert the older states in ``__setstate__``,
and add a fixture to ``tests/released/``.
"""

from typing import Any, Self

import numpy as np
import scipy.sparse
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components
from sklearn.base import ClusterMixin
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted, validate_data

from mathops._base.reader import as_real_array
from mathops._base.units import check_unit, unit_of
from mathops._base.validation import as_real_number
from mathops._cluster.density.api import dbscan, hdbscan, read_length, read_selection, read_size
from mathops._cluster.precomputed import is_precomputed
from mathops._cluster.results import HDBSCANResult
from mathops._distance.parameters import BoundMetric, choose_metric
from mathops._distance.reading import read_sets, reads_tables
from mathops._distance.run import with_estimate
from mathops._grouping.ranks import label_codes
from mathops._statistics.kernels import read_kernel
from mathops._statistics.sums import sum_kernel

from ._estimator import MetricEstimator, are_zero, magnitude
from ._zero_rows import with_zero_rows_apart, with_zero_rows_last

VERSION = 1
NOISE, INFINITE, MISSING = -1, -2, -3
CENTRES = None, "centroid", "medoid", "both"
RULES = "min_cluster_size", "max_cluster_size", "cluster_selection_method", "allow_single_cluster"


class _Clusterer(ClusterMixin, MetricEstimator):
    def _read(self, X: Any, p: float | None, **checks: Any) -> tuple[Any, dict[str, Any]]:
        """Return the rows or distances, and the function's arguments for the metric and threads."""
        self._check_unused()
        if not is_precomputed(self.metric):
            X, metric, params = self._read_metric(X, p)
            X = self._validate(X, reset=True, **checks)
            return X, {"metric": metric, "workers": self._workers(), **params}
        if scipy.sparse.issparse(X):
            raise TypeError(
                f"{type(self).__name__} takes no sparse precomputed graph. Pass the observations "
                "and their metric, which needs no graph, or pass a dense distance matrix"
            )
        self._unit = unit_of(X, "X")
        X = validate_data(self, magnitude(X, "X"), **checks)
        return X, {"metric": "precomputed", "workers": self._workers()}

    def _is_cosine(self) -> bool:
        return self.metric == "cosine" and not self.metric_params

    def _length(self, length: Any, name: str) -> Any:
        check_unit(length, name, self._unit)
        return magnitude(length, name)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_mathops_version": VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if (version := state.pop("_mathops_version")) > VERSION:
            raise ValueError(
                f"this {type(self).__name__} was stored in format version {version}, and this "
                f"mathops reads versions up to {VERSION}; upgrade mathops"
            )
        super().__setstate__(state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = is_precomputed(self.metric)
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags


class DBSCAN(_Clusterer):
    """Cluster with `mathops.dbscan`. This replaces scikit-learn's ``DBSCAN``.

    Parameters
    ----------
    eps : float, default: 0.5
        Two rows are neighbours if their distance is at most `eps`.
    min_samples : int, default: 5
        The number of rows that a core row must have within `eps`, counting itself.
    metric : str or callable, default: "euclidean"
        Any metric of `mathops.dbscan`. With "precomputed", `X` is a dense square distance matrix,
        whose diagonal is ignored.
    metric_params : dict, optional
        Further parameters of the metric, such as ``w`` or ``VI``.
    algorithm : {"auto", "ball_tree", "kd_tree", "brute"}, default: "auto"
        Accepted for compatibility with scikit-learn, and ignored. mathops chooses how to search.
    leaf_size : int, default: 30
        Accepted for compatibility with scikit-learn, and ignored.
    p : float, optional
        The order of the norm, if the metric is "minkowski". The default is 2.
    n_jobs : int, optional
        The maximum number of threads. -1 means all cores, -2 all but one, and so on. Unlike in
        scikit-learn, None also means all cores.

    Attributes
    ----------
    labels_ : ndarray, shape (n,)
        The cluster of each row, or -1 for noise.
    core_sample_indices_ : ndarray
        The indices of the core rows.
    components_ : ndarray or sparse array
        A copy of the core rows.

    See Also
    --------
    HDBSCAN : Find clusters of different densities.

    Examples
    --------
    >>> from mathops.sklearn import DBSCAN
    >>> DBSCAN(1, min_samples=2).fit_predict([[0], [1], [5], [9], [9]])
    array([ 0,  0, -1,  1,  1])
    """

    def __init__(
        self,
        eps: float = 0.5,
        *,
        min_samples: int = 5,
        metric: Any = "euclidean",
        metric_params: dict[str, Any] | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.eps, self.min_samples, self.n_jobs = eps, min_samples, n_jobs
        self.algorithm, self.leaf_size = algorithm, leaf_size
        self.metric, self.p, self.metric_params = metric, p, metric_params

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows.

        Parameters
        ----------
        X : array_like or sparse array, shape (n, d)
            The observations, or their distance matrix if the metric is "precomputed".
        y : None
            Ignored.
        sample_weight : array_like, shape (n,), optional
            How much each row counts towards `min_samples`. The weights must not be negative.

        Returns
        -------
        object
            The fitted estimator.
        """
        X, options = self._read(X, self.p)
        eps, rows = self._length(self.eps, "eps"), self._as_compared(X)
        if is_precomputed(self.metric) and X.shape[0] == X.shape[1] and X.diagonal().any():
            np.fill_diagonal(rows := X.copy(), 0)
        if self._is_cosine() and read_length(eps, "eps") >= 1:
            rows = with_zero_rows_apart(rows)
        if sample_weight is not None:
            sample_weight = as_real_array(sample_weight, "sample_weight")
            if not sample_weight.any():
                raise ValueError("sample_weight must have at least one weight that is not zero")
            if not sample_weight.ndim:
                sample_weight = np.broadcast_to(sample_weight, np.shape(X)[0])
        self.labels_, is_core = dbscan(
            rows, eps, min_samples=self.min_samples, sample_weight=sample_weight, **options
        )
        self.core_sample_indices_ = np.flatnonzero(is_core)
        if is_core.any():
            self.components_ = _safe_indexing(X, self.core_sample_indices_)
        else:
            self.components_ = np.empty((0, self.n_features_in_))
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> NDArray[np.intp]:
        """Cluster the rows, and return their labels.

        Parameters
        ----------
        X, y, sample_weight : array_like
            See `fit`.

        Returns
        -------
        ndarray, shape (n,)
            The cluster of each row, or -1 for noise.
        """
        return self.fit(X, sample_weight=sample_weight).labels_


class HDBSCAN(_Clusterer):
    """Cluster with `mathops.hdbscan`. This replaces scikit-learn's ``HDBSCAN``.

    Parameters
    ----------
    min_cluster_size, min_samples, cluster_selection_epsilon, max_cluster_size : optional
        See `mathops.hdbscan`.
    metric : str or callable, default: "euclidean"
        Any metric of `mathops.hdbscan`. With "precomputed", `X` is a dense square distance matrix.
    metric_params : dict, optional
        The parameters of the metric, such as ``p``, ``w`` or ``VI``.
    alpha : float, default: 1.0
        Accepted for compatibility with scikit-learn. Any value other than 1 is an error.
    algorithm, leaf_size, n_jobs : optional
        See `DBSCAN`.
    cluster_selection_method, allow_single_cluster : optional
        See `mathops.hdbscan`.
    store_centers : {"centroid", "medoid", "both"}, optional
        Whether to compute `centroids_`, `medoids_` or both. By default neither is computed.
    copy : bool, default: True
        Accepted for compatibility with scikit-learn, and ignored. The input is never changed.

    Attributes
    ----------
    labels_ : ndarray, shape (n,)
        The cluster of each row, or -1 for noise. A row that holds an infinity gets -2. A row that
        holds NaN gets -3, unless the metric allows missing values.
    probabilities_ : ndarray, shape (n,)
        How strongly each row belongs to its cluster, from 0 to 1. It is 0 for the labels -1 and
        -2, and NaN for the label -3.
    centroids_ : ndarray, shape (clusters, d)
        The mean of each cluster, weighted by `probabilities_`. Missing values are ignored.
    medoids_ : ndarray, shape (clusters, d)
        The row of each cluster that has the smallest sum of distances to the other rows of the
        cluster, weighted by `probabilities_`.

    See Also
    --------
    DBSCAN : Find the clusters at one density.

    Examples
    --------
    >>> from mathops.sklearn import HDBSCAN
    >>> HDBSCAN(3).fit_predict([[0], [1], [2], [20], [21], [22], [50], [float("nan")]])
    array([ 0,  0,  0,  1,  1,  1, -1, -3])
    """

    def __init__(
        self,
        min_cluster_size: int = 5,
        min_samples: int | None = None,
        cluster_selection_epsilon: float = 0.0,
        max_cluster_size: int | None = None,
        metric: Any = "euclidean",
        metric_params: dict[str, Any] | None = None,
        alpha: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 40,
        n_jobs: int | None = None,
        cluster_selection_method: str = "eom",
        allow_single_cluster: bool = False,
        store_centers: str | None = None,
        copy: bool = True,
    ) -> None:
        self.min_cluster_size, self.max_cluster_size = min_cluster_size, max_cluster_size
        self.min_samples, self.alpha = min_samples, alpha
        self.cluster_selection_method = cluster_selection_method
        self.cluster_selection_epsilon = cluster_selection_epsilon
        self.allow_single_cluster, self.store_centers = allow_single_cluster, store_centers
        self.metric, self.metric_params, self.n_jobs = metric, metric_params, n_jobs
        self.algorithm, self.leaf_size, self.copy = algorithm, leaf_size, copy

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows.

        Parameters
        ----------
        X : array_like or sparse array, shape (n, d)
            The observations, or their distance matrix if the metric is "precomputed".
        y : None
            Ignored.

        Returns
        -------
        object
            The fitted estimator.
        """
        if as_real_number(self.alpha, "alpha") != 1:
            raise ValueError(f"alpha must be 1, the only supported value; got {self.alpha}")
        if self.store_centers not in CENTRES:
            raise ValueError(f"store_centers must be one of {CENTRES}, got {self.store_centers!r}")
        X, options = self._read(X, None, ensure_all_finite=False, ensure_min_samples=2)
        has_numbers = not (
            is_precomputed(self.metric) or reads_tables(choose_metric(options["metric"], {})[0])
        )
        if self.store_centers and options.get("packed_bits"):
            raise ValueError("store_centers cannot use packed bits; unpack them with np.unpackbits")
        if self.store_centers and not has_numbers:
            raise ValueError(
                f"store_centers needs rows of numbers, so it cannot be used with "
                f"metric={self.metric!r}. Leave it out, or use another metric"
            )
        labels = self._label_non_finite(X) if has_numbers else np.zeros(np.shape(X)[0], np.intp)
        is_kept = labels == 0
        X = X if is_kept.all() else X[is_kept]
        try:
            found = self._cluster(self._as_compared(X), options)
        except ValueError as error:
            if not is_kept.all():
                error.add_note("These row numbers do not count the rows that hold NaN or infinity.")
            raise
        self.labels_, self.probabilities_ = labels, np.where(labels == MISSING, np.nan, 0)
        self.labels_[is_kept], self.probabilities_[is_kept], self._linkage = found
        if self.store_centers:
            self._store_centres(X, found.labels, found.probabilities, options)
        return self

    def dbscan_clustering(self, cut_distance: float, min_cluster_size: int = 5) -> NDArray[np.intp]:
        """Cut the tree at one height, which gives DBSCAN's clusters without their border rows.

        Parameters
        ----------
        cut_distance : float
            Rows that merge below this height are in the same cluster.
        min_cluster_size : int, default: 5
            The rows of smaller clusters are labelled as noise.

        Returns
        -------
        ndarray, shape (n,)
            The label of each row, with the same conventions as `labels_`.
        """
        check_is_fitted(self)
        cut = read_length(self._length(cut_distance, "cut_distance"), "cut_distance")
        least, count = read_size(min_cluster_size, "min_cluster_size", 1), len(self._linkage) + 1
        parts = self._linkage[self._linkage[:, 2] < cut, :2].astype(np.intp).ravel()
        edges = parts, count + np.arange(len(parts)) // 2
        graph = scipy.sparse.coo_array((np.ones(len(parts), bool), edges), (2 * count, 2 * count))
        groups = connected_components(graph, directed=False)[1][:count]
        is_large, numbers = np.bincount(groups)[groups] >= least, np.full(count, NOISE)
        numbers[is_large] = label_codes(groups[is_large], "labels", self._workers())[0]
        labels = self.labels_.copy()
        labels[labels >= NOISE] = numbers
        return labels

    def _cluster(self, rows: Any, options: dict[str, Any]) -> HDBSCANResult:
        epsilon = self._length(self.cluster_selection_epsilon, "cluster_selection_epsilon")
        rules = {name: getattr(self, name) for name in RULES}
        rules["cluster_selection_epsilon"] = epsilon
        options = options | rules | {"min_samples": self.min_samples}
        if not (self._is_cosine() and (is_zero := are_zero(rows)).any()):
            return hdbscan(rows, **options)
        selection, samples = read_selection(**rules), self.min_samples
        samples = selection.least if samples is None else read_size(samples, "min_samples", 1)
        if np.count_nonzero(~is_zero) >= max(samples, 2):
            others = hdbscan(rows[~is_zero], **options).linkage
            if (tree := with_zero_rows_last(others, is_zero, samples)) is not None:
                return selection.apply(tree, options["workers"])
        return hdbscan(with_zero_rows_apart(rows), **options)

    def _label_non_finite(self, X: Any) -> NDArray[np.intp]:
        """Label the rows that hold an infinity or NaN, and give the others 0."""
        labels, is_sparse = np.zeros(X.shape[0], np.intp), scipy.sparse.issparse(X)
        values = X.data if is_sparse else X.astype(float) if X.dtype == object else X
        for label, test in [(INFINITE, np.isinf), (MISSING, np.isnan)][: 2 - self._allows_nan()]:
            places = np.flatnonzero(test(values))
            rows = X.indptr.searchsorted(places, "right") - 1 if is_sparse else places // X.shape[1]
            labels[rows] = label
        return labels

    def _store_centres(
        self, X: Any, labels: NDArray[np.intp], weights: Any, options: dict[str, Any]
    ) -> None:
        order = np.argsort(labels, kind="stable")
        clusters = np.split(order, labels[order].searchsorted(np.arange(labels.max() + 1)))[1:]
        if self.store_centers != "medoid":
            means = [_centroid(X[members], weights[members]) for members in clusters]
            self.centroids_ = np.array(means, np.float64).reshape(len(clusters), X.shape[1])
        if self.store_centers != "centroid":
            rows = self._as_compared(X)
            if self._is_cosine() and (labels[are_zero(rows)] != NOISE).any():
                rows = with_zero_rows_apart(rows)
            medoids = X[_find_medoids(rows, clusters, weights, **options)]
            medoids = medoids.toarray() if scipy.sparse.issparse(X) else medoids
            self.medoids_ = medoids.astype(float)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = not is_precomputed(self.metric)
        return tags


def _centroid(rows: Any, weights: NDArray[np.float64]) -> Any:
    if scipy.sparse.issparse(rows) or (is_known := rows == rows).all():
        return weights @ rows / weights.sum()
    with np.errstate(invalid="ignore"):  # for a column in which every value is missing
        return weights @ np.where(is_known, rows, 0) / (weights @ is_known)


def _find_medoids(
    X: Any,
    clusters: list[NDArray[np.intp]],
    weights: NDArray[np.float64],
    metric: Any,
    workers: int | None,
    **params: Any,
) -> NDArray[np.intp]:
    """V or VI is estimated from all rows, as it was for the clusters."""
    pairs = read_sets("condensed", {"X": X}, metric, params, None, workers)
    if isinstance(pairs.metric, BoundMetric) and pairs.metric.needs_estimate:
        pairs = with_estimate(pairs, workers)[0]
    kernel, best = read_kernel("linear", 1, None), []
    for members in clusters:
        rows, column = pairs.a.take(members, workers), weights[members, np.newaxis]
        sums = sum_kernel(pairs.with_sides(rows, rows), kernel, column, workers, None)
        best.append(members[sums.argmin()])
    return np.array(best, np.intp)
