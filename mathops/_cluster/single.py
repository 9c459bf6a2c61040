"""Single linkage, whose merges are the edges of a minimum spanning tree.

Boruvka's rule grows it: the shortest edge out of each component belongs to the tree. The engine's
chooser decides where those edges come from: passes over all pairs, searches by any producer, or a
loop that is fused with the k-d tree. HDBSCAN's tree grows in the same ways, with core distances.
"""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from mathops._base.progress import Report, share_of
from mathops._base.threads import thread_count
from mathops._base.validation import FLOAT64
from mathops._distance.cpu.scorer import Scorer
from mathops._distance.cpu.sparse_plan import to_dense
from mathops._distance.cpu.store import make_source, threads_for
from mathops._distance.pairs import Pairs
from mathops._distance.parameters import BoundMetric
from mathops._neighbors.cpu.nearest import need_of
from mathops._pairs import costs
from mathops._pairs.brute.producer import BruteForce
from mathops._pairs.choose import PRODUCERS, Producers
from mathops._pairs.copies import find_copies
from mathops._pairs.plan import plan_pairs
from mathops._pairs.producer import Kind
from mathops._pairs.search import Search
from mathops._pairs.survey import own_distances
from mathops._pairs.tree.producer import KdTree

from .core_distances import CoreDistances
from .cpu.feed import Feed, Tally, feed_stored
from .cpu.forest import Forest
from .cpu.spanning import ComponentEdges, RowEdges, grow_from_one_row, join_listed
from .cpu.triangle import entries_at_rank
from .distances import distances_between
from .single_by_searches import pass_cost, span_by_searches
from .single_by_tree import span_by_tree
from .types import Merges, NotFinite, pair_count, with_copies

STORED_NANOSECONDS = 1  # to read a distance
# Filling this many entries of the components' table, for each row, costs about as much as keeping
# each row's shortest edges.
ENTRIES_PER_ROW = 32
FEW_COLUMNS = 12  # such rows are made dense and float64, so that the tree can rank their pairs


class AllPairs(BruteForce):
    """Brute force, which usually needs just two passes over all pairs for the whole tree."""

    is_fused = True

    def slowed_by(self) -> set[Kind]:
        return {Kind.COPIED}

    def run_cost(self) -> float:
        return 2 * pass_cost(self) / self.need.rounds


FUSED: Producers = [AllPairs if kind is BruteForce else kind for kind in PRODUCERS]


def span_rows(
    pairs: Pairs,
    cores: CoreDistances,
    workers: int | None,
    report: Report,
    producers: Producers = FUSED,
) -> Merges:
    count, forest = pairs.count_a, None
    if isinstance(pairs.metric, BoundMetric) and pairs.arithmetic.itemsize <= 8:
        found = _span_by_near_pairs(pairs, cores, workers, report, producers)
        if isinstance(found, Merges):
            return found
        cores, forest = found

    forest = forest or Forest(count)
    source = make_source(pairs, workers)
    if source.holds_gil or cores.rank > cores.list_width(count):
        ranked = pairs._replace(layout="matrix", result_type=pairs.arithmetic)
        cores = cores.searched(Search(ranked, 0, workers), report)
    if source.holds_gil:  # a Python function is too slow to call twice for a pair
        paired = make_source(pairs._replace(layout="paired", arithmetic=FLOAT64), 1)
        grow_from_one_row(
            forest, cores.of_rows(count), Scorer(paired, pairs.result_type, 1), report
        )
        return Merges(*forest.edges())
    threads = threads_for(source, pair_count(count), workers)
    return _span_by_passes(
        forest, cores, lambda tally, part: Feed(source, tally, threads, part).run_triangle(), report
    )


