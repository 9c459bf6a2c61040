"""What the tasks of a search do."""

import dataclasses
from typing import Any, TypeAlias

import numpy as np

from mathops._distance.pairs import Pairs
from mathops._neighbors.filters import Filters, check_kinds, read_labels, read_where
from mathops._neighbors.run import (
    allocate_neighbors,
    fill_nearest,
    find_within,
    neighbor_graph,
    put_own_first,
    read_radius,
)
from mathops._neighbors.types import Neighbors
from mathops._sparse_input.read import from_canonical

from ._candidates import Candidates
from ._distance_tasks import Arguments

PADDING = -1  # its index, until a search is finished


@dataclasses.dataclass(frozen=True)
class Nearest:
    """A search for `k` neighbours. Until it is finished, an index beside a NaN means nothing."""

    k: int
    max_distance: Any = None  # as `read_radius` gives it

    def search(
        self, queries: Any, own_offset: int | None, among: Candidates, filters: Filters
    ) -> Neighbors:
        pairs, filters = among.pairs_with(queries), filters._replace(max_distance=self.max_distance)
        k = min(self.k, max(pairs.count_b - (own_offset is not None), 0))
        distances, indices = found = allocate_neighbors(pairs, k)
        fill_nearest(pairs, found, own_offset, among.call.workers, None, filters)
        is_padding = (indices == pairs.count_b) & np.isinf(distances)
        return distances, np.where(is_padding, PADDING, indices + among.first)

    def merge(self, *parts: Neighbors) -> Neighbors:
        """The parts come in the order of their indices, which a stable sort keeps among ties."""
        found, indices = (np.hstack(arrays) for arrays in zip(*parts, strict=True))
        order = np.lexsort((found, indices == PADDING))[:, : self.k]
        return np.take_along_axis(found, order, axis=1), np.take_along_axis(indices, order, axis=1)


@dataclasses.dataclass(frozen=True)
class Within:
    """A search within one radius, or within one for each query, as `read_radius` gives it."""

    radius: Any
    skips_own: bool

    def search(
        self, queries: Any, own_offset: int | None, among: Candidates, filters: Filters
    ) -> Any:
        pairs, workers = among.pairs_with(queries), among.call.workers
        found = find_within(
            pairs, self.radius, own_offset, not self.skips_own, workers, None, filters
        )
        return neighbor_graph(found)

    def merge(self, *parts: Any) -> Any:
        import scipy.sparse

        return neighbor_graph(from_canonical(scipy.sparse.hstack(parts, format="csr")))


Goal: TypeAlias = Nearest | Within


def with_radii(goal: Goal, name: str, no_pairs: Pairs, radii: Any) -> Goal:
    """Give a band's goal a radius for each query, in the field `name`."""
    return dataclasses.replace(goal, **{name: read_radius(radii, no_pairs, len(radii), name)})


def join_examples(*parts: list[Any]) -> list[Any]:
    return [label for part in parts for label in part]


def checked_goal(goal: Goal, own_examples: list[Any], other_examples: list[Any]) -> Goal:
    """Let a band's searches start, unless the two sets' labels can never be equal."""
    check_kinds(own_examples, other_examples)
    return goal


def search(
    goal: Goal,
    queries: Any,
    first_query: int | None,
    query_labels: Any,
    labels: Any,
    where: Any,
    among: Candidates,
) -> Any:
    """`first_query` numbers the queries, if they are rows of the candidates' own set."""
    count, size, workers = queries.shape[0], len(among.rows), among.call.workers
    own_offset = codes = None
    if first_query is not None and first_query in among.rows:
        own_offset = first_query - among.first
        if count == size:  # as one object, they take only one triangle
            queries = among.matrix
    if labels is not None and own_offset is None:
        both = query_labels, labels
        codes = read_labels(both, (count, size), False, workers, checks_kinds=False)
    elif own_offset is not None and (whole := read_labels(labels, (size, size), True, workers)):
        codes = whole._replace(of_queries=whole.of_queries[own_offset : own_offset + count])
    return goal.search(queries, own_offset, among, Filters(read_where(where, size), codes))


def merge(goal: Goal, *found: Any) -> Any:
    return goal.merge(*found)


def finish_nearest(found: Neighbors, candidate_count: int) -> Neighbors:
    distances, indices = found
    return distances, np.where(np.isnan(distances) | (indices == PADDING), candidate_count, indices)


def with_own_first(
    call: Arguments,
    found: Neighbors,
    queries: Any,
    first_query: int,
    candidate_count: int,
    pads_nan: bool,
) -> Neighbors:
    pairs = call.pairs(queries, queries)
    widened = allocate_neighbors(pairs, found[1].shape[1] + 1)
    widened[0][:, 1:], widened[1][:, 1:] = found
    put_own_first(pairs, widened, first_query, candidate_count, call.workers, pads_nan)
    return widened
