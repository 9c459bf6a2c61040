"""The public functions `linkage` and `silhouette_samples`."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from mathops._base.device import check_device
from mathops._base.frames import is_frame
from mathops._base.memory import allocate_result
from mathops._base.progress import progress_bar, share_of, staged_bar
from mathops._base.reader import as_array, as_real_array
from mathops._base.threads import check_workers
from mathops._base.validation import MatrixLike, is_sparse
from mathops._distance.checks import refuse_signed
from mathops._distance.pairs import Pairs
from mathops._distance.parameters import MetricLike
from mathops._distance.reading import read_sets
from mathops._distance.run import store_distances

from .faults import explain_rows
from .hierarchy import EUCLIDEAN_METHODS, METHODS, link_precomputed, link_rows
from .leaf_order import allocate_costs, order_leaves
from .precomputed import (
    Precomputed,
    ambiguous,
    is_precomputed,
    may_be_distances,
    naming_faults,
    read_precomputed,
    stored_type,
)
from .silhouette import precomputed_silhouettes, read_labels, silhouettes
from .types import NotFinite, pair_count


def linkage(
    y: MatrixLike,
    method: str = "single",
    metric: MetricLike = None,
    optimal_ordering: bool = False,
    *,
    overwrite_y: bool = False,
    dtype: DTypeLike | None = None,
    workers: int | None = None,
    device: str | None = None,
    progress: bool = False,
    **params: Any,
) -> NDArray[np.float64]:
    """Perform hierarchical (agglomerative) clustering.

    Each step merges the two closest clusters, until one is left. This replaces
    `scipy.cluster.hierarchy.linkage`.

    Parameters
    ----------
    y : array_like or sparse array, shape (n, d), (n * (n - 1) // 2,) or (n, n)
        The observations, one in each row, or their condensed distances as `pdist` returns them.
        Pass the observations if you have them, as that is faster. With ``metric="precomputed"``,
        `y` is a dense distance matrix, either condensed or square.
    method : str, optional
        How the distance between two clusters is defined: "single" (the default), "complete",
        "average", "weighted", "centroid", "median" or "ward". If `y` holds observations, the
        last three need the Euclidean metric.
    metric : str, float or callable, optional
        Any metric of `pdist` except "negative_dot", or "precomputed". It is ignored if `y` is a
        condensed distance matrix.
    optimal_ordering : bool, optional
        If True, swap the children of merges so that the sum of the distances between adjacent
        leaves is as small as possible. SciPy's order often has a larger sum. The children of the
        last merge are never swapped. This needs memory for all distances and for n * n more
        float64 values, and its time can be cubic in n.
    overwrite_y : bool, optional
        If True and `y` holds distances, they are used as the working matrix and are destroyed.
        That saves the memory of a copy, but is slower if `y` is condensed. A copy is still made
        unless `y` is contiguous and has the type in which the distances are computed.
    dtype : dtype, optional
        The type of the distances, as in `pdist`. With float32, a method that stores all
        distances needs half the memory.
    workers, device, progress, **params : optional
        See `pdist`. This function runs only on the CPU.

    Returns
    -------
    ndarray of float64, shape (n - 1, 4)
        The linkage matrix, which SciPy's ``fcluster``, ``dendrogram`` and ``cut_tree`` accept.
        Row i holds the two clusters that merge into cluster ``n + i``, their distance, and the
        number of observations in the new cluster. The clusters 0 to n - 1 are the observations.

    Raises
    ------
    ValueError
        If a distance is NaN or infinite. The message names the row at fault and the cause.
        If precomputed distances are negative, asymmetric or not 0 on the diagonal, by more than
        rounding error. If no `metric` is given and `y` looks like a square distance matrix.
    MemoryError
        If the method or the ordering needs a matrix that does not fit in memory. This is raised
        before any distance is computed.

    Warns
    -----
    scipy.cluster.hierarchy.ClusterWarning
        If no `metric` is given and `y` looks like a distance matrix of shape (2, 2). It is then
        read as two observations, as in SciPy.

    See Also
    --------
    silhouette_samples : Measure how well each row fits its cluster.

    Notes
    -----
    If `y` holds observations, single, Ward, centroid and median linkage need memory that is
    linear in n. The other methods store n * n distances, or half as many if memory is short.
    :doc:`/guide/clustering` defines the methods, and says how closely the heights match SciPy's.

    If no distances tie, the merges are the same as SciPy's. If some tie, or differ only by
    rounding error, the result is one of the trees that the method allows. It does not depend on
    the number of threads.

    Examples
    --------
    >>> from scipy.cluster.hierarchy import fcluster
    >>> from mathops import linkage
    >>> tree = linkage([[0], [1], [10], [12]], "average")
    >>> tree
    array([[ 0. ,  1. ,  1. ,  2. ],
           [ 2. ,  3. ,  2. ,  2. ],
           [ 4. ,  5. , 10.5,  4. ]])
    >>> fcluster(tree, 2, "maxclust")
    array([1, 1, 2, 2], dtype=int32)
    """
    if not (isinstance(method, str) and method in METHODS):
        raise ValueError(f"Invalid method: {method!r}; the methods are {', '.join(METHODS)}")
    check_device(device, y)
    check_workers(workers)
    vector = y if is_precomputed(metric) else _read_condensed(y)
    if vector is not None:
        given = read_precomputed(vector, "y", params, dtype, workers)
        return _link_precomputed(given, method, optimal_ordering, overwrite_y, workers, progress)

    pairs = read_sets("condensed", {"y": y}, metric, params, dtype, workers)
    refuse_signed(pairs.metric, "linkage")
    _require_pairs(pairs.count_a)
    if may_be_distances(pairs, metric, params, workers):
        if pairs.count_a > 2:
            raise ambiguous("y")
        from scipy.cluster.hierarchy import ClusterWarning

        message = (
            "y is symmetric and non-negative, with a zero diagonal, so it looks suspiciously like "
            "an uncondensed distance matrix. It is read as two observations. Pass "
            'metric="precomputed" if it holds distances, and metric="euclidean" if it does not'
        )
        warnings.warn(message, ClusterWarning, stacklevel=2)
    try:
        return _link_rows(pairs, method, optimal_ordering, workers, progress)
    except NotFinite as error:
        raise explain_rows(error, pairs, needs_euclidean=method in EUCLIDEAN_METHODS) from None


def _link_rows(
    pairs: Pairs, method: str, is_ordered: bool, workers: int | None, progress: bool
) -> NDArray[np.float64]:
    with staged_bar(progress, pair_count(pairs.count_a)) as report:
        if not is_ordered:
            return link_rows(pairs, method, workers, report)
        dtype, third = stored_type(pairs.arithmetic), share_of(report, 1 / 3)
        costs = allocate_costs(pairs.count_a, dtype)
        vector = allocate_result(pairs.shape, dtype, "leave out optimal_ordering")
        tree = link_rows(pairs, method, workers, third)
        store_distances(pairs, vector, workers, third)
        order_leaves(tree, vector, costs, -np.inf, workers, third)
        return tree


def _link_precomputed(
    given: Precomputed,
    method: str,
    is_ordered: bool,
    may_overwrite: bool,
    workers: int | None,
    progress: bool,
) -> NDArray[np.float64]:
    _require_pairs(given.row_count)
    with naming_faults(given), staged_bar(progress, pair_count(given.row_count)) as report:
        if not is_ordered:
            return link_precomputed(given, method, may_overwrite or given.is_copy, workers, report)
        costs, half = allocate_costs(given.row_count, given.dtype), share_of(report, 0.5)
        tree = link_precomputed(given, method, False, workers, half)
        order_leaves(tree, given.ready().values, costs, 0, workers, half)
        return tree


def _read_condensed(y: Any) -> NDArray[Any] | None:
    """Return `y` as a condensed distance matrix, or None if it holds observations."""
    if is_sparse(y) or is_frame(y) or getattr(y, "ndim", None) == 2:  # so it is read only once
        return None
    values = as_array(y, "y")
    if values.ndim == 1:
        values = as_real_array(values if values.dtype.kind in "biuf" else y, "y")
    if values.ndim not in (1, 2):
        raise ValueError(f"y must be 1 or 2 dimensional, got shape {values.shape}")
    return values if values.ndim == 1 else None


def _require_pairs(row_count: int) -> None:
    if row_count < 2:
        raise ValueError("y gives an empty distance matrix: linkage needs two rows or more")


def silhouette_samples(
    X: MatrixLike,
    labels: ArrayLike,
    *,
    metric: MetricLike = None,
    dtype: DTypeLike | None = None,
    workers: int | None = None,
    device: str | None = None,
    progress: bool = False,
    **params: Any,
) -> NDArray[np.floating[Any]]:
    r"""Compute the silhouette coefficient of each row.

    The coefficient says how much nearer a row is to its own cluster than to the next one, and
    its mean is the silhouette score. This replaces scikit-learn's function of the same name.

    Parameters
    ----------
    X : array_like or sparse array, shape (n, d)
        The observations, one in each row. With ``metric="precomputed"``, `X` is a dense distance
        matrix, either condensed or square.
    labels : array_like, shape (n,)
        The cluster of each row, as values of any type that `unique` accepts. There must be
        between 2 and n - 1 clusters.
    metric : str, float or callable, optional
        Any metric of `pdist` except "negative_dot", or "precomputed".
    dtype, workers, device, progress, **params : optional
        See `pdist`. This function runs only on the CPU.

    Returns
    -------
    ndarray, shape (n,)
        The coefficients, from -1 to 1. A row that is alone in its cluster gets 0.

    Raises
    ------
    ValueError
        If a label is missing, or a distance is NaN or infinite. Precomputed distances and square
        input are checked as in `linkage`.

    See Also
    --------
    linkage : Perform hierarchical clustering.

    Notes
    -----
    Let :math:`a` be the mean distance from a row to the other rows of its cluster, and :math:`b`
    its smallest mean distance to the rows of another cluster. Its coefficient is

    .. math:: \frac{b - a}{\max(a, b)}.

    Each distance is computed once, and memory is linear in n for any number of clusters.

    Examples
    --------
    >>> from mathops import silhouette_samples
    >>> silhouette_samples([[0], [1], [4], [6], [20]], ["a", "a", "b", "b", "c"]).round(2)
    array([0.8 , 0.75, 0.43, 0.64, 0.  ])
    """
    check_device(device, X, labels)
    if is_precomputed(metric):
        given = read_precomputed(X, "X", params, dtype, workers)
        clusters = read_labels(labels, given.row_count, workers)
        with naming_faults(given), progress_bar(progress, pair_count(given.row_count)) as report:
            return precomputed_silhouettes(given, clusters, workers, report)

    pairs = read_sets("condensed", {"X": X}, metric, params, dtype, workers)
    refuse_signed(pairs.metric, "silhouette_samples")
    if pairs.count_a > 2 and may_be_distances(pairs, metric, params, workers):
        raise ambiguous("X")
    clusters = read_labels(labels, pairs.count_a, workers)
    try:
        with progress_bar(progress, pair_count(pairs.count_a)) as report:
            return silhouettes(pairs, clusters, workers, report)
    except NotFinite as error:
        raise explain_rows(error, pairs) from None
