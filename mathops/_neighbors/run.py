"""Runs a search on checked `Pairs`, for the functions, the index and Dask.

Query i does not get candidate ``i + own_offset``, unless `own_offset` is None.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.progress import Report, progress_bar
from mathops._base.reader import as_real_array
from mathops._base.threads import check_workers
from mathops._base.validation import (
    FLOAT16,
    FLOAT32,
    allocate_result,
    arithmetic_type,
    as_integer,
    as_real_number,
)
from mathops._distance.pairs import Pairs, Reader
from mathops._distance.run import complete, store_distances
from mathops._sparse_input.types import Compressed

from .cpu import blocks, choose
from .search import FEWER_NEIGHBORS, Search


def search_nearest(
    pairs: Pairs, k: int, is_alone: bool, include_self: bool, workers: int | None, progress: bool
) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """Do as `kneighbors`. `is_alone` says that the queries are the candidates themselves."""
    skips_own = read_include_self(include_self, is_alone)
    count = read_k(k, pairs.count_b, skips_own)
    puts_own_first = bool(include_self) and count > 0
    with progress_bar(progress, pairs.count_a * pairs.count_b) as report:
        if puts_own_first:
            pairs = complete(pairs, workers)  # once for both steps
        found = find_nearest(
            pairs, count - puts_own_first, 0 if is_alone else None, workers, report
        )
    return with_own_first(pairs, *found, 0, workers) if puts_own_first else found


def search_nearest_on_gpu(
    read: Reader,
    inputs: dict[str, Any],
    params: dict[str, Any],
    k: int,
    include_self: bool,
    workers: int | None,
    progress: bool,
) -> tuple[Any, Any]:
    """Do as `kneighbors`, and return arrays of the inputs' kind."""
    from .cuda import run as gpu

    check_workers(workers)
    with gpu.working_for(*inputs.values()) as give_back:
        pairs, _ = gpu.read_inputs(read, inputs, params)
        is_alone = len(inputs) == 1
        count = read_k(k, pairs.count_b, read_include_self(include_self, is_alone))
        with progress_bar(progress, pairs.count_a * pairs.count_b) as report:
            distances, indices = gpu.nearest(pairs, count, is_alone, bool(include_self), report)
        return give_back(distances), give_back(indices)


def search_within(
    pairs: Pairs,
    radius: Any,
    is_alone: bool,
    include_self: bool,
    workers: int | None,
    progress: bool,
) -> Any:
    """Do as `radius_neighbors`."""
    skips_own = read_include_self(include_self, is_alone)
    limit = read_radius(radius, pairs.result_type, pairs.count_a)
    with progress_bar(progress, pairs.count_a * pairs.count_b) as report:
        found = find_within(pairs, limit, 0 if skips_own else None, workers, report)
    return neighbor_graph(found)


def prepare_candidates(pairs: Pairs, workers: int | None) -> Search | None:
    """Make a set keep what later searches of it need. Return its search of itself, if any."""
    if not pairs.count_b:
        return None
    search = _search(pairs, 0, workers, None)
    choose.prepare(search)
    return search


def read_include_self(include_self: bool, is_alone: bool) -> bool:
    """Return whether a query's own row is no candidate."""
    if include_self and not is_alone:
        raise ValueError(
            "include_self=True is for one set searched against itself; with separate queries "
            "every row is a candidate already"
        )
    return is_alone and not include_self


def read_k(k: int, row_count: int, skips_own: bool) -> int:
    count = as_integer(k, "k")
    candidates = max(row_count - skips_own, 0)
    if not 0 <= count <= candidates:
        which = "the other rows of XA" if skips_own else "the rows that are searched"
        raise ValueError(
            f"k must be between 0 and the {candidates} candidates, {which}; got k={count}"
        )
    return count


def is_one_radius(radius: Any) -> bool:
    has_axes = isinstance(radius, Iterable) or hasattr(radius, "__array__")
    return not has_axes or isinstance(radius, str) or getattr(radius, "ndim", None) == 0


def read_radius(radius: Any, result_type: np.dtype[Any], query_count: int) -> Any:
    """Return the largest value of the result's type for which NumPy finds it ``<= radius``.

    That is a scalar, or a vector if there is a radius for each query.
    """
    if is_one_radius(radius):
        if as_real_number(radius, "radius") < 0:
            raise ValueError(f"radius must not be negative, got {radius}")
        exact = radius if isinstance(radius, np.generic | np.ndarray) else float(radius)
    else:
        exact = _read_radii(radius, query_count)
    with np.errstate(over="ignore", under="ignore"):
        rounded = result_type.type(exact)
        is_above = (rounded > exact) | (np.isinf(rounded) & np.isfinite(exact))
        return np.where(is_above, np.nextafter(rounded, result_type.type(0)), rounded)[()]