def span_stored(
    matrix: NDArray[Any], count: int, cores: CoreDistances, workers: int | None, report: Report
) -> Merges:
    def run_pass(tally: Tally, part: Report) -> None:
        feed_stored(matrix, count, tally, threads, part)

    threads = thread_count(workers, pair_count(count) * STORED_NANOSECONDS)
    if cores.rank > cores.list_width(count):
        cores = cores._replace(lengths=entries_at_rank(matrix, count, cores.rank, threads))
    return _span_by_passes(Forest(count), cores, run_pass, report)


def _span_by_near_pairs(
    pairs: Pairs,
    cores: CoreDistances,
    workers: int | None,
    report: Report,
    producers: Producers,
) -> Merges | tuple[CoreDistances, Forest | None]:
    """Return the merges, or what is known so far if passes over all pairs must finish the job."""
    search = Search(_as_ranked(pairs), 0, workers)
    need = need_of(cores.list_width(pairs.count_a, 2 * pairs.a.nbytes))
    plan = plan_pairs(search, need._replace(rounds=costs.SPANNING_ROUNDS), producers)
    tree = plan.producer if isinstance(plan.producer, KdTree) and cores.lengths is None else None
    if tree and (merges := span_by_tree(tree, pairs, cores.rank, report)):
        return merges
    has_copies = plan.groups and Kind.COPIED in plan.groups[1]
    takes_passes = isinstance(plan.producer, AllPairs) and not has_copies
    # A row whose distance from itself is not 0 may have NaN distances, which a search would skip.
    if takes_passes or own_distances(pairs, pairs.a, workers).any():
        return cores, None
    if has_copies or cores.rank > need.neighbors:
        cores = cores.searched(search, report)
    if has_copies:
        copies = find_copies(plan.producer.pairs.a, workers)._replace(values=None)
        rows, lengths = pairs.a.take(copies.first, workers), cores.lengths
        distinct = cores if lengths is None else cores._replace(lengths=lengths[copies.first])
        try:
            merges = span_rows(pairs.with_sides(rows, rows), distinct, workers, report, producers)
        except NotFinite as error:
            raise NotFinite(*copies.first[list(error.args[:2])].tolist(), error.args[2]) from None
        return cores.raise_merges(with_copies(merges, copies), workers)
    forest = Forest(pairs.count_a)
    cores = span_by_searches(plan, forest, cores, report)
    if forest.component_count > 1:
        return cores, forest
    first, second, _ = forest.edges()
    heights = distances_between(pairs, first, second, workers)
    return cores.raise_merges(Merges(first, second, heights), workers)


def _as_ranked(pairs: Pairs) -> Pairs:
    """Return the pairs by whose distances the edges are chosen. Their heights are found again."""
    pairs = pairs._replace(layout="matrix", result_type=pairs.arithmetic)
    if pairs.a.width > FEW_COLUMNS:
        return pairs
    if pairs.a.is_sparse:
        pairs = pairs.map_rows(to_dense, "dense")
    if pairs.metric.definition.is_p_norm or pairs.arithmetic == FLOAT64:
        return pairs
    # New rows, as those of float32 keep what is prepared from them in that type.
    return pairs.map_rows(lambda rows: rows)._replace(arithmetic=FLOAT64, result_type=FLOAT64)


def _span_by_passes(
    forest: Forest, cores: CoreDistances, run_pass: Callable[[Tally, Report], None], report: Report
) -> Merges:
    count, share = forest.count, 1.0
    if cores.is_pending:
        nearest, share = RowEdges(forest, cores.of_rows(count), cores.list_width(count)), 0.5
        run_pass(nearest, share_of(report, share))
        lengths, targets = nearest.lists()
        cores = cores.listed(lengths)
        join_listed(forest, *cores.raise_lists(lengths, targets))
    while (left := forest.component_count) > 1:
        is_last = left < count and left * left <= ENTRIES_PER_ROW * count
        edges = (ComponentEdges if is_last else RowEdges)(forest, cores.of_rows(count))
        share /= 1 if is_last else 2
        run_pass(edges, share_of(report, share))
        edges.grow_forest()
    return Merges(*forest.edges())
