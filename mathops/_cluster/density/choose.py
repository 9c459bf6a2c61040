"""DBSCAN: chooses where its pairs come from."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mathops._base.progress import Report, share_of
from mathops._base.threads import thread_count
from mathops._cluster.cpu.feed import feed_stored
from mathops._cluster.precomputed import Precomputed
from mathops._cluster.results import DBSCANResult
from mathops._cluster.single import STORED_NANOSECONDS
from mathops._cluster.types import pair_count
from mathops._distance.pairs import Pairs
from mathops._neighbors.cpu import sorting
from mathops._pairs import costs
from mathops._pairs.choose import PRODUCERS, Producers
from mathops._pairs.copies import find_copies
from mathops._pairs.plan import Plan, plan_pairs
from mathops._pairs.producer import Kind, Producer
from mathops._pairs.scoring import make_scorer
from mathops._pairs.search import Need, Search
from mathops._pairs.survey import own_distances
from mathops._pairs.tree.producer import WIDEST_UNSURVEYED, KdTree

from .pair_links import LinkConsumer, Links, LinkTally
from .tree_links import TreeLinks

WEIGHT_BITS = 62  # so that the sum of two weights fits int64
DEFERRED_PER_ROW, FEWEST_DEFERRED = 16, 2**22  # pairs, of 8 bytes, that there is always room for
# With so many neighbours a row, most of what a walk could reach is likely to be joined already.
CROWDED = 256
FEWEST_BUILDS = 4  # of a tree, that a search must cost for one to be tried
NEED = Need(LinkConsumer, may_mirror=True, pair_cost=costs.BINNED_PAIR)


class Threshold(NamedTuple):
    """A row is core if the weights within reach add up to `least`. None stands for ones.

    The weights are integers, so they can be added in any order. Each is at most `least`.
    """

    weights: NDArray[np.int64] | None
    least: int

    def of_rows(self, count: int) -> NDArray[np.int64]:
        return np.broadcast_to(np.int64(1), count) if self.weights is None else self.weights

    def merged(self, inverse: NDArray[np.intp], count: int) -> "Threshold":
        """Add up the weights of each of `count` groups, in halves that cannot overflow."""
        weights, (high, low) = self.of_rows(len(inverse)), np.zeros((2, count), np.int64)
        np.add.at(high, inverse, weights >> 31)
        np.add.at(low, inverse, weights & (2**31 - 1))
        sums = (np.minimum(high, (self.least >> 31) + 1) << 31) + np.minimum(low, self.least)
        return Threshold(np.minimum(sums, self.least), self.least)


def make_threshold(weights: NDArray[np.float64] | None, min_samples: int) -> Threshold:
    """Round weights up to fixed point. A sum that rounds to `min_samples` in float64 reaches it."""
    if weights is None:
        return Threshold(None, min(min_samples, 2**31))
    shift = WEIGHT_BITS - min_samples.bit_length()
    goal = math.ldexp(min_samples, shift)
    least = (int(goal) + int(math.nextafter(goal, 0))) // 2
    scaled = np.ceil(np.ldexp(np.minimum(weights, float(min_samples)), shift))
    return Threshold(np.minimum(scaled.astype(np.int64), least), least)


class LinksByTree(KdTree):
    """The tree fused with DBSCAN. A probe would count the pairs that it passes over."""

    is_fused = True

    @property
    def is_probed(self) -> bool:  # type: ignore[override]
        return self.pairs.b.width > WIDEST_UNSURVEYED

    def cluster(self, threshold: Threshold, nanoseconds: float = math.inf) -> DBSCANResult | None:
        """Return None if infinite rows may matter, or as soon as it is likely to take longer."""
        tree, search = self.index, self.search
        assert search.radii is not None
        scorer = functools.cache(functools.partial(make_scorer, search))
        job = TreeLinks(tree, self.embedding.ruler, scorer, search.radii[0], *threshold)
        non_finite = tree.points[:, tree.regular_count : tree.row_count]
        if job.reaches_infinity and not np.isnan(non_finite).any(axis=0).all():
            return None
        budget = nanoseconds / self.step_costs()[1] / 2  # for counting, and as much for joining
        return job.cluster(budget, self.threads(), share_of(search.report, 1 / 3))


FUSED: Producers = [LinksByTree if kind is KdTree else kind for kind in PRODUCERS]


def cluster_rows(
    pairs: Pairs,
    eps: Any,
    threshold: Threshold,
    workers: int | None,
    report: Report,
    producers: Producers = FUSED,
) -> DBSCANResult:
    """The pairs are completed, and `eps` has their result's type. Only tests give `producers`."""
    radii = np.broadcast_to(eps, pairs.count_a)
    search = Search(pairs, 0, workers, share_of(report, 1 / 2))
    if pairs.arithmetic.itemsize > 8:
        return _by_sections(search, radii, threshold)
    search = search._replace(radii=np.broadcast_to(float(eps), pairs.count_a))
    plan = plan_pairs(search, NEED, producers)
    if isinstance(plan.producer, LinksByTree):
        if found := plan.producer.cluster(threshold):
            return found
        plan = plan_pairs(search, NEED, [KdTree if x is LinksByTree else x for x in producers])
    if plan.groups and Kind.COPIED in plan.groups[1]:
        kept, inverse = _distinct_rows(pairs, eps, workers)
        if len(kept) < pairs.count_a:
            rows, threshold = pairs.a.take(kept, workers), threshold.merged(inverse, len(kept))
            pairs = pairs.with_sides(rows, rows)
            labels, is_core = cluster_rows(pairs, eps, threshold, workers, report, producers)
            return DBSCANResult(labels[inverse], is_core[inverse])
    found = _try_tree(plan.producer, threshold) if LinksByTree in producers else None
    return found or _by_consumer(plan, threshold)


