"""From all pairs, without the matrix: `linkage` and `silhouette_samples`."""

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
    """Cluster hierarchically, by merging the two closest clusters until one is left.

    This replaces `scipy.cluster.hierarchy.linkage`.

    Parameters
    ----------
    y : array_like or sparse array, shape (n, d), (n * (n - 1) // 2,) or (n, n)
        The rows, or their condensed distances as `pdist` gives them. Rows are the faster.
        With ``metric="precomputed"`` it is a dense distance matrix, condensed or square.
    method : str, optional
        What the distance between two clusters is: "single" (the default), "complete",
        "average", "weighted", "centroid", "median" or "ward". From rows, the last three
        need the Euclidean metric.
    metric : str, float or callable, optional
        As for `pdist`, or "precomputed". It is ignored for condensed distances.
    optimal_ordering : bool, optional
        Whether to flip branches so that the distances between adjacent leaves have the least
        sum, which SciPy's order often misses. The last merge keeps its children's order.
        This needs all distances, n * n float64 values more, and up to cubic time.
    overwrite_y : bool, optional
        Whether distances in `y` may serve as the working matrix, which leaves them
        meaningless. That takes no more memory, but longer if they are condensed. They must be
        contiguous and of the arithmetic's type, or they are copied all the same.
    dtype : dtype, optional
        The type of the distances, as for `pdist`. float32 halves the size of a matrix.
    workers, device, progress, **params : optional
        As for `pdist`. There is no GPU path.

    Returns
    -------
    ndarray of float64, shape (n - 1, 4)
        Row i has the two clusters that merge into cluster ``n + i``, their distance, and
        the number of rows in both. Clusters below n are the rows of `y`. SciPy's
        ``fcluster``, ``dendrogram`` and ``cut_tree`` take it.

    Raises
    ------
    ValueError
        If a distance is NaN or infinite; the message names the row at fault and the cause.
        If given distances are negative, asymmetric or not 0 on the diagonal, by more than
        rounding. If there is no `metric` and the rows look like a square distance matrix.
    MemoryError
        At once, if the method or the ordering needs a matrix that cannot fit.

    Warns
    -----
    scipy.cluster.hierarchy.ClusterWarning
        In place of that last error, for a matrix of 2 x 2.

    See Also
    --------
    silhouette_samples : How well each row fits its cluster.

    Notes
    -----
    From rows, single, Ward, centroid and median linkage take linear memory. The others
    take n * n distances, or half as many if only that fits. :doc:`/guide/clustering`
    defines the methods, and says how close the heights are to SciPy's.

    Without ties the merges are SciPy's. With ties, or distances that differ only by rounding,
    the tree is one that the method could have made, and the same one on any number of threads.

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
            "y is symmetric, non-negative and hollow, so it looks suspiciously like an uncondensed "
            'distance matrix, but is taken for rows. Pass metric="precomputed" or "euclidean"'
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
    """Return None if `y` holds rows."""
    if is_sparse(y) or is_frame(y) or getattr(y, "ndim", None) == 2:  # it may be dear to read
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
    r"""Measure how much nearer each row is to its own cluster than to any other.

    This replaces scikit-learn's function. Its mean is the silhouette score.

    Parameters
    ----------
    X : array_like or sparse array, shape (n, d)
        The rows. With ``metric="precomputed"`` it is a dense distance matrix, condensed or
        square.
    labels : array_like, shape (n,)
        Each row's cluster, of any type that `unique` takes. There must be from 2 to n - 1
        clusters.
    metric : str, float or callable, optional
        As for `pdist`, or "precomputed".
    dtype, workers, device, progress, **params : optional
        As for `pdist`. There is no GPU path.

    Returns
    -------
    ndarray, shape (n,)
        Values from -1 to 1. A row alone in its cluster gets 0.

    Raises
    ------
    ValueError
        If a label is missing, or for the distances and square matrices that `linkage` refuses.

    See Also
    --------
    linkage : Hierarchical clustering.

    Notes
    -----
    With :math:`a` a row's mean distance to the other rows of its cluster, and :math:`b`
    its least mean distance to the rows of another, the silhouette is

    .. math:: \frac{b - a}{\max(a, b)}.

    Each pair is computed once, and memory is linear in the rows, however many clusters
    there are.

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
