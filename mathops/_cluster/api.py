"""From all pairs, without the matrix: `linkage`, `silhouette_samples`, `distance_histogram`."""

from __future__ import annotations

import math
import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from mathops._base.device import check_device
from mathops._base.frames import is_frame
from mathops._base.progress import progress_bar
from mathops._base.reader import as_array, as_real_array
from mathops._base.threads import check_workers
from mathops._base.validation import (
    MatrixLike,
    allocate_result,
    arithmetic_type,
    float_result_type,
    is_sparse,
)
from mathops._close.api import allclose
from mathops._distance.pairs import read_dtype, read_sets
from mathops._distance.parameters import MetricLike
from mathops._distance.run import store_distances
from mathops._grouping.ranks import label_codes

from .hierarchy import METHODS, link_condensed, link_rows, order_leaves
from .histogram import count_distances, read_edges
from .silhouette import silhouettes
from .types import pair_count, staged_bar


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
    y : array_like or sparse array, shape (n, d) or (n * (n - 1) // 2,)
        The rows, or their condensed distances as `pdist` gives them. Rows are the faster.
    method : str, optional
        What the distance between two clusters is: "single" (the default), "complete",
        "average", "weighted", "centroid", "median" or "ward". From rows, the last three
        need the Euclidean metric.
    metric : str, float or callable, optional
        As for `pdist`. It is ignored for condensed distances.
    optimal_ordering : bool, optional
        Whether to flip branches so that neighbouring leaves are as close as can be. SciPy
        does this step, which needs all distances and up to cubic time.
    overwrite_y : bool, optional
        Whether a condensed `y` may serve as the working matrix, which leaves it meaningless.
        That takes longer, but no more memory. It must be contiguous and of the
        arithmetic's type, or it is copied all the same.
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
        If a distance is NaN or infinite. The message names its two rows.
    MemoryError
        At once, if the method needs a matrix that cannot fit.

    Warns
    -----
    scipy.cluster.hierarchy.ClusterWarning
        If the rows look like a square matrix of distances. Pass its `squareform`.

    See Also
    --------
    silhouette_samples : How well each row fits its cluster.

    Notes
    -----
    From rows, single, Ward, centroid and median linkage take linear memory. The others
    take n * n distances, or half as many if only that fits. :doc:`/guide/clustering`
    defines the methods.

    Without ties the merges are SciPy's, and the heights within 1e-10 of its own (1e-4 for
    float32). With ties the tree is one that the method could have made, and the same one
    on any number of threads.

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
    vector = _read_condensed(y)
    if vector is not None:
        if params:
            raise TypeError(f"y holds distances already, so {next(iter(params))!r} does not apply")
        _require_pairs(len(vector))
        stored = float_result_type(vector.dtype) if dtype is None else read_dtype(dtype)
        may_overwrite = overwrite_y and not optimal_ordering
        with staged_bar(progress, len(vector)) as report:
            arithmetic = arithmetic_type(stored)
            tree = link_condensed(vector, method, arithmetic, may_overwrite, workers, report)
        return order_leaves(tree, vector) if optimal_ordering else tree

    pairs = read_sets("condensed", {"y": y}, metric, params, dtype, workers)
    _require_pairs(pair_count(pairs.count_a))
    if _looks_like_distances(pairs.a.data):
        from scipy.cluster.hierarchy import ClusterWarning

        message = (
            "y is symmetric, non-negative and hollow, so it looks suspiciously like an uncondensed "
            "distance matrix, but is taken for rows. If it holds distances, pass squareform(y)"
        )
        warnings.warn(message, ClusterWarning, stacklevel=2)
    if optimal_ordering:
        vector = allocate_result(pairs.shape, pairs.arithmetic, "leave out optimal_ordering")
    with staged_bar(progress, pair_count(pairs.count_a)) as report:
        tree = link_rows(pairs, method, workers, report)
    if vector is None:
        return tree
    store_distances(pairs, vector, workers, None)
    return order_leaves(tree, vector)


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


