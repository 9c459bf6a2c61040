"""Runs a search on checked `Pairs`, for the functions, the index and Dask.

The pairs are read with ``is_search=True``. Query i does not get candidate ``i + own_offset``,
unless `own_offset` is None.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.device import check_device
from mathops._base.progress import Report, progress_bar
from mathops._base.reader import as_real_array
from mathops._base.threads import check_workers, thread_count
from mathops._base.units import check_unit, unit_of
from mathops._base.validation import FLOAT64, as_integer, as_real_number
from mathops._distance.cpu.sparse_plan import in_one_storage
from mathops._distance.pairs import Pairs, Reader
from mathops._distance.parameters import CallableMetric
from mathops._distance.run import complete, store_distances
from mathops._pairs.plan import prepare
from mathops._pairs.search import Search
from mathops._sparse_input.types import Compressed

from .cpu import nearest, within
from .cpu.graph_merge import merge_graphs
from .cpu.nearest import allocate_neighbors as allocate_neighbors
from .cpu.result_rows import write_first_column
from .filters import NO_FILTERS, Filters, pad, read_labels, read_where
from .types import Neighbors

TYPICAL_K = 10  # an index is planned for this k, as it cannot know the later ones
OWN_ROW_NANOSECONDS = 10  # to write the first entry of a row of each result

# A radius such as 1 - 0.8 misses the fraction that it stands for by a few roundings. This covers
# those, yet is less than the difference of any two fractions of under ten million columns.
FRACTION_SLACK = 1e-15


def search_nearest(
    pairs: Pairs,
    k: int,
    is_one_set: bool,
    include_self: bool,
    workers: int | None,
    progress: bool,
    filters: Filters = NO_FILTERS,
) -> Neighbors:
    """Do as `kneighbors`. `is_one_set` says that the queries are the candidates themselves."""
    found = others = allocate_neighbors(
        pairs, read_k(k, pairs.count_b, read_include_self(include_self, is_one_set))
    )
    if puts_own_first := include_self and found[1].size:
        pairs = complete(pairs, workers)  # once for both steps
        others = found[0][:, 1:], found[1][:, 1:]
    with progress_bar(progress, pairs.count_a * pairs.count_b) as report:
        fill_nearest(pairs, others, 0 if is_one_set else None, workers, report, filters)
    if puts_own_first:
        put_own_first(pairs, found, 0, pairs.count_b, workers, filters.max_distance is not None)
    return found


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
        is_one_set = len(inputs) == 1
        count = read_k(k, pairs.count_b, read_include_self(include_self, is_one_set))
        with progress_bar(progress, pairs.count_a * pairs.count_b) as report:
            distances, indices = gpu.nearest(pairs, count, is_one_set, bool(include_self), report)
        return give_back(distances), give_back(indices)


def search_within(
    pairs: Pairs,
    radius: Any,
    is_one_set: bool,
    include_self: bool,
    workers: int | None,
    progress: bool,
    filters: Filters = NO_FILTERS,
) -> Any:
    """Do as `radius_neighbors`."""
    read_include_self(include_self, is_one_set)
    limit, own_offset = read_radius(radius, pairs, pairs.count_a), 0 if is_one_set else None
    with progress_bar(progress, pairs.count_a * pairs.count_b) as report:
        found = find_within(pairs, limit, own_offset, include_self, workers, report, filters)
    return neighbor_graph(found)


def prepare_candidates(pairs: Pairs, workers: int | None) -> Pairs:
    """Build the indexes that later searches of a set will need, and return its completed pairs."""
    if pairs.count_b < 2 or isinstance(pairs.metric, CallableMetric):
        return pairs
    pairs = complete(pairs, workers)
    if pairs.arithmetic.itemsize <= 8:
        prepare(Search(pairs, 0, workers), nearest.need_of(min(TYPICAL_K, pairs.count_b - 1)))
    return pairs


def read_filters(
    pairs: Pairs,
    is_one_set: bool,
    workers: int | None,
    where: Any,
    exclude_same: Any,
    max_distance: Any = None,
) -> Filters:
    if where is exclude_same is max_distance is None:
        return NO_FILTERS
    check_workers(workers)
    check_device(None, where, exclude_same, max_distance, what="a filter")
    if max_distance is not None:
        max_distance = read_radius(max_distance, pairs, pairs.count_a, "max_distance")
    labels = read_labels(exclude_same, (pairs.count_a, pairs.count_b), is_one_set, workers)
    return Filters(read_where(where, pairs.count_b), labels, max_distance)


def read_include_self(include_self: bool, is_one_set: bool) -> bool:
    """Return whether a query's own row is no candidate."""
    if include_self and not is_one_set:
        raise ValueError(
            "include_self=True is for one set searched against itself. With separate queries, "
            "every row is a candidate already, so leave include_self out"
        )
    return is_one_set and not include_self


def read_k(k: int, row_count: int, skips_own: bool) -> int:
    count = as_integer(k, "k")
    candidates = max(row_count - skips_own, 0)
    if not 0 <= count <= candidates:
        hint = ". A row is not its own neighbour unless you pass include_self=True"
        raise ValueError(
            f"k must be between 0 and the {candidates} candidates, got k={count}"
            + (hint if skips_own and count == row_count else "")
        )
    return count


def is_one_radius(radius: Any) -> bool:
    has_axes = isinstance(radius, Iterable) or hasattr(radius, "__array__")
    return not has_axes or isinstance(radius, str) or getattr(radius, "ndim", None) == 0


