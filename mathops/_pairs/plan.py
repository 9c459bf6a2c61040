"""The way into the engine: plans a search, and feeds a consumer its pairs."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mathops._distance.cpu.dense_rows import is_compact

from . import costs
from .brute.producer import BruteForce
from .choose import PRODUCERS, Producers, contenders
from .consumer import Consumer
from .gathering import gathering_pays
from .producer import Kind, Producer
from .renumbering import Renumbering, offer_group, offer_infinite
from .scoring import make_scorer
from .search import Labels, Need, Search, Setup
from .set_aside import (
    FEWEST_QUERIES,
    Group,
    Groups,
    classify_rows,
    in_mask,
    least_distances,
    with_lengths,
)
from .survey import Survey
from .tree.producer import KdTree

PLANNING = 1e5  # nanoseconds, for one part
TINY_BYTES = 2**17  # brute force reads so many faster than the other producers are compared


class Plan(NamedTuple):
    """A search by one producer; or, with `groups`, one of each group of queries in each other."""

    producer: Producer  # with `groups`, the one that would have been slow
    producers: Producers
    groups: tuple[Groups, Groups] | None = None
    gathers: bool = False  # if so, the rows in the mask are to be searched instead, and not this

    @property
    def has_loose_bounds(self) -> bool:
        if self.groups is None:
            return self.producer.has_loose_bounds
        task = self.producer.search, self.producer.need, self.producer.survey
        return any(kind.has_loose_bounds and kind(*task).applies() for kind in PRODUCERS)

    def make_consumer(self) -> Any:
        search, need = self.producer.search, self.producer.need
        setup = Setup(search, self.producer.threads(), need.mirrors(search), self.has_loose_bounds)
        return need.make_consumer(setup)

    def section(self, start: int, count: int) -> "Plan":
        """Plan for only `count` queries, from `start`."""
        search = self.producer.search.section(start, count)
        if self.groups is None or search is self.producer.search:
            return self._replace(producer=self.producer.for_queries(search))
        return plan_pairs(search, self.producer.need, _unfused(self.producers))

    def feed(self, consumer: Consumer) -> None:
        if self.groups is None:
            return self.producer.run(consumer)
        groups = self.groups[0], in_mask(self.groups[1], consumer.search.where)
        queries, candidates = ({k: g for k, g in x.items() if k < Kind.INFINITE} for x in groups)
        unreported = consumer.search.pair_count
        for kind, group in queries.items():
            if group.starts is not None:  # as queries, copies stay apart
                group = group._replace(
                    rows=consumer.search.pairs.a.take(group.numbers), starts=None
                )
            # Its own kind and the small groups may leave a query no use for the large ones.
            for other in sorted(candidates, key=lambda k: (k != kind, len(candidates[k].rows))):
                if not (consumer.is_mirrored and other > kind):
                    unreported -= self._feed_part(consumer, group, candidates[other], {kind, other})
        if self.producer.need.neighbors:
            _feed_infinite(consumer, *groups)
        if consumer.search.report is not None:
            consumer.search.report(unreported)

    def _feed_part(
        self, consumer: Consumer, queries: Group, candidates: Group, kinds: set[Kind]
    ) -> int:
        """Return the pairs that it has reported."""
        search, need = consumer.search, self.producer.need
        if _is_small(queries, candidates) and not consumer.is_mirrored:
            offer_group(consumer, queries.numbers, candidates.numbers, candidates.starts)
            return 0
        if Kind.FAR in kinds and candidates.lengths is not None:
            queries = with_lengths(search, queries)
        if len(kinds) > 1 and queries.lengths is not None and candidates.lengths is not None:
            offer_infinite(consumer, queries.numbers)
            least = least_distances(search.pairs, queries.lengths, candidates.lengths)
            kept = np.flatnonzero(least <= consumer.limits_of(queries.numbers))
            if not len(kept):
                return 0
            if len(kept) < len(queries.numbers):
                queries = Group(queries.rows.take(kept), queries.numbers[kept])
        part = _search_of(consumer, queries, candidates)
        need = need._replace(may_mirror=consumer.is_mirrored, rounds=1)
        producers = _unfused(self.producers) if kinds == {Kind.ORDINARY} else PRODUCERS
        plan = plan_pairs(part, need, producers, sets_aside=kinds == {Kind.FAR})
        setup = plan.producer.setup()
        setup = setup._replace(threads=min(setup.threads, consumer.threads))
        rows, starts = candidates.numbers.astype(np.int32), candidates.starts
        skips_earlier = consumer.is_mirrored and kinds == {Kind.COPIED}
        plan.feed(Renumbering(setup, consumer, queries.numbers, rows, starts, skips_earlier))
        return part.pair_count


def plan_pairs(
    search: Search,
    need: Need,
    producers: Producers = PRODUCERS,
    sets_aside: bool = True,
    may_gather: bool = False,
) -> Plan:
    """Choose among `producers`. A test that lists one gets that one, or an error."""
    survey = Survey(search, need.neighbors)
    is_tiny = search.pairs.count_a * search.pairs.b.nbytes < TINY_BYTES
    if is_tiny and not (need.is_lasting or search.pairs.b.made):  # so there is no index
        producers = [kind for kind in producers if issubclass(kind, BruteForce)] or producers
    for producer in contenders(search, need, survey, producers):
        if may_gather and search.where is not None and gathering_pays(producer):
            return Plan(producer, producers, gathers=True)
        if sets_aside and (groups := classify_rows(survey, producer)):
            return Plan(producer, producers, groups)
    return Plan(producer, producers)


def near_pairs(search: Search, need: Need, producers: Producers = PRODUCERS) -> Any:
    """Return a consumer that has been fed."""
    plan = plan_pairs(search, need, producers)
    consumer = plan.make_consumer()
    plan.feed(consumer)
    return consumer


def prepare(search: Search, need: Need, producers: Producers = PRODUCERS) -> None:
    """Have a set keep whatever will serve later searches of it, by queries like its own rows."""
    need = need._replace(is_lasting=True)
    make_scorer(search, 1)
    if is_compact(search.pairs.b.data):  # a tree would hold the rows again, as wider floats
        producers = [kind for kind in producers if kind is not KdTree] or producers
    # A single query is far quicker in a tree than anywhere else, so one that prunes is kept too.
    if KdTree in producers:
        plan_pairs(search, need, [BruteForce, KdTree], sets_aside=False)
    # Rows of 8 bits leave no room for a second copy of them. Each large search makes its own.
    has_room = search.pairs.b.dtype.itemsize > 1 or not is_compact(search.pairs.b.data)
    groups = plan_pairs(search, need, producers, sets_aside=has_room).groups
    if groups and (ordinary := groups[1].get(Kind.ORDINARY)):
        search = search._replace(pairs=search.pairs.with_sides(ordinary.rows, ordinary.rows))
        make_scorer(search, 1)
        plan_pairs(search, need, producers, sets_aside=False)


def _is_small(queries: Group, candidates: Group) -> bool:
    """Tell whether a few queries score all the rows in less time than planning would take."""
    rows, count = candidates.rows, len(queries.numbers)
    scoring = costs.LISTED_PAIR * len(rows) + costs.READ_BYTE * rows.nbytes
    return count < FEWEST_QUERIES and count * scoring < PLANNING


def _unfused(producers: Producers) -> Producers:
    """A fused producer feeds no consumer, but the class that it specialises does."""
    return list({kind.__bases__[0] if kind.is_fused else kind: None for kind in producers})


def _search_of(consumer: Consumer, queries: Group, candidates: Group) -> Search:
    """The whole consumer applies the filter. A part's own only lets its producer skip more."""
    search, numbers = consumer.search, queries.numbers
    radii, labels = consumer.limits_of(numbers), None
    if consumer.is_mirrored:
        radii = np.broadcast_to(radii[0], len(radii))
    if search.labels and search.labels.of_candidates is not None:
        own, others = (
            search.labels.of_queries[numbers],
            search.labels.of_candidates[candidates.numbers],
        )
        if (starts := candidates.starts) is not None:  # copies have a label only if they share it
            lowest, highest = (f.reduceat(others, starts[:-1]) for f in (np.minimum, np.maximum))
            others = np.where(lowest == highest, lowest, _unused_label(own))
        labels = Labels(own, others)
    where = None
    if search.where is not None and candidates.starts is None:
        where = search.where[candidates.numbers]
    own_offset = search.own_offset if queries.rows is candidates.rows else None
    pairs = search.pairs.with_sides(queries.rows, candidates.rows)
    return Search(pairs, own_offset, search.workers, search.report, radii, labels, where)


def _unused_label(labels: NDArray[np.int64]) -> int:
    return int(np.isin(np.arange(len(labels) + 1), labels).argmin())


def _feed_infinite(consumer: Consumer, queries: Groups, candidates: Groups) -> None:
    """Pairs with an infinite row come last, as only a query with no limit yet needs them."""
    for kind, group in queries.items():
        if kind == Kind.INFINITE:
            offer_infinite(consumer, group.numbers, np.arange(consumer.search.pairs.count_b))
        elif kind != Kind.NAN and Kind.INFINITE in candidates:
            offer_infinite(consumer, group.numbers, candidates[Kind.INFINITE].numbers)
