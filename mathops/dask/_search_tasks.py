"""What the tasks of a search do."""

import dataclasses
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mathops._distance.pairs import Pairs
from mathops._neighbors.missing import mark_missing
from mathops._neighbors.run import (
    find_nearest,
    find_nearest_across,
    find_within,
    neighbor_graph,
    read_radius,
    with_own_first,
)
from mathops._sparse_input.read import from_canonical

from ._candidates import Candidates
from ._distance_tasks import Arguments, stack_rows

Neighbors: TypeAlias = tuple[NDArray[Any], NDArray[np.intp]]


@dataclasses.dataclass(frozen=True)
class Nearest:
    """A search for `k` neighbours. Until it is finished, an index beside a NaN means nothing."""

    k: int
    skips_own: bool

    def search(self, queries: Any, own_offset: int | None, among: Candidates) -> Neighbors:
        pairs = among.pairs_with(queries)
        k = min(self.k, max(pairs.count_b - (own_offset is not None), 0))
        distances, indices = find_nearest(pairs, k, own_offset, among.call.workers, None)
        return distances, indices + among.first

    def search_both_ways(self, a: Candidates, b: Candidates) -> tuple[Neighbors, Neighbors]:
        split = len(a.rows)
        if not 0 < self.k <= min(split, len(b.rows)):
            return self.search(a.matrix, None, b), self.search(b.matrix, None, a)
        both = stack_rows(a.matrix, b.matrix)
        pairs = a.call.pairs(both, both)
        distances, indices = find_nearest_across(pairs, split, self.k, a.call.workers)
        of_a = distances[:split], indices[:split] + (b.first - split)
        return of_a, (distances[split:], indices[split:] + a.first)

    def merge(self, *parts: Neighbors) -> Neighbors:
        """The parts come in the order of their indices, which a stable sort keeps among ties."""
        found, indices = (np.hstack(arrays) for arrays in zip(*parts, strict=True))
        order = np.argsort(found, axis=1, kind="stable")[:, : self.k]
        return np.take_along_axis(found, order, axis=1), np.take_along_axis(indices, order, axis=1)

    def stack(self, *parts: Neighbors) -> Neighbors:
        distances, indices = map(np.concatenate, zip(*parts, strict=True))
        return distances, indices


@dataclasses.dataclass(frozen=True)
class Within:
    """A search within one radius, or within one for each query, as `read_radius` gives it."""

    radius: Any
    skips_own: bool

    def search(self, queries: Any, own_offset: int | None, among: Candidates) -> Any:
        pairs, call = among.pairs_with(queries), among.call
        return neighbor_graph(find_within(pairs, self.radius, own_offset, call.workers, None))

    def search_both_ways(self, a: Candidates, b: Candidates) -> tuple[Any, Any]:
        graph = self.search(a.matrix, None, b)
        return graph, graph.T.tocsr()

    def merge(self, *parts: Any) -> Any:
        import scipy.sparse

        return neighbor_graph(from_canonical(scipy.sparse.hstack(parts, format="csr")))

    def stack(self, *parts: Any) -> Any:
        return neighbor_graph(from_canonical(stack_rows(*parts)))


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


class Side(NamedTuple):
    """One of a tile's two bands of rows, and the share of it that falls to this tile."""

    band: range
    share: range


class Part(NamedTuple):
    """The neighbours of a band in another band or, with `is_share`, of a share in a whole block."""

    found: Any  # None for an empty share
    is_share: bool


def search_tile(
    goal: Goal, block_a: Candidates, a: Side, block_b: Candidates, b: Side
) -> tuple[Part, Part]:
    """Do one tile's part of a set's search of itself, for each of its two bands."""
    is_diagonal = a.band == b.band
    if block_a.is_indexed or block_b.is_indexed:
        first = _search_share(goal, block_a, a.share, block_b)
        return first, first if is_diagonal else _search_share(goal, block_b, b.share, block_a)
    band_a = Candidates(block_a.call, block_a.cut(a.band), a.band.start)
    if is_diagonal:
        part = Part(search(goal, band_a.matrix, band_a.first, band_a), is_share=False)
        return part, part
    band_b = Candidates(block_b.call, block_b.cut(b.band), b.band.start)
    of_a, of_b = goal.search_both_ways(band_a, band_b)
    return Part(of_a, is_share=False), Part(of_b, is_share=False)


def _search_share(goal: Goal, own: Candidates, share: range, among: Candidates) -> Part:
    return Part(search(goal, own.cut(share), share.start, among) if share else None, is_share=True)


def join_parts(goal: Goal, *parts: Part) -> Part:
    """Join what consecutive tiles found for one band in one block."""
    if len({part.is_share for part in parts}) > 1:  # shares and bands would leave pairs out
        raise RuntimeError(
            "a lost block was made again on a different kind of CPU, which searches it another "
            "way; compute the result again"
        )
    found = [part.found for part in parts if part.found is not None]
    join = goal.stack if parts[0].is_share else goal.merge
    return Part(join(*found) if found else None, parts[0].is_share)


def merge(goal: Goal, *found: Any) -> Any:
    return goal.merge(*found)


def finish_nearest(found: Neighbors, candidate_count: int) -> Neighbors:
    distances, indices = np.ascontiguousarray(found[0]), found[1].copy()  # a task changes no input
    mark_missing(distances, indices, candidate_count, 1)
    return distances, indices


def put_own_first(
    call: Arguments, found: Neighbors, queries: Any, first_query: int, candidate_count: int
) -> Neighbors:
    pairs = call.pairs(queries, queries)
    return with_own_first(pairs, *found, first_query, candidate_count, call.workers)