def read_radius(radius: Any, pairs: Pairs, query_count: int, name: str = "radius") -> Any:
    """Return the largest distance of the pairs' result type that is within the radius.

    That is a scalar, or a vector if there is a radius for each query. A distance is then within it
    exactly if NumPy finds ``distance <= radius``. A distance that is a fraction of counts is
    compared as if it had not been rounded.
    """
    is_plain = type(radius) is float and radius >= 0 and not pairs.metric.gives_fractions
    if is_plain and pairs.result_type == FLOAT64:  # the checks below take as long as one query
        return np.float64(radius)
    check_unit(radius, name, pairs.unit)
    if is_one_radius(radius):
        exact = radius if isinstance(radius, float | int) else _read_one_radius(radius, name)
        if as_real_number(exact, name) < 0 and not pairs.metric.is_signed:
            raise ValueError(f"{name} must not be negative, got {radius}")
        exact = exact if isinstance(exact, np.generic) else float(exact)
    else:
        exact = _read_radii(radius, query_count, name, pairs.metric.is_signed)
    result_type = pairs.result_type.type
    with np.errstate(over="ignore", under="ignore", invalid="ignore"):
        if pairs.metric.gives_fractions:
            return result_type(_with_slack(exact, pairs.result_type))
        rounded = result_type(exact)
        is_above = (rounded > exact) | (np.isinf(rounded) & np.isfinite(exact))
        return np.where(is_above, np.nextafter(rounded, result_type(-np.inf)), rounded)[()]


def _with_slack(radius: Any, result_type: np.dtype[Any]) -> NDArray[Any]:
    radius = np.asarray(radius, np.result_type(radius, result_type, FLOAT64))
    reach = radius + FRACTION_SLACK
    return np.where(reach - radius >= FRACTION_SLACK, np.nextafter(reach, 0), reach)


def check_radii_shape(shape: tuple[int, ...], query_count: int, name: str = "radius") -> None:
    if shape != (query_count,):
        raise ValueError(
            f"{name} must be a number or have shape ({query_count},), one for each query; "
            f"got shape {shape}"
        )


def _read_one_radius(radius: Any, name: str) -> Any:
    """Take the number out of a NumPy array or a quantity."""
    is_array = isinstance(radius, np.ndarray) or unit_of(radius, name) is not None
    return as_real_array(radius, name)[()] if is_array else radius


def _read_radii(radius: Any, query_count: int, name: str, is_signed: bool) -> NDArray[Any]:
    radii = as_real_array(radius, name)
    check_radii_shape(radii.shape, query_count, name)
    if not (is_valid := radii >= (-np.inf if is_signed else 0)).all():
        query, fault = int(is_valid.argmin()), "NaN" if is_signed else "negative or NaN"
        raise ValueError(f"{name} must not be {fault}, got {radii[query]} for query {query}")
    return np.ascontiguousarray(radii)


def put_own_first(
    pairs: Pairs,
    found: Neighbors,
    first: int,
    candidate_count: int,
    workers: int | None,
    pads_nan: bool,
) -> None:
    """Make each query its own first neighbour. The queries are the candidates from `first` on."""
    own = _own_distances(pairs, workers)
    write_first_column(own, first, *found, thread_count(workers, len(own) * OWN_ROW_NANOSECONDS))
    nan_rows = np.flatnonzero(np.isnan(own))
    found[1][nan_rows, 0] = candidate_count
    if pads_nan:
        found[0][nan_rows, 0] = np.inf


def _own_distances(pairs: Pairs, workers: int | None) -> NDArray[Any]:
    own = np.empty(pairs.count_a, pairs.result_type)
    store_distances(
        pairs.with_sides(pairs.a, pairs.a)._replace(layout="paired"), own, workers, None
    )
    return own


def fill_nearest(
    pairs: Pairs,
    found: Neighbors,
    own_offset: int | None,
    workers: int | None,
    report: Report = None,
    filters: Filters = NO_FILTERS,
) -> None:
    """Fill `found`, which has no more columns than there are candidates."""
    check_workers(workers)
    if found[1].size:
        search = _search_of(pairs, own_offset, workers, report, filters)
        if filters.max_distance is not None:
            search = search.within(np.broadcast_to(filters.max_distance, pairs.count_a))
        nearest.find_nearest(search, *found)
        pad(found, filters, pairs.count_b, own_offset)
    elif report is not None:
        report(pairs.count_a * pairs.count_b)


def find_within(
    pairs: Pairs,
    radius: Any,
    own_offset: int | None,
    include_self: bool,
    workers: int | None,
    report: Report = None,
    filters: Filters = NO_FILTERS,
) -> Compressed:
    """`radius` is what `read_radius` gives. `include_self` overrides the filters."""
    check_workers(workers)
    shape = pairs.count_a, pairs.count_b
    if not min(shape):
        return within.empty_graph(pairs)
    if include_self and filters.where is None and filters.labels is None:
        own_offset = None
    search = _search_of(pairs, own_offset, workers, report, filters)
    graph = within.find_within(search, np.broadcast_to(radius, pairs.count_a))
    if own_offset is None or not include_self:
        return graph
    own = _own_distances(search.pairs, workers)
    is_within = own <= radius
    indices, indptr = np.flatnonzero(is_within) + own_offset, np.append(0, np.cumsum(is_within))
    return merge_graphs(graph, Compressed(own[is_within], indices, indptr, shape), workers)


def _search_of(
    pairs: Pairs, own_offset: int | None, workers: int | None, report: Report, filters: Filters
) -> Search:
    pairs, (where, labels, _) = in_one_storage(complete(pairs, workers)), filters
    where = None if where is None or where.all() else where
    return Search(pairs, own_offset, workers, report, None, labels, where)


def neighbor_graph(found: Compressed) -> Any:
    """Return a ``csr_array``, with the int32 indices that scikit-learn wants if they fit."""
    if max(*found.shape, len(found.data)) < 2**31:
        found = found._replace(indices=found.indices.astype(np.int32, copy=False))
    return found.to_scipy()
