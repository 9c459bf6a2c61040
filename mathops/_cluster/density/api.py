"""Clusters by density: `dbscan` and `hdbscan`."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from mathops._base.device import check_device
from mathops._base.progress import staged_bar
from mathops._base.reader import as_real_array
from mathops._base.threads import check_workers, thread_count
from mathops._base.units import check_unit, unit_of
from mathops._base.validation import MatrixLike, as_integer, as_real_number
from mathops._cluster.faults import explain_rows
from mathops._cluster.hierarchy import link_precomputed, link_rows
from mathops._cluster.precomputed import (
    ambiguous,
    is_precomputed,
    may_be_distances,
    naming_faults,
    read_allowing_non_finite,
    read_precomputed,
)
from mathops._cluster.results import DBSCANResult, HDBSCANResult
from mathops._cluster.types import NotFinite, pair_count
from mathops._distance.checks import refuse_signed
from mathops._distance.pairs import Pairs
from mathops._distance.parameters import MetricLike
from mathops._distance.reading import read_sets
from mathops._distance.run import complete
from mathops._neighbors.run import read_radius

from .choose import cluster_rows, cluster_stored, make_threshold
from .condensing import CondensedTree
from .core_sets import MOST_ROWS

LARGEST_SIZE = 2**53
LABEL_NANOSECONDS = 10  # for each row


def dbscan(
    X: MatrixLike,
    eps: float,
    *,
    min_samples: int = 5,
    metric: MetricLike = None,
    sample_weight: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
    workers: int | None = None,
    device: str | None = None,
    progress: bool = False,
    **params: Any,
) -> DBSCANResult:
    """Cluster rows by density, with DBSCAN.

    A row is a *core* row if at least `min_samples` rows are within `eps` of it. Core rows that
    are within `eps` of each other belong to the same cluster. Any other row within `eps` of a
    core row is a *border* row of that cluster, and the remaining rows are noise.

    Parameters
    ----------
    X : array_like or sparse array, shape (n, d)
        The observations, one in each row. With ``metric="precomputed"``, `X` is a dense distance
        matrix, either condensed or square.
    eps : float
        Two rows are neighbours if their distance is at most `eps`. Rows whose distance is NaN
        are not neighbours.
    min_samples : int, optional
        The number of rows that a core row must have within `eps`, counting itself. The default
        is 5. With 1, the clusters are the connected components of the neighbour graph: groups of
        near-duplicates, or friends-of-friends groups.
    metric : str, float or callable, optional
        Any metric of `pdist` except "negative_dot", or "precomputed".
    sample_weight : array_like, shape (n,), optional
        How much each row counts towards `min_samples`. The weights must be finite and
        non-negative. By default each row counts as 1.
    dtype, workers, device, progress, **params : optional
        See `pdist`. This function runs only on the CPU.

    Returns
    -------
    tuple
        A named tuple of two arrays of shape (n,):

        labels
            The cluster of each row, or -1 for noise. Clusters are numbered from 0, in the order
            of their first core rows. A border row that is near several clusters gets the lowest
            of their numbers.
        is_core
            Whether each row is a core row.

    Raises
    ------
    ValueError
        If precomputed distances are negative, asymmetric or not 0 on the diagonal. If no `metric`
        is given and `X` looks like a square distance matrix.

    See Also
    --------
    hdbscan : Find clusters of different densities, without choosing `eps`.
    radius_neighbors : Find all pairs within a distance.
    mathops.sklearn.DBSCAN : This function as a scikit-learn estimator.

    Notes
    -----
    The labels are exactly those that scikit-learn's ``DBSCAN`` gives for the graph of
    `radius_neighbors`. That graph is never stored, so memory is linear in n, however many pairs
    are within `eps`.

    Examples
    --------
    >>> from mathops import dbscan
    >>> found = dbscan([[0], [1], [2], [9], [20], [20], [21]], 1, min_samples=3)
    >>> found.labels
    array([ 0,  0,  0, -1,  1,  1,  1])
    >>> found.is_core
    array([False,  True, False, False,  True,  True,  True])
    """
    check_device(device, X, sample_weight)
    check_workers(workers)
    min_samples = read_size(min_samples, "min_samples", 1)
    if is_precomputed(metric):
        check_unit(eps, "eps", unit_of(X, "X"))
        given = read_allowing_non_finite(X, "X", params, dtype, workers)
        count, length = given.row_count, read_length(eps, "eps")
        if type(eps) is float:  # which NumPy too compares in the matrix's own type
            with np.errstate(over="ignore", under="ignore"):
                length = float(given.result_type.type(eps))
    else:
        pairs = _read_rows("dbscan", X, metric, params, dtype, workers, is_search=True)
        read_length(eps, "eps")  # a radius may be one for each row
        count, radius = pairs.count_a, read_radius(eps, pairs, pairs.count_a, "eps")
    if count > MOST_ROWS:
        raise ValueError(f"dbscan takes at most {MOST_ROWS:,} rows, got {count:,}")
    threshold = make_threshold(_read_weights(sample_weight, count), min_samples)
    with staged_bar(progress, pair_count(count)) as report:
        if count < 2:
            is_core = threshold.of_rows(count) >= threshold.least
            return DBSCANResult(is_core.astype(np.intp) - 1, is_core)
        if is_precomputed(metric):
            return cluster_stored(given, length, threshold, workers, report)
        return cluster_rows(complete(pairs, workers), radius, threshold, workers, report)


def hdbscan(
    X: MatrixLike,
    *,
    min_cluster_size: int = 5,
    min_samples: int | None = None,
    metric: MetricLike = None,
    cluster_selection_method: str = "eom",
    cluster_selection_epsilon: float = 0.0,
    allow_single_cluster: bool = False,
    max_cluster_size: int | None = None,
    dtype: DTypeLike | None = None,
    workers: int | None = None,
    device: str | None = None,
    progress: bool = False,
    **params: Any,
) -> HDBSCANResult:
    """Cluster rows by density, with HDBSCAN.

    HDBSCAN considers every `eps` of DBSCAN at once, and selects the clusters that persist the
    longest. The *core distance* of a row is the distance to its `min_samples`-th nearest row,
    counting itself. The *mutual reachability distance* of two rows is the largest of their
    distance and their two core distances. The clusters are branches of the single-linkage tree
    of those distances.

    Parameters
    ----------
    X : array_like or sparse array, shape (n, d)
        The observations, one in each row. With ``metric="precomputed"``, `X` is a dense distance
        matrix, either condensed or square.
    min_cluster_size : int, optional
        The smallest number of rows that can form a cluster, at least 2. The default is 5.
    min_samples : int, optional
        Which neighbour defines the core distance, from 1 to n. A larger value labels more rows
        as noise. The default is `min_cluster_size`.
    metric : str, float or callable, optional
        Any metric of `pdist` except "negative_dot", or "precomputed".
    cluster_selection_method : {"eom", "leaf"}, optional
        "eom" (excess of mass, the default) selects the most stable clusters. "leaf" selects
        those that do not split any further.
    cluster_selection_epsilon : float, optional
        A cluster that would split at a distance below this value is kept whole. The default is 0.
    allow_single_cluster : bool, optional
        If True, the result may be a single cluster, the root of the tree.
    max_cluster_size : int, optional
        "eom" selects no cluster with more rows than this, although `cluster_selection_epsilon`
        can still produce one. By default there is no limit.
    dtype, workers, device, progress, **params : optional
        See `pdist`. This function runs only on the CPU.

    Returns
    -------
    tuple
        A named tuple of three arrays:

        labels
            The cluster of each row, or -1 for noise. Clusters are numbered from 0, in the order
            of their first rows.
        probabilities
            How strongly each row belongs to its cluster, from 0 to 1. This is the density at
            which the row leaves the cluster, divided by the density at which the cluster ends.
            Noise gets 0.
        linkage
            The single-linkage tree, of shape (n - 1, 4), in the format of `linkage`.

    Raises
    ------
    ValueError
        If a distance is NaN or infinite. The message names the row at fault and the cause.
        Precomputed distances and square input are checked as in `linkage`.

    See Also
    --------
    dbscan : Find the clusters at one density.
    mathops.sklearn.HDBSCAN : This function as a scikit-learn estimator.

    Notes
    -----
    The tree is exact, and memory is linear in n. The labels and probabilities are those that
    scikit-learn's rules give for that tree. Mutual reachability distances often tie, and
    libraries order tied merges differently. Some labels may therefore differ from scikit-learn's,
    just as its own labels change when the rows are shuffled. They never depend on the number of
    threads.

    Examples
    --------
    >>> from mathops import hdbscan
    >>> found = hdbscan([[0], [1], [2], [4], [20], [21], [22], [50]], min_cluster_size=3)
    >>> found.labels
    array([ 0,  0,  0,  0,  1,  1,  1, -1])
    >>> found.probabilities.round(2)
    array([1.  , 1.  , 1.  , 0.67, 1.  , 1.  , 1.  , 0.  ])
    """
    check_device(device, X)
    check_workers(workers)
    selection = read_selection(
        min_cluster_size,
        cluster_selection_method,
        cluster_selection_epsilon,
        allow_single_cluster,
        max_cluster_size,
    )
    samples = selection.least if min_samples is None else read_size(min_samples, "min_samples", 1)

    if is_precomputed(metric):
        check_unit(cluster_selection_epsilon, "cluster_selection_epsilon", unit_of(X, "X"))
        given = read_precomputed(X, "X", params, dtype, workers)
        _require_rows(given.row_count, samples)
        with naming_faults(given), staged_bar(progress, pair_count(given.row_count)) as report:
            tree = link_precomputed(given, "single", False, workers, report, samples - 1)
    else:
        pairs = _read_rows("hdbscan", X, metric, params, dtype, workers, is_search=False)
        check_unit(cluster_selection_epsilon, "cluster_selection_epsilon", pairs.unit)
        _require_rows(pairs.count_a, samples)
        try:
            with staged_bar(progress, pair_count(pairs.count_a)) as report:
                tree = link_rows(pairs, "single", workers, report, samples - 1)
        except NotFinite as error:
            raise explain_rows(error, pairs) from None

    if tree[0, 2] < 0:
        raise ValueError(
            f"distances must not be negative, but the metric gave {tree[0, 2]:.6g}. "
            "If it returns a similarity s of at most 1, return 1 - s instead"
        )
    return selection.apply(tree, workers)


class Selection(NamedTuple):
    """The rules by which HDBSCAN takes clusters from its tree."""

    least: int
    most: int
    method: str
    epsilon: float
    allows_root: bool

    def apply(self, tree: NDArray[np.float64], workers: int | None) -> HDBSCANResult:
        condensed = CondensedTree(tree, self.least)
        if self.method == "eom":
            chosen = condensed.most_stable(self.allows_root, self.most)
        else:
            chosen = condensed.leaves()
        chosen = condensed.coarsened(chosen, self.epsilon, self.allows_root)
        threads = thread_count(workers, len(tree) * LABEL_NANOSECONDS)
        return HDBSCANResult(*condensed.label(chosen, self.epsilon, threads), tree)


def read_selection(
    min_cluster_size: Any,
    cluster_selection_method: Any,
    cluster_selection_epsilon: Any,
    allow_single_cluster: Any,
    max_cluster_size: Any,
) -> Selection:
    least, most = read_size(min_cluster_size, "min_cluster_size", 2), LARGEST_SIZE
    if max_cluster_size is not None:
        most = read_size(max_cluster_size, "max_cluster_size", 1)
    epsilon = read_length(cluster_selection_epsilon, "cluster_selection_epsilon")
    method = cluster_selection_method
    if not (isinstance(method, str) and method in ("eom", "leaf")):
        raise ValueError(f"cluster_selection_method must be 'eom' or 'leaf', got {method!r}")
    if not isinstance(allows_root := allow_single_cluster, bool | np.bool_):
        raise TypeError(f"allow_single_cluster must be True or False, got {allows_root!r}")
    return Selection(least, most, method, epsilon, bool(allows_root))


def read_size(size: Any, name: str, least: int) -> int:
    if not least <= (count := as_integer(size, name)) <= LARGEST_SIZE:
        raise ValueError(f"{name} must be an integer from {least} to 2**53, got {size}")
    return count


def read_length(length: Any, name: str) -> float:
    """Read a non-negative distance. Of a quantity with a unit, return the magnitude."""
    is_array = isinstance(length, np.ndarray) or unit_of(length, name) is not None
    if (number := as_real_number(as_real_array(length, name) if is_array else length, name)) < 0:
        raise ValueError(f"{name} must be a distance of 0 or more, got {length}")
    return number


def _read_rows(
    function: str,
    X: Any,
    metric: MetricLike,
    params: dict[str, Any],
    dtype: DTypeLike | None,
    workers: int | None,
    is_search: bool,
) -> Pairs:
    layout = "matrix" if is_search else "condensed"
    pairs = read_sets(layout, {"X": X}, metric, params, dtype, workers, is_search=is_search)
    refuse_signed(pairs.metric, function)
    if pairs.count_a > 2 and may_be_distances(pairs, metric, params, workers):
        raise ambiguous("X")
    return pairs


def _read_weights(sample_weight: Any, count: int) -> NDArray[np.float64] | None:
    if sample_weight is None:
        return None
    weights = as_real_array(sample_weight, "sample_weight")
    if weights.shape != (count,):
        raise ValueError(
            f"sample_weight must have shape ({count},), with one weight for each row; "
            f"got {weights.shape}"
        )
    for row in np.flatnonzero(~((weights >= 0) & (weights < np.inf)))[:1]:
        raise ValueError(
            f"sample_weight must be finite and not negative, got {weights[row]} for row {row}"
        )
    with np.errstate(over="ignore", under="ignore"):
        return weights.astype(np.float64, copy=False)


def _require_rows(count: int, min_samples: int) -> None:
    if count < 2:
        raise ValueError(f"hdbscan needs two rows or more, got {count}")
    if count < min_samples:
        raise ValueError(
            f"min_samples ({min_samples}) must be at most the {count} rows of X. Pass a smaller "
            "value; its default is min_cluster_size"
        )