def cluster_stored(
    given: Precomputed, eps: float, threshold: Threshold, workers: int | None, report: Report
) -> DBSCANResult:
    count, values = given.row_count, given.ready().values
    threads = thread_count(workers, pair_count(count) * STORED_NANOSECONDS)
    links = _make_links(threshold, count, values.nbytes // 4, threads)
    tally = LinkTally(links, eps)
    return links.cluster(lambda: feed_stored(values, count, tally, threads, report))


def _distinct_rows(
    pairs: Pairs, eps: Any, workers: int | None
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the rows that are kept, and which of those stands for each row.

    One stands for its copies only if they are within reach of each other.
    """
    copies, numbers = find_copies(pairs.a, workers), np.arange(pairs.count_a)
    is_near = own_distances(pairs, pairs.a, workers) <= eps
    originals = np.where(is_near, copies.first[copies.inverse], numbers)
    is_kept = originals == numbers
    return numbers[is_kept], (is_kept.cumsum() - 1)[originals]


def _try_tree(chosen: Producer, threshold: Threshold) -> DBSCANResult | None:
    """Among crowded rows, try the tree anyway: no estimate tells how many nodes it will skip."""
    tree, survey = LinksByTree(chosen.search, chosen.need, chosen.survey), chosen.survey
    if not tree.applies() or chosen.cost < FEWEST_BUILDS * tree.build_cost():
        return None
    share = survey.counts_within_radii().mean() / len(survey.candidates)
    if share * tree.pairs.count_b < CROWDED or tree.index is None:
        return None
    tree.cost = chosen.cost
    found = tree.cluster(threshold, chosen.cost)
    tree.forget()
    return found


def _by_consumer(plan: Plan, threshold: Threshold) -> DBSCANResult:
    consumer, pairs = plan.make_consumer(), plan.producer.pairs
    consumer.links = _make_links(threshold, pairs.count_a, pairs.a.nbytes, consumer.threads)
    return consumer.links.cluster(lambda: plan.feed(consumer))


def _by_sections(search: Search, radii: NDArray[Any], threshold: Threshold) -> DBSCANResult:
    """A consumer would get a long double rounded to float64, perhaps to within `eps`."""
    count = search.pairs.count_a
    links, step = _make_links(threshold, count, 0, 1), max(sorting.PAIRS_PER_SECTION // count, 1)

    def feed() -> None:
        for start in range(0, count, step):
            graph = sorting.within(search.section(start, step), radii)
            first = np.arange(start, start + graph.shape[0]).repeat(np.diff(graph.indptr))
            pairs = np.array([first, graph.indices], np.int64)
            links.take_pairs(*pairs.compress(first < graph.indices, axis=1))

    return links.cluster(feed)


def _make_links(threshold: Threshold, count: int, spare_bytes: int, threads: int) -> Links:
    room = max(DEFERRED_PER_ROW * count, FEWEST_DEFERRED, spare_bytes // 8)
    most = min(pair_count(count), count * threshold.least)
    return Links(threshold.of_rows(count), threshold.least, min(room, most), threads)
