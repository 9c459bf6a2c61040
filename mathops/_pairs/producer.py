"""What the engine asks of an algorithm that finds near pairs."""

import enum
import math
from collections.abc import Hashable
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from mathops._base.caching import cached_property
from mathops._base.threads import thread_count

from . import costs
from .consumer import Consumer
from .search import Need, Search, Setup
from .survey import Survey, sample_numbers

PROBED_QUERIES = 48  # their mean cost is within about a fifth of that of all
PROBED_ONE_IN = 32  # queries at most, so that a hopeless probe adds under a tenth to brute force
PROBE_BUDGET = 2  # times a query's cost by brute force, at which a probe drops it
DROPPED_COST = 3  # scales up the probe's result if it had to drop most of its queries
TRIMMED_ONE_IN = 16  # the costliest queries of a probe do not count, as they may be outliers


class Kind(enum.IntEnum):
    """The kinds of row that `set_aside` tells apart."""

    ORDINARY = 0
    COPIED = 1  # equal to many others
    CLUMPED = 2  # nearly equal to many others
    FAR = 3  # an outlier, such as a row with a fill value
    INFINITE = 4  # each of its distances is infinite or NaN
    NAN = 5  # each of its distances is NaN


class Meter(NamedTuple):
    """For each query of a probe: the nodes or cells it visits, the pairs it tests, and its hits."""

    counts: NDArray[np.int64]
    costs: tuple[float, float, float]  # of one of each
    budget: float


