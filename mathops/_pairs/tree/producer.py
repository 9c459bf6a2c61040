"""Decides whether a tree will beat the blocks, by walking a sample of the queries through it."""

import functools
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from mathops._base.sampling import spread_over
from mathops._base.threads import thread_count
from mathops._distance.cpu.scorer import Scorer
from mathops._distance.pairs import Pairs
from mathops._pairs.embedding import Embedding, embed
from mathops._pairs.ruler import Ruler
from mathops._pairs.scoring import make_scorer
from mathops._pairs.search import Search
from mathops._pairs.survey import lacks_structure

from .kd_tree import MOST_ROWS, Tree
from .tree_build import build_nanoseconds
from .tree_search import TreeSearch, scan_nanoseconds

Job = TypeVar("Job", bound=TreeSearch)
Arguments: TypeAlias = tuple[Tree, Ruler, Callable[[int], Scorer], int | None]  # of a TreeSearch
# For a trial, the second argument has the numbers that its queries have in the whole search.
JobMaker: TypeAlias = Callable[[Arguments, NDArray[np.intp] | None], Job]

# Nanoseconds, on the scale of a probe's. They were set on an x86 core with AVX-512 so that the
# choice changes where the tree and the blocks take equal time.
BLOCKS_PER_PAIR, BLOCKS_PER_BYTE = 0.2, 0.008
BLOCKS_PER_QUERY, BLOCKS_PER_NEIGHBOR = 300, 200
AMPLE_CANDIDATES = 256  # among fewer, such as a few centroids, those two shrink in proportion
POWER_SLOWDOWN = 4  # of the blocks, for a p other than 1, 2, 3 and infinity
BESIDE_WALK = 120  # for each query, which a probe does not count: its packet and its result
SETTING_UP = 400_000  # a tree and its probe, however small
UNPROBED_QUERY = 1000  # only decides how many threads a few queries get

# In more columns the other nominators take cheaper forms, so a pair's cost stops growing.
WIDEST_COSTED = 12
PROBED_QUERIES = 64  # enough for a choice that matters only where the costs differ severalfold
FEWEST_PROBED = 128  # for fewer queries, a probe would cost about what a wrong choice does
FEWEST_SORTED = 256  # fewer queries do not repay a tree of their own
# In more columns a tree seldom prunes, so one of a small share of the rows is tried first. If
# its walks cost no more than twice its blocks, it rules out some rows, and a larger will more.
WIDEST_UNTRIED = 8
TRIAL_SHARE, FEWEST_TRIAL_ROWS, TRIAL_ALLOWANCE = 16, 512, 2
GAMBLE_ODDS = 12  # with too few rows for that, a tree must cost this much less than the blocks
AMPLE_ODDS = 100  # and unless it costs this much less, a sample must show some structure
NEAR_SHARE = 0.4  # of the typical distance; boxes rule out little if near rows are farther


class Index(NamedTuple):
    """What depends on the candidates and the metric alone."""

    embedding: Embedding
    tree: Tree

    @property
    def nbytes(self) -> int:
        return self.tree.nbytes

    def arguments(self, search: Search) -> Arguments:
        scorer = functools.partial(make_scorer, search)
        return self.tree, self.embedding.ruler, scorer, search.own_offset


class Ready(NamedTuple, Generic[Job]):
    job: Job
    queries: Tree | NDArray[Any]
    threads: int


def get_ready(
    search: Search, make_job: JobMaker[Job], *, neighbors: int = 0, passes: int = 1
) -> Ready[Job] | None:
    """Prepare a search that walks the tree `passes` times, or return None if it would not pay."""
    pairs, workers = search.pairs, search.workers
    budget = (blocks_nanoseconds(pairs, neighbors) - BESIDE_WALK) / passes
    sorts_queries = pairs.a is not pairs.b and pairs.count_a >= FEWEST_SORTED
    if sorts_queries:
        budget -= build_nanoseconds(1, pairs.a.width) / passes
    if pairs.a.is_sparse or pairs.count_a > MOST_ROWS or budget <= 0:
        return None
    if index_key(pairs) in pairs.b.made:
        index = pairs.b.made[index_key(pairs)]
    else:
        building = SETTING_UP + build_nanoseconds(pairs.count_b, pairs.b.width)
        is_gamble = pairs.b.width > WIDEST_UNTRIED and not _has_trial(pairs)
        stake = building * (GAMBLE_ODDS if is_gamble else 2)  # it may yet prove useless
        at_most = pairs.count_a * budget * passes
        is_felt = is_gamble and building * AMPLE_ODDS > at_most
        if stake >= at_most or (is_felt and _is_hopeless(search)):
            return None
        index = _make_index(search, make_job)
    if index is None:
        return None

    job = make_job(index.arguments(search), None)
    queries = index.tree if pairs.a is pairs.b else index.embedding.place(pairs.a, workers)
    per_query: float | None = UNPROBED_QUERY
    if pairs.count_a >= FEWEST_PROBED or index_key(pairs) not in pairs.b.made:
        per_query = _probe(job, queries, budget, workers)
    if per_query is None:
        return None
    if sorts_queries:
        queries = index.embedding.sort(queries, workers)
    return Ready(job, queries, thread_count(workers, pairs.count_a * per_query))


