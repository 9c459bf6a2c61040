"""Single linkage, whose merges are the edges of a minimum spanning tree."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._base.progress import Report
from mathops._base.threads import thread_count
from mathops._base.validation import FLOAT64
from mathops._distance.cpu.scorer import Scorer
from mathops._distance.cpu.store import make_source, threads_for
from mathops._distance.pairs import Pairs

from .cpu.feed import Feed, feed_stored
from .cpu.forest import Forest
from .cpu.prim import grow_from_one_row
from .cpu.spanning import ComponentEdges, RowEdges
from .cpu.tally import Tally
from .single_by_tree import span_by_tree
from .types import Merges, pair_count, share_of

STORED_NANOSECONDS = 1  # to read a distance
# Filling this many cells of the components' table, for each row, costs about as much as keeping
# each row's shortest edges.
CELLS_PER_ROW = 32


def span_rows(pairs: Pairs, workers: int | None, report: Report) -> Merges:
    merges = span_by_tree(pairs, workers, report)
    if merges is not None:
        return merges
    source = make_source(pairs, workers)
    if source.holds_gil:  # a Python function is too slow to call twice for a pair
        paired = pairs._replace(layout="paired", arithmetic=FLOAT64)
        forest = Forest(pairs.count_a)
        grow_from_one_row(forest, Scorer(make_source(paired, 1), pairs.result_type, 1), report)
        return Merges(*forest.edges())
    threads = threads_for(source, pair_count(pairs.count_a), workers)
    return _span(
        pairs.count_a,
        lambda tally, part: Feed(source, tally, threads, part).run_pairs(True),
        report,
    )


def span_condensed(
    vector: NDArray[Any], count: int, dtype: np.dtype[Any], workers: int | None, report: Report
) -> Merges:
    with np.errstate(over="ignore", under="ignore"):
        vector = np.require(vector, dtype, ["C", "A"])
    threads = thread_count(workers, len(vector) * STORED_NANOSECONDS)
    return _span(
        count, lambda tally, part: feed_stored(vector, count, tally, threads, part), report
    )


def _span(count: int, run_pass: Callable[[Tally, Report], None], report: Report) -> Merges:
    forest, share = Forest(count), 1.0
    while (left := forest.component_count) > 1:
        is_last = left < count and left * left <= CELLS_PER_ROW * count
        edges = ComponentEdges(forest) if is_last else RowEdges(forest)
        share /= 1 if is_last else 2
        run_pass(edges, share_of(report, share))
        edges.grow_forest()
    return Merges(*forest.edges())
