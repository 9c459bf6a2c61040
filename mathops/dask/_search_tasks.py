"""What the tasks of a search do."""

import dataclasses
from typing import Any, TypeAlias

import numpy as np

from mathops._distance.pairs import Pairs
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


@dataclasses.dataclass(frozen=True)
class Nearest:
    """A search for `k` neighbours. Until it is finished, an index beside a NaN means nothing."""

    k: int
    skips_own: bool

    def search(self, queries: Any, own_offset: int | None, among: Candidates) -> Neighbors:
        pairs = among.pairs_with(queries)
        k = min(self.k, max(pairs.count_b - (own_offset is not None), 0))
        distances, indices = found = allocate_neighbors(pairs, k)
        fill_nearest(pairs, found, own_offset, among.call.workers)
        indices += among.first
        return distances, indices

    def merge(self, *parts: Neighbors) -> Neighbors:
        """The parts come in the order of their indices, which a stable sort keeps among ties."""
        found, indices = (np.hstack(arrays) for arrays in zip(*parts, strict=True))
        order = np.argsort(found, axis=1, kind="stable")[:, : self.k]
        return np.take_along_axis(found, order, axis=1), np.take_along_axis(indices, order, axis=1)


@dataclasses.dataclass(frozen=True)
class Within:
    """A search within one radius, or within one for each query, as `read_radius` gives it."""

    radius: Any
    skips_own: bool

    def search(self, queries: Any, own_offset: int | None, among: Candidates) -> Any:
        pairs, call = among.pairs_with(queries), among.call
        return neighbor_graph(find_within(pairs, self.radius, own_offset, call.workers))

    def merge(self, *parts: Any) -> Any:
        import scipy.sparse

        return neighbor_graph(from_canonical(scipy.sparse.hstack(parts, format="csr")))


Goal: TypeAlias = Nearest | Within


def within_radii(no_pairs: Pairs, radii: Any, skips_own: bool) -> Within:
    return Within(read_radius(radii, no_pairs, len(radii)), skips_own)


def search(goal: Goal, queries: Any, first_query: int | None, among: Candidates) -> Any:
    """`first_query` numbers the queries, if they are rows of the candidates' own set."""
    if first_query is None or first_query not in among.rows:
        return goal.search(queries, None, among)
    if queries.shape == among.matrix.shape:  # as one object, they take only one triangle
        queries = among.matrix
    return goal.search(queries, first_query - among.first if goal.skips_own else None, among)


def merge(goal: Goal, *found: Any) -> Any:
    return goal.merge(*found)


def finish_nearest(found: Neighbors, candidate_count: int) -> Neighbors:
    distances, indices = found
    return distances, np.where(np.isnan(distances), candidate_count, indices)


def with_own_first(
    call: Arguments, found: Neighbors, queries: Any, first_query: int, candidate_count: int
) -> Neighbors:
    pairs = call.pairs(queries, queries)
    widened = allocate_neighbors(pairs, found[1].shape[1] + 1)
    widened[0][:, 1:], widened[1][:, 1:] = found
    put_own_first(pairs, widened, first_query, candidate_count, call.workers)
    return widened
