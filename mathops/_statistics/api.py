"""Picks and sums, without the matrix: `farthest_points`, `distance_histogram`, `kernel_sums`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from mathops._base.device import check_device
from mathops._base.memory import needing_memory
from mathops._base.progress import staged_bar
from mathops._base.units import check_unit
from mathops._base.validation import MatrixLike
from mathops._cluster.faults import explain_rows
from mathops._cluster.types import NotFinite
from mathops._distance.checks import refuse_signed
from mathops._distance.parameters import MetricLike
from mathops._distance.reading import read_sets

from .arguments import read_count, read_pair_weights, read_starts, read_weights
from .farthest import pick_farthest
from .histogram import count_distances, read_edges
from .kernels import read_kernel
from .sums import BYTES_PER_SUM, sum_kernel


def farthest_points(
    X: MatrixLike,
    count: int,
    *,
    start: ArrayLike = 0,
    metric: MetricLike = None,
    dtype: DTypeLike | None = None,
    workers: int | None = None,
    device: str | None = None,
    progress: bool = False,
    **params: Any,
) -> tuple[NDArray[np.floating[Any]], NDArray[np.intp]]:
    """Pick, again and again, the row that is farthest from all picks so far.

    This is farthest-point sampling, MaxMin picking, or the greedy k-centre coreset.

    Parameters
    ----------
    X : array_like or sparse array, shape (n, d)
        The rows.
    count : int
        How many to pick, from 0 to n. It includes those in `start`.
    start : int or array_like of int, optional
        The first pick, or the first picks in their order. A negative one counts from the end.
    metric, dtype, workers, device, progress, **params : optional
        As for `pdist`, but "negative_dot" is refused. There is no GPU path.

    Returns
    -------
    distances : ndarray, shape (count,)
        Each pick's distance from the nearest earlier one, so the first is ``inf``. The type is
        that of `kneighbors`.
    indices : ndarray of intp, shape (count,)
        The picks. Of equally far rows the lowest comes first, and none comes twice.

    Raises
    ------
    ValueError
        If a row is at NaN from a pick. The message names the row at fault and the cause.

    See Also
    --------
    kneighbors : Each row's nearest pick.

    Notes
    -----
    The picks are exactly those of the plain loop over `rowdist`, under every metric, also one
    that breaks the triangle inequality. Most pairs are never computed, and memory is linear in
    the rows. See :doc:`/guide/sums`.

    Examples
    --------
    >>> from mathops import farthest_points
    >>> distances, indices = farthest_points([[0], [1], [3], [7], [15]], 3)
    >>> indices
    array([0, 4, 3])
    >>> distances
    array([inf, 15.,  7.])
    """
    check_device(device, X, start)
    pairs = read_sets("condensed", {"X": X}, metric, params, dtype, workers, is_search=True)
    refuse_signed(pairs.metric, "farthest_points")
    count = read_count(count, pairs.count_a)
    starts = read_starts(start, count, pairs.count_a)
    try:
        with staged_bar(progress, count * pairs.count_a) as report:
            return pick_farthest(pairs, count, starts, workers, report)
    except NotFinite as error:
        raise explain_rows(error, pairs) from None


def distance_histogram(
    XA: MatrixLike,
    XB: MatrixLike | None = None,
    *,
    bins: ArrayLike,
    weights: ArrayLike | tuple[ArrayLike | None, ArrayLike | None] | None = None,
    metric: MetricLike = None,
    dtype: DTypeLike | None = None,
    workers: int | None = None,
    device: str | None = None,
    progress: bool = False,
    **params: Any,
) -> NDArray[Any]:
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
    weights : array_like, shape (m,), or a pair of shapes (m,) and (n,), optional
        A finite number for each row; a pair then counts the product of its two. With `XB`, give
        one array for each set, or None for a set without weights.
    metric, dtype, workers, device, progress, **params : optional
        As for `pdist`. There is no GPU path.

    Returns
    -------
    ndarray of int64 or float64, shape (k,)
        The pairs in each bin, or with `weights` the float64 sum of their products. NaN, and
        distances outside the edges, are not counted.

    See Also
    --------
    radius_neighbors : The pairs within a distance.
    kernel_sums : A sum for each row, with a smooth weight for the distance.

    Notes
    -----
    The result is ``np.histogram(pdist(XA), bins)[0]``, or the same of `cdist`, but the
    distances are never stored. Only a pair within the :doc:`/guide/accuracy` bound of an
    edge can fall on its other side, and never one at an integer distance between rows of
    small integers. Pairs beyond the last edge are skipped as a radius search skips them.

    With `weights`, a bin's error is at most 1e-13 times the sum of its own products' sizes. It has
    the same bits on any number of threads.

    Examples
    --------
    >>> from mathops import distance_histogram
    >>> distance_histogram([[0], [1], [3], [7]], bins=[0, 2, 4, 6])
    array([1, 2, 2])
    >>> distance_histogram([[0], [1], [3], [7]], bins=[0, 2, 4, 6], weights=[1, 1, 1, 0.5])
    array([1., 2., 1.])
    """
    inputs = {"XA": XA} if XB is None else {"XA": XA, "XB": XB}
    check_device(device, *inputs.values(), weights)
    layout = "condensed" if XB is None else "matrix"
    pairs = read_sets(layout, inputs, metric, params, dtype, workers)
    check_unit(bins, "bins", pairs.unit)
    edges, total = read_edges(bins), math.prod(pairs.item_shape)
    sides = read_pair_weights(weights, pairs)
    with staged_bar(progress, total) as report:
        return count_distances(pairs, total, edges, sides, workers, report)