def _require_pairs(count: int) -> None:
    if not count:
        raise ValueError("y gives an empty distance matrix: linkage needs two rows or more")


def _looks_like_distances(rows: Any) -> bool:
    return bool(
        isinstance(rows, np.ndarray)
        and rows.shape[0] == rows.shape[1]
        and rows.dtype.kind in "biuf"
        and allclose(rows.diagonal(), 0)
        and allclose(rows, rows.T)
        and rows.min() >= 0
    )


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
        The rows.
    labels : array_like, shape (n,)
        Each row's cluster, of any type that `unique` takes. There must be from 2 to n - 1
        clusters. Missing labels together form one.
    metric, dtype, workers, device, progress, **params : optional
        As for `pdist`. There is no GPU path, and no "precomputed".

    Returns
    -------
    ndarray, shape (n,)
        Values from -1 to 1. A row alone in its cluster gets 0.

    Raises
    ------
    ValueError
        If a distance is NaN or infinite. The message names its two rows.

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
    if isinstance(metric, str) and metric == "precomputed":
        raise ValueError(
            "metric='precomputed' is not supported, as mathops computes the distances from the "
            "rows. For a matrix that you have already, use scikit-learn's silhouette_samples"
        )
    check_device(device, X, labels)
    pairs = read_sets("condensed", {"X": X}, metric, params, dtype, workers)
    clusters, count = label_codes(labels, "labels", workers)
    if len(clusters) != pairs.count_a:
        raise ValueError(
            f"labels must have one value for each of the {pairs.count_a} rows, got {len(clusters)}"
        )
    if not 1 < count < len(clusters):
        raise ValueError(
            f"Number of labels is {count}, but a silhouette needs from 2 to n - 1 = "
            f"{len(clusters) - 1} clusters"
        )
    with progress_bar(progress, pair_count(pairs.count_a)) as report:
        return silhouettes(pairs, clusters, workers, report)


def distance_histogram(
    XA: MatrixLike,
    XB: MatrixLike | None = None,
    *,
    bins: ArrayLike,
    metric: MetricLike = None,
    dtype: DTypeLike | None = None,
    workers: int | None = None,
    device: str | None = None,
    progress: bool = False,
    **params: Any,
) -> NDArray[np.int64]:
    """Count the pairs of rows by their distance.

    Parameters
    ----------
    XA : array_like or sparse array, shape (m, d)
        The rows.
    XB : array_like or sparse array, shape (n, d), optional
        The rows to pair them with. By default each pair within `XA` counts once.
    bins : array_like, shape (k + 1,)
        Increasing edges, spaced in any way. A bin includes its lower edge, and the last
        includes both.
    metric, dtype, workers, device, progress, **params : optional
        As for `pdist`. There is no GPU path.

    Returns
    -------
    ndarray of int64, shape (k,)
        The pairs in each bin. NaN, and distances outside the edges, are not counted.

    See Also
    --------
    radius_neighbors : The pairs within a distance.

    Notes
    -----
    The result is ``np.histogram(pdist(XA), bins)[0]``, or the same of `cdist`, but the
    distances are never stored. Only a pair within the :doc:`/guide/accuracy` bound of an
    edge can fall on its other side, and never one at a whole distance between small whole
    numbers. Pairs beyond the last edge are skipped as a radius search skips them.

    Examples
    --------
    >>> from mathops import distance_histogram
    >>> distance_histogram([[0], [1], [3], [7]], bins=[0, 2, 4, 6])
    array([1, 2, 2])
    """
    inputs = {"XA": XA} if XB is None else {"XA": XA, "XB": XB}
    check_device(device, *inputs.values())
    edges = read_edges(bins)
    layout = "condensed" if XB is None else "matrix"
    pairs = read_sets(layout, inputs, metric, params, dtype, workers)
    total = math.prod(pairs.item_shape)
    with staged_bar(progress, total) as report:
        return count_distances(pairs, total, edges, workers, report)
