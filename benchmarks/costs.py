"""Measure the engine's table of costs against the truth.

    python -m benchmarks.costs [ROWS ...]

For rows of many shapes, each producer that applies runs a search on one core. Its line has the
milliseconds that were estimated from the survey, those once it was built and probed, and the true
ones, building included. A star marks the chooser's pick, and the last figure is its time over the
best. To fit a constant of ``mathops/_pairs/costs.py``, change it until its rows agree.
"""

import argparse
import functools
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks import data
from mathops._distance.reading import read_sets
from mathops._distance.run import complete
from mathops._neighbors.cpu import nearest, within
from mathops._pairs.choose import Producers
from mathops._pairs.plan import plan_pairs
from mathops._pairs.search import Need, Search
from mathops._pairs.survey import Survey

K = 10
HOPELESS = 30  # times the least estimate, beyond which a producer is not run

# Each makes rows of about that many, and the metric's arguments.
ROWS: dict[str, Callable[[int], tuple[Any, dict[str, Any]]]] = {
    **{f"uniform-{d}": lambda n, d=d: (data.uniform(n, d), {}) for d in (3, 6, 8, 10, 16)},
    **{f"normal-{d}": lambda n, d=d: (data.normal((n, d), "f4"), {}) for d in (8, 32, 128)},
    **{f"cells-{d}": lambda n, d=d: (data.cells(n, d)[0], {}) for d in (6, 10, 16, 32, 50)},
    "plane-20": lambda n: (data.uniform(n, 2) @ data.uniform(2, 20), {}),
    "cityblock-8": lambda n: (data.cells(n, 8)[0], {"metric": "cityblock"}),
    "patches": lambda n: (data.patches(n), {}),
    "embeddings": lambda n: (data.embeddings(n), {"metric": "cosine"}),
    "names": lambda n: (data.name_trigrams(n), {"metric": "cosine"}),
    "fingerprints": lambda n: (data.fingerprints(n), {"metric": "jaccard", "packed_bits": 2048}),
}


def search_of(X: Any, options: dict[str, Any]) -> Search:
    """Read the rows afresh, so that they keep nothing from an earlier search."""
    params = {name: value for name, value in options.items() if name != "metric"}
    pairs = read_sets("matrix", {"X": X}, options.get("metric"), params, None, 1, is_search=True)
    return Search(complete(pairs, 1), 0, 1)


def find_nearest(search: Search, producers: Producers) -> Any:
    shape = search.pairs.count_a, K
    distances = np.empty(shape, search.pairs.result_type)
    nearest.find_nearest(search, distances, np.empty(shape, np.intp), producers)
    return distances


def find_within(search: Search, producers: Producers) -> Any:
    assert search.radii is not None
    radii = np.broadcast_to(search.radii[0].astype(search.pairs.result_type), len(search.radii))
    return within.find_within(search, radii, producers)


def compare(read: Callable[[], Search], need: Need, producers: Producers, run: Any) -> str:
    chosen = type(plan_pairs(read(), need, producers).producer)
    estimates = {}
    for kind in producers:
        search = read()
        if (producer := kind(search, need, Survey(search, need.neighbors))).applies():
            building, estimate = producer.build_cost(), producer.build_cost() + producer.run_cost()
            producer.cost, producer.is_estimated = estimate, True
            producer.refine()
            estimates[kind] = estimate, producer.cost + building * producer.is_probed
    least, seconds = min(settled for _, settled in estimates.values()), {}
    for kind, (_, settled) in estimates.items():
        if settled < HOPELESS * least or kind is chosen:
            start = time.process_time()
            run(read(), [kind])
            seconds[kind] = time.process_time() - start
    columns = [
        f"{'*' * (kind is chosen)}{kind.__name__} {estimates[kind][0] / 1e6:.0f} "
        f"{estimates[kind][1] / 1e6:.0f} {taken * 1e3:.0f}"
        for kind, taken in seconds.items()
    ]
    return f"{' | '.join(columns)} | {seconds[chosen] / min(seconds.values()):.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[""], help="the starts of the rows' names")
    parser.add_argument("--counts", nargs="+", type=int, default=[3000, 30_000])
    arguments = parser.parse_args()
    for name in (name for name in ROWS if name.startswith(tuple(arguments.names))):
        for count in arguments.counts:
            read = functools.partial(search_of, *ROWS[name](count))
            print(
                f"{name} {count} nearest:",
                compare(read, nearest.need_of(K), nearest.FUSED, find_nearest),
            )
            radius = np.median(find_nearest(read(), nearest.FUSED)[:, -1]).astype(float)

            radii = np.broadcast_to(radius, count)

            def read_within(read: Any = read, radii: Any = radii) -> Search:
                return read()._replace(radii=radii)

            print(
                f"{name} {count} within:",
                compare(read_within, within.NEED, within.FUSED, find_within),
            )


if __name__ == "__main__":
    main()