def keep_index(search: Search, make_job: JobMaker[Any]) -> None:
    """Let the candidates remember their tree, or that they have none worth keeping."""

    def make() -> Index | None:
        index, budget = _make_index(search, make_job), blocks_nanoseconds(search.pairs)
        if index is None:
            return None
        job = make_job(index.arguments(search), None)
        return None if _probe(job, index.tree, budget, search.workers) is None else index

    search.pairs.b.cached(index_key(search.pairs), make)


def index_key(pairs: Pairs) -> tuple[Any, ...]:
    return "tree", pairs.arithmetic, pairs.result_type


def blocks_nanoseconds(pairs: Pairs, neighbors: int = 0) -> float:
    """Estimate what one query would cost without a tree."""
    row_bytes = min(pairs.b.width, WIDEST_COSTED) * pairs.arithmetic.itemsize
    per_pair = BLOCKS_PER_PAIR + BLOCKS_PER_BYTE * row_bytes
    if getattr(pairs.metric, "p", 1) not in (1, 2, 3, np.inf):
        per_pair *= POWER_SLOWDOWN
    selecting = BLOCKS_PER_QUERY + BLOCKS_PER_NEIGHBOR * neighbors
    return selecting * min(pairs.count_b / AMPLE_CANDIDATES, 1) + per_pair * pairs.count_b


def _has_trial(pairs: Pairs) -> bool:
    return pairs.b.width > WIDEST_UNTRIED and pairs.count_b >= TRIAL_SHARE * FEWEST_TRIAL_ROWS


def _is_hopeless(search: Search) -> bool:
    return embed(search.pairs) is None or lacks_structure(search, NEAR_SHARE)


def _make_index(search: Search, make_job: JobMaker[Any]) -> Index | None:
    pairs, workers = search.pairs, search.workers
    embedding = embed(pairs)
    if embedding is None:
        return None
    if _has_trial(pairs):
        numbers = spread_over(pairs.count_a, PROBED_QUERIES)
        candidates = spread_over(pairs.count_b, pairs.count_b // TRIAL_SHARE)
        trial = pairs.with_sides(pairs.a.take(numbers), pairs.b.take(candidates))
        index = Index(embedding, embedding.build(trial.b, workers))
        job = make_job(index.arguments(Search(trial, None, workers, None)), numbers)
        budget = TRIAL_ALLOWANCE * blocks_nanoseconds(trial) * pairs.b.width / WIDEST_UNTRIED
        budget = min(budget, scan_nanoseconds(trial.count_b, pairs.b.width))
        if _probe(job, embedding.place(trial.a, workers), budget, workers) is None:
            return None
    return Index(embedding, embedding.build(pairs.b, workers))


def _probe(
    job: TreeSearch, queries: Tree | NDArray[Any], budget: float, workers: int | None
) -> float | None:
    """Estimate the nanoseconds for each query, or return None if they are over the budget."""
    if isinstance(queries, Tree):
        positions = spread_over(queries.row_count, PROBED_QUERIES)
        numbers = queries.parts()[0][positions].astype(np.intp)
        coordinates = queries.points[:, positions].T
    else:
        numbers = spread_over(len(queries), PROBED_QUERIES)
        coordinates = queries[numbers]
    total = budget * len(numbers)
    cost = job.probe(coordinates, numbers, total, thread_count(workers, total))
    return None if cost is None else cost / len(numbers)
