"""Takes the producer of least cost, and finds out no more about the others than it must."""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

from .bits.producer import BitSlices
from .brute.producer import BruteForce
from .inverted.producer import InvertedIndex
from .listed.producer import ListedRows
from .producer import Producer
from .screen.columns import ColumnScreen
from .screen.producer import Screen
from .screen.products import ProductScreen
from .search import Need, Search
from .survey import Survey
from .tree.producer import KdTree

Producers: TypeAlias = Sequence[type[Producer]]

PRODUCERS: Producers = (
    BruteForce,
    KdTree,
    Screen,
    ColumnScreen,
    ProductScreen,
    InvertedIndex,
    BitSlices,
    ListedRows,
)


def contenders(search: Search, need: Need, survey: Survey, kinds: Producers) -> Iterator[Producer]:
    """Yield each producer that looks cheapest, before it is built. The last one is the choice.

    A producer starts at its least cost, and only the cheapest is refined. So a small search takes
    no sample, and an index is built only when it is likely to win. One that then loses is freed.
    """
    producers = [one for kind in kinds if (one := kind(search, need, survey)).applies()]
    for producer in producers:
        producer.cost = producer.least_cost()
    built: list[Producer] = []
    while producers and not (best := min(producers, key=lambda one: one.cost)).is_settled:
        if best.is_estimated:
            yield best
            built += [] if best.is_built else [best]
        best.refine()
        if best.is_settled and best.index is None:
            producers.remove(best)
    if not producers:
        raise ValueError(f"none of {[kind.__name__ for kind in kinds]} can run this search")
    for producer in built:
        if producer is not best:
            producer.forget()
    yield best