class Producer:
    """One way to run one search. `cost` is in nanoseconds, and `refine` makes it surer.

    A subclass defines `applies`, `run_cost` and `run`. If it has an index, which depends on the
    candidates alone, it also defines `key`, `build_cost` and `build`.
    """

    has_loose_bounds: ClassVar[bool] = False
    is_probed: ClassVar[bool] = False  # it has `step_costs`, and `run` takes a meter
    reading_queries: ClassVar[float] = 0  # reading a kept index costs as much as so many more
    is_fused: ClassVar[bool] = False  # it fills a result itself, in place of its base's consumer

    def __init__(self, search: Search, need: Need, survey: Survey) -> None:
        self.search, self.pairs, self.need, self.survey = search, search.pairs, need, survey
        self.is_mirrored = need.mirrors(search) and not self.is_fused
        self.cost, self.is_estimated, self.is_settled = 0.0, False, False

    @property
    def key(self) -> Hashable:
        """The key under which the candidates' rows cache the index."""
        return None

    def applies(self) -> bool:
        """Tell whether it can be right on this metric and storage, however slowly."""
        raise NotImplementedError

    def slowed_by(self) -> set[Kind]:
        """Name the kinds of row that had better be set aside, if there are many."""
        return set()

    def build_cost(self) -> float:
        return 0

    def build(self) -> Any:
        """Return the index, or None if the rows turn out to allow none."""
        return ()

    def run_cost(self) -> float:
        """Estimate the search without building anything, if need be from the survey."""
        raise NotImplementedError

    def step_costs(self) -> tuple[float, float, float]:
        """Return the costs of a `Meter`."""
        raise NotImplementedError

    def query_cost(self) -> float:
        """Return what a query costs besides the steps that a probe counts."""
        return 0

    def run(self, consumer: Consumer, meter: Meter | None = None) -> None:
        """Hand the consumer every pair that it may need."""
        raise NotImplementedError

    @property
    def index(self) -> Any:
        return self.pairs.b.cached(self.key, self.build) if self.key else ()

    @property
    def is_built(self) -> bool:
        return self.key in self.pairs.b.made

    def threads(self) -> int:
        return thread_count(self.search.workers, self.cost)

    def setup(self) -> Setup:
        return Setup(self.search, self.threads(), self.is_mirrored, self.has_loose_bounds)

    def for_queries(self, search: Search) -> Self:
        """Return the same way to run a search of some of the queries."""
        if search is self.search:
            return self
        twin = type(self)(search, self.need, self.survey)
        twin.cost = self.cost * search.pair_count / self.search.pair_count
        return twin

    def brute_pair_cost(self) -> float:
        pairs, itemsize = self.pairs, self.pairs.arithmetic.itemsize
        is_sparse = pairs.a.is_sparse or pairs.b.is_sparse
        return costs.brute_pair(pairs.metric, pairs.b.width, itemsize, is_sparse, costs.lanes())

    @cached_property
    def brute_cost(self) -> float:
        """Estimate the search by brute force, against which all others are measured."""
        pairs, computing = self.pairs, self.search.pair_count * self.brute_pair_cost()
        if self.search.is_symmetric and not self.need.is_lasting:
            sharing = pairs.count_a * self.need.neighbors * costs.TRIANGLE_NEIGHBOR
            if self.need.neighbors or self.need.mirrors(self.search):
                computing = min(computing / 2 + sharing, computing)
        reading = costs.READ_BYTE * pairs.b.nbytes
        if pairs.b.is_sparse:
            reading = costs.SPARSE_ENTRY * len(pairs.b.data.data)
        selecting = pairs.count_a * costs.selection(self.need.neighbors, pairs.count_b)
        taking = self.search.pair_count * self.need.pair_cost / (1 + self.is_mirrored)
        if taking > costs.NEGLIGIBLE * costs.SAMPLE / 3:
            share = self.survey.counts_within_radii().mean() / len(self.survey.candidates)
            taking *= min(costs.SELECTED_PAIRS * share, 1)
        return computing + reading + selecting + taking

    def least_cost(self) -> float:
        """Return what it costs at best, without a look at the rows."""
        return 0 if self.is_built or self.need.is_lasting else self.build_cost()

    def refine(self) -> None:
        """Go from the least cost to an estimate, or from that to the cost with the index built."""
        if self.is_estimated:
            self.cost, self.is_settled = self._cost_once_built(), True
            return
        building = self.cost if self.key else 0
        kept_cost = self.pairs.b.made.get((self.key, "cost"))
        count = self.pairs.count_a + self.reading_queries
        running = self.run_cost() if kept_cost is None else kept_cost * count
        self.cost, self.is_estimated = running * self.need.rounds + building, True
        if building and self.is_probed:
            self.cost = min(self.cost, costs.GAMBLE_ODDS * building)

    def _cost_once_built(self) -> float:
        count, was_built = self.pairs.count_a, self.is_built
        if self.index is None:
            return math.inf
        is_small = count < PROBED_ONE_IN or self.cost < 3 * costs.SAMPLE
        if not self.is_probed or (was_built and (is_small or self.need.is_lasting)):
            return self.cost
        meter = self.probe(min(max(count // PROBED_ONE_IN, 1), PROBED_QUERIES))
        spent = np.sort(meter.counts @ meter.costs)
        if spent[len(spent) // 2] >= meter.budget:
            spent *= DROPPED_COST
        steps = spent[: len(spent) - len(spent) // TRIMMED_ONE_IN].mean()
        per_query = float(steps) / (1 + self.is_mirrored) + self.query_cost()
        if self.need.is_lasting:
            self.pairs.b.made[self.key, "cost"] = per_query
        return self.need.rounds * count * per_query

    def probe(self, count: int) -> Meter:
        """Run `count` sampled queries and count their steps, which do not depend on the threads."""
        search = self.search._replace(own_offset=None) if self.is_mirrored else self.search
        sample = search.take(sample_numbers(self.pairs.count_a, count))
        budget = PROBE_BUDGET * (1 + self.is_mirrored) * self.brute_cost / self.pairs.count_a
        meter = Meter(np.zeros((sample.pairs.count_a, 3), np.int64), self.step_costs(), budget)
        twin = self.for_queries(sample)
        twin.run(self.need.make_consumer(twin.setup()), meter)
        return meter

    def forget(self) -> None:
        """Free the index."""
        self.pairs.b.made.pop(self.key, None)
        self.pairs.b.made.pop((self.key, "cost"), None)
