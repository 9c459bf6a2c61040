"""Farthest-point sampling. Every algorithm here gives the picks of the plain loop.

They all compare the scorer's distances, so no bit depends on the algorithm or on the threads.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mathops._base.progress import Report
from mathops._base.sampling import spread_over
from mathops._base.threads import check_workers, thread_count
from mathops._cluster.faults import skips_missing_values
from mathops._cluster.types import NotFinite
from mathops._distance.cpu import dense_rows
from mathops._distance.cpu.scorer import Scorer
from mathops._distance.cpu.store import make_source, threads_for
from mathops._distance.pairs import Pairs
from mathops._distance.parameters import BoundMetric
from mathops._distance.run import complete
from mathops._pairs import costs
from mathops._pairs.consumer import Consumer
from mathops._pairs.embedding import is_embeddable
from mathops._pairs.search import Need, Search
from mathops._pairs.set_aside import LENGTH_ERROR
from mathops._pairs.survey import Survey, as_lengths, distances_of, own_distances
from mathops._pairs.tree.producer import WIDEST_UNSURVEYED, KdTree

from .cpu.picking import LazyPicker
from .cpu.tree_picking import LEAF_SIZE, TreePicker

FEWEST_LAZY_PICKS = 8  # fewer do not repay the look at each row's distance from itself
MOST_SUSPECTS = 1 / 4  # for each pick; each costs as much as a pick of the plain loop
LAZY_PAIR = 2.5  # nanoseconds for each row and pick, as the lazy way scores about one pair in four
LAZY_ROW = 60  # for its calls
EARLY_PICKS = 2  # in a tree, the mean pick scans this many times as many rows as the last
SAMPLED_ROWS = 4096  # among whose distances a round's floor is chosen
MOST_WOKEN = 1 / 4  # of the rows in one round, or its floor could land far too low
FEWEST_CONTENDERS = 64  # that repay a round
FEWEST_PIVOT_PICKS = 128  # that repay a pass over the rows
LEAST_RULED_OUT = 1 / 3  # of the pairs, to repay the pivot's test of all


class Picking(NamedTuple):
    """The state of a call after its first pick.

    A `Way` adds picks in place and returns their total. It may stop once all other rows are at
    distance 0 from the picks.
    """

    pairs: Pairs  # in the paired layout
    starts: NDArray[np.intp]
    picks: NDArray[np.int64]  # the starts are in place
    distances: NDArray[Any]
    least: NDArray[Any]  # each row's distance from the first pick
    workers: int | None
    report: Report


Way: TypeAlias = Callable[[Picking], int]


def pick_farthest(
    pairs: Pairs,
    count: int,
    starts: NDArray[np.intp],
    workers: int | None,
    report: Report,
    way: Way | None = None,
) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """Return the distances and the picks. Only tests give a `way`."""
    check_workers(workers)
    dtype = np.promote_types(pairs.result_type, np.float64)
    distances, picks = np.zeros(count, dtype), np.empty(count, np.int64)
    if count:
        pairs = complete(pairs, workers)._replace(layout="paired")
        distances[0], picks[: len(starts)] = np.inf, starts
        least = _distances_to(pairs, starts[0], workers).astype(dtype, copy=False)
        job = Picking(pairs, starts, picks, distances, least, workers, report)
        picked = (way or _choose(job))(job)
        if picked < count:
            is_left = np.ones(pairs.count_a, bool)
            is_left[picks[:picked]] = False
            picks[picked:] = np.flatnonzero(is_left)[: count - picked]
    return distances.astype(pairs.result_type, copy=False), picks.astype(np.intp, copy=False)


def _distances_to(pairs: Pairs, pick: int, workers: int | None) -> NDArray[Any]:
    distances = distances_of(pairs, pairs.a, pairs.a.slice(pick, 1), workers)
    distances[pick] = 0
    if np.isnan(distances.max()):
        raise NotFinite(pick, int(np.isnan(distances).argmax()), np.nan)
    return distances


def _choose(job: Picking) -> Way:
    pairs, count = job.pairs, len(job.picks)
    if count < FEWEST_LAZY_PICKS or pairs.arithmetic.itemsize > 8 or _may_hide_nan(job):
        return pick_plainly
    tree = _tree_of(job)
    if not tree.applies():
        return pick_lazily
    rows, width = pairs.count_a, pairs.a.width
    lazy_cost = rows * (LAZY_ROW + count * LAZY_PAIR)
    saved = (lazy_cost - tree.build_cost()) / thread_count(job.workers, lazy_cost)
    if saved > 0 and width > WIDEST_UNSURVEYED:  # at worst, the picks walk on one thread
        scanned = tree.survey.rows_within(costs.TREE_REACH) * (1 + width / costs.TREE_COLUMNS)
        saved -= count * min(EARLY_PICKS * scanned, rows) * costs.tree_steps(width, True)[1]
    return pick_by_tree if saved > 0 else pick_lazily


def _tree_of(job: Picking) -> KdTree:
    """Plan a search of the size of a late pick's, which is nearest to about rows / picks rows."""
    search = Search(job.pairs._replace(layout="matrix"), 0, job.workers)
    return KdTree(search, Need(Consumer), Survey(search, len(job.least) // len(job.picks)))


def _may_hide_nan(job: Picking) -> bool:
    """Tell whether some distance may be NaN, although none from the first pick is.

    One row of such a pair would be a *suspect*. If those are few, all their distances are checked.
    """
    pairs, metric = job.pairs, job.pairs.metric
    if not isinstance(metric, BoundMetric):
        return True
    if metric.matrix is not None and not np.linalg.eigvalsh(metric.matrix.astype(float))[0] >= 0:
        return True
    if is_embeddable(metric, pairs.arithmetic.itemsize) and job.least.max() < np.inf:
        return False
    is_suspect = np.isnan(own_distances(pairs, pairs.a, job.workers))
    if skips_missing_values(metric):
        # A correlation needs both rows to vary on their common columns, and the others only one.
        harmless = 0 if metric.definition.error == "angle" else (pairs.a.width - 1) // 2
        is_suspect |= _missing_by_row(pairs) > harmless
    if is_suspect.sum() > MOST_SUSPECTS * len(job.picks):
        return True
    for row in np.flatnonzero(is_suspect).tolist():
        is_nan = np.isnan(distances_of(pairs, pairs.a, pairs.a.slice(row, 1), job.workers))
        if is_nan.sum() > is_nan[row]:
            return True
    return False


def _missing_by_row(pairs: Pairs) -> NDArray[np.intp]:
    rows = pairs.a.data
    if not pairs.a.is_sparse:
        return np.isnan(rows).sum(axis=1)
    return np.diff(np.flatnonzero(np.isnan(rows.data)).searchsorted(rows.indptr))


def pick_plainly(job: Picking) -> int:
    """Measure every row against each pick."""
    least, picks = job.least, job.picks
    for at in range(1, len(picks)):
        if at > 1:
            np.minimum(least, _distances_to(job.pairs, picks[at - 1], job.workers), out=least)
        least[picks[at - 1]] = -np.inf
        if at >= len(job.starts):
            picks[at] = least.argmax()
        job.distances[at] = least[picks[at]]
        if job.report is not None:
            job.report(len(least))
    return len(picks)


def pick_lazily(job: Picking) -> int:
    """In each round, bring up to date the rows that are not yet below a *floor*, on all threads.

    Those that stay above it are the *contenders*, and one thread then picks among them. The floor
    falls by steps that keep them few.
    """
    picker, least = LazyPicker(*_picker_arguments(job)), job.least
    lengths = _pivot_lengths(job)
    picker.take_given(job.starts)
    sampled, rank = spread_over(len(least), SAMPLED_ROWS), 1
    while picker.picked < len(job.picks):
        sample = least[sampled]
        sample = sample[sample > 0]
        rank = min(rank, int(MOST_WOKEN * len(sample)) + 1)
        floor = np.partition(sample, -rank)[-rank] if len(sample) else math.ulp(0)
        rows = np.flatnonzero(least >= floor)
        if not len(rows):
            break
        if lengths is not None and not picker.has_pivot:
            _use_pivot_if_it_pays(picker, job.pairs, lengths, lengths[sampled], floor)
        contenders = picker.pick_down_to(floor, rows)
        left = len(job.picks) - picker.picked  # a floor below the last pick's would waste pairs
        is_few = contenders < min(FEWEST_CONTENDERS + picker.picked // 8, left)
        rank = 2 * rank if is_few else (rank + 1) // 2
    return picker.picked


def _pivot_lengths(job: Picking) -> NDArray[np.float64] | None:
    """Measure the rows from one at the edge of the data, from which they spread the most."""
    pairs = job.pairs
    is_norm = pairs.metric.definition.is_p_norm and pairs.metric.p >= 1
    if not is_norm or pairs.result_type.itemsize < 4 or len(job.picks) < FEWEST_PIVOT_PICKS:
        return None
    sampled = spread_over(len(job.least), SAMPLED_ROWS)
    pivot = sampled[np.argsort(job.least[sampled])[len(sampled) * 99 // 100]]  # not an outlier
    lengths = as_lengths(pairs, _distances_to(pairs, pivot, job.workers))
    return lengths if lengths.max() < np.inf else None


def _use_pivot_if_it_pays(
    picker: LazyPicker,
    pairs: Pairs,
    lengths: NDArray[np.float64],
    sample: NDArray[np.float64],
    floor: float,
) -> None:
    """It rules out more pairs as the floor falls."""
    underflow, reach = as_lengths(pairs, np.array([np.finfo(pairs.result_type).tiny, floor]))
    if np.mean(abs(sample - np.roll(sample, len(sample) // 2)) > reach) >= LEAST_RULED_OUT:
        picker.use_pivot(lengths, pairs.metric.definition.is_squared, LENGTH_ERROR, underflow)


def pick_by_tree(job: Picking) -> int:
    """Leave rows that have no tree, or that it would not hold, to `pick_lazily`."""
    producer = _tree_of(job)
    tree = producer.build(LEAF_SIZE) if producer.applies() else None
    if tree is None or tree.regular_count < len(job.least):
        return pick_lazily(job)
    positions = np.empty(len(job.least), np.intp)
    if len(job.starts) > 1:
        positions[tree.parts()[0]] = np.arange(len(positions))
    picker = TreePicker(*_picker_arguments(job), tree, producer.embedding.ruler)
    picker.pick_all(positions[job.starts[1:]])
    return picker.picked


def _picker_arguments(
    job: Picking,
) -> tuple[Scorer, NDArray[np.int64], NDArray[Any], NDArray[Any], int, Report]:
    pairs = job.pairs
    if pairs.metric.definition.is_p_norm and not pairs.a.is_sparse:  # or each use would convert
        rows = dense_rows.converted(pairs.a, pairs.arithmetic, job.workers)
        pairs = pairs.with_sides(rows, rows)
    source = make_source(pairs, job.workers)
    threads = threads_for(source, len(job.least) * len(job.picks) / 4, job.workers)
    scorer = Scorer(source, job.pairs.result_type, threads)
    return scorer, job.picks, job.distances, job.least, threads, job.report
