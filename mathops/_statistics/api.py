"""The public functions `farthest_points`, `distance_histogram` and `kernel_sums`."""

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
    """Select a diverse subset of the rows, by farthest-point sampling.

    Each step picks the row that is farthest from all the rows picked so far. The method is also
    known as MaxMin picking, or the greedy k-centre algorithm.

    Parameters
    ----------
    X : array_like or sparse array, shape (n, d)
        The observations, one in each row.
    count : int
        The number of rows to pick, from 0 to n. It includes the rows in `start`.
    start : int or array_like of int, optional
        The index of the row to pick first, or the indices of several rows to pick first, in
        order. A negative index counts from the end. The default is 0.
    metric : str, float or callable, optional
        Any metric of `pdist` except "negative_dot".
    dtype, workers, device, progress, **params : optional
        See `pdist`. This function runs only on the CPU.

    Returns
    -------
    distances : ndarray, shape (count,)
        The distance from each picked row to the nearest row that was picked before it. The first
        is ``inf``. The type is the same as in `kneighbors`.
    indices : ndarray of intp, shape (count,)
        The indices of the picked rows, in order. Ties go to the lowest index, and no row is
        picked twice.

    Raises
    ------
    ValueError
        If the distance between a row and a picked row is NaN. The message names the row at fault
        and the cause.

    See Also
    --------
    kneighbors : Assign each row to its nearest picked row.

    Notes
    -----
    The result is exactly that of a plain loop over `rowdist`, even under a metric that violates
    the triangle inequality. Most distances are never computed, and memory is linear in n. See
    :doc:`/guide/sums`.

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
    """Compute the histogram of the distances between rows, without storing them.

    Parameters
    ----------
    XA : array_like or sparse array, shape (m, d)
        The observations, one in each row.
    XB : array_like or sparse array, shape (n, d), optional
        A second set. If it is given, each row of `XA` is paired with each row of `XB`. Otherwise
        each pair of rows of `XA` is counted once.
    bins : array_like, shape (k + 1,)
        The bin edges, in increasing order and with any spacing. As in `numpy.histogram`, each bin
        includes its lower edge, and the last bin also includes its upper edge.
    weights : array_like, shape (m,), or a pair of shapes (m,) and (n,), optional
        A finite weight for each row. A pair of rows then counts as the product of their weights.
        With `XB`, pass a tuple with the weights of each set, either of which may be None.
    metric, dtype, workers, device, progress, **params : optional
        See `pdist`. This function runs only on the CPU.

    Returns
    -------
    ndarray of int64 or float64, shape (k,)
        The number of pairs in each bin. With `weights`, the sum of their products, as float64.
        Distances that are NaN or outside the edges are not counted.

    Raises
    ------
    ValueError
        If `V` or `VI` is not given, and would be estimated from rows with a NaN or an infinity.

    See Also
    --------
    radius_neighbors : Find all pairs within a distance.
    kernel_sums : Sum a smooth function of the distance for each row.

    Notes
    -----
    The result is ``np.histogram(pdist(XA), bins)[0]``, or the same with `cdist`. A pair can land
    in another bin only if its distance is within rounding error of an edge (see
    :doc:`/guide/accuracy`). That never happens to an integer distance between rows of small
    integers. Pairs beyond the last edge are skipped in the same ways as in `radius_neighbors`.

    With `weights`, the error of a bin is at most 1e-13 times the sum of the absolute values of
    the products in that bin. The result does not depend on the number of threads.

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
    r"""Sum a kernel of the distances from each row, without storing them.

    .. math:: s_i = \sum_j w_j K(d_{ij} / h)

    Such sums are the core of kernel density estimation and kernel regression.

    Parameters
    ----------
    XA : array_like or sparse array, shape (m, d)
        The rows at which the sums are evaluated.
    XB : array_like or sparse array, shape (n, d), optional
        The rows to sum over. By default these are the rows of `XA`, and each row's own term is
        left out of its sum.
    kernel : {"gaussian", "exponential", "linear"}, optional
        The function ``K(t)``: ``exp(-t**2 / 2)`` (the default), ``exp(-t)`` or ``t``. The kernels
        are not normalised.
    bandwidth : float, optional
        The bandwidth h, a positive distance in the unit of the rows. The default is 1.
    weights : array_like, shape (n,) or (n, c), optional
        A finite weight for each row that is summed over. With c columns of weights, each row of
        `XA` gets c sums. By default all weights are 1.
    metric : str, float or callable, optional
        Any metric of `pdist` except "negative_dot".
    dtype, workers, device, progress, **params : optional
        See `pdist`. This function runs only on the CPU.

    Returns
    -------
    ndarray of float64, shape (m,) or (m, c)
        The sums. A sum is NaN if any of its distances is NaN, even one whose weight is 0.

    Raises
    ------
    ValueError
        If `V` or `VI` is not given, and would be estimated from rows with a NaN or an infinity.

    See Also
    --------
    distance_histogram : Count the pairs of rows by their distance.

    Notes
    -----
    The result is ``K(cdist(XA, XB) / bandwidth) @ weights``, but memory is linear in the number
    of rows. The error of a sum is that caused by its distances, plus at most ``tol`` (see
    :doc:`/guide/accuracy`) times the sum of the absolute values of its terms. Distant terms are
    skipped only within that bound, so the tiny sum of an isolated row is as accurate as any other.
    The result does not depend on the number of threads. See :doc:`/guide/sums`.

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
