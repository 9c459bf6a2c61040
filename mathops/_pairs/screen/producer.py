"""Decides whether to screen, and runs a search that way."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mathops._base.sampling import spread_over
from mathops._base.threads import thread_count
from mathops._distance.pairs import Pairs
from mathops._distance.parameters import BoundMetric
from mathops._neighbors.cpu.nearest_consumer import NearestSelector, bytes_per_query
from mathops._neighbors.cpu.within_consumer import WithinSelector
from mathops._pairs.brute.producer import sections
from mathops._pairs.consumer import Selector
from mathops._pairs.scoring import make_scorer
from mathops._pairs.search import Search
from mathops._pairs.survey import lacks_structure
from mathops._sparse_input.types import Compressed

from .cells import make_cells, order_by_home
from .points import Embedding, choose_embedding, is_euclidean
from .screen_cells import Cells, lanes_and_products
from .screen_scan import Effort, scan_cells

FEWEST_COLUMNS = 8  # in fewer, a code is no shorter than the facts beside it
MOST_COLUMNS = 2**14  # a sum of this many products of bytes still fits 32 bits
FEWEST_CANDIDATES = 4096  # the blocks are done with fewer before a query has its limit
CELLS_IN_QUERIES = 500  # making the cells costs what so many take in the blocks
# The first many queries repay that if the screen is likely to help, and the second would hardly
# miss it.
FEWEST_QUERIES, AMPLE_QUERIES = 4000, 16_000
NEAR_SHARE = 0.5  # of the typical distance; bisectors rule out little if near rows are farther
ROWS_PER_CELL = 384  # smaller cells skip more, but a query is encoded anew for each
QUERIES_PER_CELL = 100  # each cell costs three queries' time in the blocks
MOST_CELLS = 1024  # their two tables then take 8 MB
CANDIDATES_PER_NEIGHBOR = 50  # with fewer, the blocks' pairs cost less than their selection
SPARE_PER_NEIGHBOR = 1  # room for nominees whose bounds overlap
SAMPLE_QUERIES = 48  # their mean effort is within about a fifth of that of all
FIRST_QUERIES = 4  # of those; where the bounds are useless, these already exhaust the budget
TYPICAL_K = 10  # for an index, which does not know what it will be asked

# Costs in vector instructions, of which a core runs about five in a nanosecond.
INSTRUCTION_NANOSECONDS = 0.2
SCREEN_FINISH, BLOCK_FINISH = 8, 5  # for a vector of pairs, besides the products
PER_VISIT = 400  # to encode a query, besides one for each column
PER_HIT = 300  # to select it, besides reading its row to score it
NEAR_READ, FAR_READ = 4, 12  # a vector of that row, if a query's few cells keep it in cache or not
TRIANGLE_SHARE = 0.6  # of the time of the whole square
LAG, LAGGING_NEIGHBORS = 1.6, 5  # a limit is lowered only when a query's list is full
SURE_SHARE = 0.9  # of the blocks' cost; a screen this cheap, with its cells, need not skip any


class Screen(NamedTuple):
    embedding: Embedding
    cells: Cells

    @property
    def nbytes(self) -> int:
        return self.cells.nbytes


def prepare(search: Search) -> None:
    pairs = search.pairs
    if _applies(pairs) and (screen := _build(search, MOST_CELLS)) is not None:
        is_small = screen.nbytes < pairs.b.nbytes * 1.25  # an index may keep a prepared copy too
        if is_small and _repays(screen, search._replace(own_offset=None), TYPICAL_K, None):
            pairs.b.cached("screen", lambda: screen)


def nearest(search: Search, distances: NDArray[Any], indices: NDArray[np.intp]) -> bool:
    k = indices.shape[1]
    if k * CANDIDATES_PER_NEIGHBOR > search.pairs.count_b:
        return False
    if (screen := _screen_for(search, k, None)) is None:
        return False
    sorted_point_bytes = 4 * search.pairs.a.width + 48
    query_bytes = bytes_per_query(k, spare=SPARE_PER_NEIGHBOR * k) + sorted_point_bytes
    for start, section in sections(search, query_bytes, indices.nbytes - screen.nbytes):
        rows = slice(start, start + section.pairs.count_a)
        selector = _nearest_selector(screen, section, k)
        _scan(screen, section, selector)
        selector.fill(distances[rows], indices[rows])
        del selector
    return True


def within(search: Search, radii: NDArray[Any]) -> Compressed | None:
    if (screen := _screen_for(search, 0, radii)) is None:
        return None
    selector = _within_selector(screen, search, radii)
    _scan(screen, search, selector)
    return selector.graph()


def _applies(pairs: Pairs) -> bool:
    return (
        pairs.count_b >= FEWEST_CANDIDATES
        and FEWEST_COLUMNS <= pairs.b.width <= MOST_COLUMNS
        and not (pairs.a.is_sparse or pairs.b.is_sparse)
        and pairs.arithmetic.itemsize <= 8
        and isinstance(pairs.metric, BoundMetric)
        and is_euclidean(pairs)
    )


def _screen_for(search: Search, k: int, radii: NDArray[Any] | None) -> Screen | None:
    pairs = search.pairs
    screen = None if pairs.a.is_sparse else pairs.b.made.get("screen")
    if screen is None and _applies(pairs) and _is_worth_trying(search, k):
        screen = _build(search, pairs.count_a // QUERIES_PER_CELL)
    if screen is not None and pairs.count_a > 10 * SAMPLE_QUERIES:
        return screen if _repays(screen, search, k, radii) else None
    return screen


def _is_worth_trying(search: Search, k: int) -> bool:
    queries = search.pairs.count_a * (0.5 if search.is_symmetric else 1)
    if not FEWEST_QUERIES <= queries < AMPLE_QUERIES:
        return queries >= FEWEST_QUERIES
    count = search.pairs.count_b
    effort = Effort(visits=count // ROWS_PER_CELL, pairs=count, hits=_usual_hits(count, k))
    unskipped = _cost(search.section(0, 1), effort)
    is_sure = unskipped < (SURE_SHARE - CELLS_IN_QUERIES / queries) * _blocks_per_query(search, k)
    return is_sure or not lacks_structure(search, NEAR_SHARE)


def _build(search: Search, most_cells: int) -> Screen | None:
    pairs, workers = search.pairs, search.workers
    if (embedding := choose_embedding(pairs, workers)) is None:
        return None
    count = max(min(pairs.count_b // ROWS_PER_CELL, most_cells, MOST_CELLS), 1)
    return Screen(embedding, make_cells(embedding.points(pairs, pairs.b, workers), count, workers))


def _repays(screen: Screen, search: Search, k: int, radii: NDArray[Any] | None) -> bool:
    """Search for a few of the queries, and compare the work with that of the blocks."""
    pairs = search.pairs
    queries = spread_over(pairs.count_a, SAMPLE_QUERIES)
    budget = len(queries) * _blocks_per_query(search, k)
    for part in filter(len, np.split(queries, [FIRST_QUERIES])):
        sample = Search(pairs.with_sides(pairs.a.take(part), pairs.b), None, search.workers, None)
        if radii is None:
            effort = _scan(screen, sample, _nearest_selector(screen, sample, k + 1))
        else:
            effort = _scan(screen, sample, _within_selector(screen, sample, radii[part]))
        budget -= _cost(sample, effort)
        if budget <= 0:
            return False
    return True


def _cost(search: Search, effort: Effort) -> float:
    depth = search.pairs.b.width
    lanes, products = lanes_and_products(depth)
    read = FAR_READ if 2 * effort.pairs > search.pair_count else NEAR_READ
    return (
        effort.pairs * (products + SCREEN_FINISH) / lanes
        + effort.visits * (PER_VISIT + depth)
        + effort.hits * (PER_HIT + read * _row_words(search.pairs) / lanes)
    )


def _blocks_per_query(search: Search, k: int) -> float:
    lanes, _ = lanes_and_products(search.pairs.b.width)
    cost = search.pairs.count_b * (_row_words(search.pairs) + BLOCK_FINISH) / lanes
    selection = _usual_hits(search.pairs.count_b, k) * PER_HIT
    return cost * (TRIANGLE_SHARE if search.is_symmetric else 1) + selection


def _usual_hits(count: int, k: int) -> int:
    """Of `count` candidates in random order, k ln(count / k) are among the k nearest so far."""
    k += LAGGING_NEIGHBORS
    return round(LAG * k * math.log(count / k))


def _row_words(pairs: Pairs) -> int:
    return pairs.b.width * pairs.arithmetic.itemsize // 4


def _threads(screen: Screen, search: Search) -> int:
    lanes, products = lanes_and_products(screen.cells.depth)
    work = search.pair_count * (products + SCREEN_FINISH) / lanes * INSTRUCTION_NANOSECONDS
    return thread_count(search.workers, work)


def _nearest_selector(screen: Screen, search: Search, k: int) -> NearestSelector:
    threads = _threads(screen, search)
    spare = SPARE_PER_NEIGHBOR * k
    return NearestSelector(make_scorer(search, threads), k, search.own_offset, threads, spare)


def _within_selector(screen: Screen, search: Search, radii: NDArray[Any]) -> WithinSelector:
    threads = _threads(screen, search)
    return WithinSelector(make_scorer(search, threads), radii, search.own_offset, threads)


def _scan(screen: Screen, search: Search, selector: Selector) -> Effort:
    pairs, workers = search.pairs, search.workers
    points = screen.embedding.points(pairs, pairs.a, workers)
    order = np.arange(pairs.count_a)
    if pairs.count_a > SAMPLE_QUERIES:  # queries with one home mostly need the same cells
        order, _ = order_by_home(points, screen.cells.centres, workers)
    return scan_cells(screen.cells, screen.embedding, points, order, selector, search.report)