def kernel_sums(
    XA: MatrixLike,
    XB: MatrixLike | None = None,
    *,
    kernel: str = "gaussian",
    bandwidth: float = 1.0,
    weights: ArrayLike | None = None,
    metric: MetricLike = None,
    dtype: DTypeLike | None = None,
    workers: int | None = None,
    device: str | None = None,
    progress: bool = False,
    **params: Any,
) -> NDArray[np.float64]:
    r"""Sum a kernel of each row's distances, without their matrix.

    .. math:: s_i = \sum_j w_j K(d_{ij} / h)

    Parameters
    ----------
    XA : array_like or sparse array, shape (m, d)
        The rows that each get a sum.
    XB : array_like or sparse array, shape (n, d), optional
        The rows to sum over. By default they are those of `XA`, and a row's own term is left out.
    kernel : {"gaussian", "exponential", "linear"}, optional
        ``K(t)`` is ``exp(-t**2 / 2)``, ``exp(-t)`` or ``t``. None is normalised.
    bandwidth : float, optional
        The positive distance h, in the unit of the rows.
    weights : array_like, shape (n,) or (n, c), optional
        A finite number for each row that is summed over, or c of them for c sums. By default 1.
    metric, dtype, workers, device, progress, **params : optional
        As for `pdist`, but "negative_dot" is refused. There is no GPU path.

    Returns
    -------
    ndarray of float64, shape (m,) or (m, c)
        The sums. One that has a NaN distance is NaN, even if that has the weight 0.

    See Also
    --------
    distance_histogram : Sums over all pairs, by their distance.

    Notes
    -----
    The result is ``K(cdist(XA, XB) / bandwidth) @ weights``, in memory that is linear in the
    rows. A sum's error is that of its distances, plus at most ``tol`` of :doc:`/guide/accuracy`
    times the sum of its terms' sizes. Far terms are skipped only within that bound, so a row that
    is far from all others keeps its digits. The bits are the same on any number of threads.
    See :doc:`/guide/sums`.

    Examples
    --------
    >>> from mathops import kernel_sums
    >>> kernel_sums([[0], [10]], [[0], [1], [2]]).tolist()  # doctest: +ELLIPSIS
    [1.74186..., 1.26667...e-14]
    >>> kernel_sums([[0], [1], [3]], kernel="linear")
    array([4., 3., 5.])
    """
    inputs = {"XA": XA} if XB is None else {"XA": XA, "XB": XB}
    check_device(device, *inputs.values(), weights)
    layout = "condensed" if XB is None else "matrix"
    pairs = read_sets(layout, inputs, metric, params, dtype, workers)
    refuse_signed(pairs.metric, "kernel_sums")
    function = read_kernel(kernel, bandwidth, pairs.unit)
    values = read_weights(weights, "weights", pairs.count_b, [*inputs][-1], takes_columns=True)
    columns = values if values.ndim == 2 else values[:, np.newaxis]
    size = BYTES_PER_SUM * pairs.count_a * columns.shape[1]
    with (
        needing_memory(size, "adding up these sums", "pass fewer rows or columns of weights"),
        staged_bar(progress, pairs.count_a * pairs.count_b) as report,
    ):
        sums = sum_kernel(pairs, function, columns, workers, report)
    return sums if values.ndim == 2 else sums[:, 0]