def check_radii_shape(shape: tuple[int, ...], query_count: int) -> None:
    if shape != (query_count,):
        raise ValueError(
            f"radius must be a number or have shape ({query_count},), one for each query; "
            f"got shape {shape}"
        )


def _read_radii(radius: Any, query_count: int) -> NDArray[Any]:
    radii = as_real_array(radius, "radius")
    check_radii_shape(radii.shape, query_count)
    if not (is_valid := radii >= 0).all():
        query = int(is_valid.argmin())
        raise ValueError(
            f"radius must not be negative or NaN, got {radii[query]} for query {query}"
        )
    return np.ascontiguousarray(radii)


def with_own_first(
    pairs: Pairs,
    distances: NDArray[Any],
    indices: NDArray[np.intp],
    first: int,
    workers: int | None,
) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """Put each query before its neighbours. The queries are the candidates from `first` on."""
    own = np.empty(pairs.count_a, pairs.result_type)
    store_distances(
        pairs.with_sides(pairs.a, pairs.a)._replace(layout="paired"), own, workers, None
    )
    numbers = np.arange(first, first + len(own), dtype=np.intp)
    return np.column_stack([own, distances]), np.column_stack([numbers, indices])


def find_nearest(
    pairs: Pairs, k: int, own_offset: int | None, workers: int | None, report: Report
) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """Return the distances and indices of the `k` nearest, of at least `k` candidates."""
    check_workers(workers)
    shape = pairs.count_a, k
    indices = allocate_result(shape, np.dtype(np.intp), FEWER_NEIGHBORS)
    distances = allocate_result(shape, arithmetic_type(pairs.result_type), FEWER_NEIGHBORS)
    if indices.size:
        choose.nearest(_search(pairs, own_offset, workers, report), distances, indices)
    elif report is not None:
        report(pairs.count_a * pairs.count_b)
    return rounded_to(distances, pairs.result_type), indices


def find_nearest_across(
    pairs: Pairs, split: int, k: int, workers: int | None
) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """Find each row's `k` nearest on the other side of `split`, computing each such pair once.

    The pairs are one set's, in float32 or float64 under a named metric, and `k` is at least 1.
    """
    shape = pairs.count_a, k
    distances, indices = np.empty(shape, pairs.result_type), np.empty(shape, np.intp)
    blocks.nearest_across(_search(pairs, None, workers, None), split, distances, indices)
    return distances, indices


def find_within(
    pairs: Pairs, radius: Any, own_offset: int | None, workers: int | None, report: Report
) -> Compressed:
    """`radius` is one value of the result's type, or one for each query."""
    check_workers(workers)
    shape, dtype = (pairs.count_a, pairs.count_b), arithmetic_type(pairs.result_type)
    if not min(shape):
        indptr = np.zeros(pairs.count_a + 1, np.int64)
        return Compressed(np.empty(0, dtype), np.empty(0, np.int64), indptr, shape)
    if pairs.result_type == FLOAT16:
        radius = _largest_that_rounds_to(radius)
    radii = np.broadcast_to(radius, pairs.count_a)
    found = choose.within(_search(pairs, own_offset, workers, report), radii)
    return found._replace(data=rounded_to(found.data, pairs.result_type).astype(dtype, copy=False))


def _search(pairs: Pairs, own_offset: int | None, workers: int | None, report: Report) -> Search:
    if pairs.result_type == FLOAT16:  # it would tie neighbours, or overflow, before they are ranked
        pairs = pairs._replace(result_type=FLOAT32)
    return Search(complete(pairs, workers), own_offset, workers, report)


def rounded_to(distances: NDArray[Any], result_type: np.dtype[Any]) -> NDArray[Any]:
    if distances.dtype == result_type:
        return distances
    with np.errstate(over="ignore", under="ignore"):
        return distances.astype(result_type)


def _largest_that_rounds_to(halves: Any) -> Any:
    """Return the largest float32 that each float16 stands for."""
    with np.errstate(over="ignore", under="ignore"):
        above = np.minimum(np.nextafter(halves, np.float16(np.inf)), np.float32(2**16))
        middle = (np.float32(halves) + above) / 2
        return np.where(np.float16(middle) > halves, np.nextafter(middle, np.float32(0)), middle)


def neighbor_graph(found: Compressed) -> Any:
    """Return a ``csr_array``, with the int32 indices that scikit-learn wants if they fit."""
    if max(*found.shape, len(found.data)) < 2**31:
        found = found._replace(indices=found.indices.astype(np.int32, copy=False))
    return found.to_scipy()
