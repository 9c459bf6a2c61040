"""One job done in several ways, and how those are timed and checked against each other."""

import time
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mathops._base.threads import available_threads

THREADS = available_threads()
ENOUGH_SECONDS = 0.5  # of repeats, for the best to be near the floor
LONG_SECONDS = 2  # a run this long is not repeated, as warming up is lost in it
SETTLING_SECONDS = 0.2  # for the last library's threads to stop spinning

Check: TypeAlias = Callable[[Any, Any], None]


class Way(NamedTuple):
    """One library's way to do a job. Only `run` is timed."""

    run: Callable[[], Any]
    read: Callable[[Any], Any] = np.asarray  # the answer in `run`'s result
    warm_up: Callable[[], Any] | None = None
    # An approximate way is not checked. This finds its recall, from our answer and its own.
    recall: Callable[[Any, Any], float] | None = None


class Case(NamedTuple):
    title: str
    ours: Way
    peers: dict[str, Way]  # starting with the usual choice
    check: Check  # raises an AssertionError if a peer's answer is not ours


# Each name has the function that builds its case, and the number of rows to give it.
Cases: TypeAlias = dict[str, tuple[Callable[[int], Case], int]]


class Timing(NamedTuple):
    library: str
    seconds: float
    recall: float | None = None


def measure(case: Case, left_out: Collection[str]) -> list[Timing]:
    """Time mathops and then each peer, and check the peers' answers."""
    seconds, ours = best_run(case.ours)
    timings = [Timing("mathops", seconds)]
    for library, way in case.peers.items():
        if library in left_out:
            continue
        seconds, theirs = best_run(way)
        if way.recall is None:
            try:
                case.check(ours, theirs)
            except AssertionError as error:
                raise AssertionError(f"{library} has another answer: {error}") from None
        timings.append(Timing(library, seconds, way.recall(ours, theirs) if way.recall else None))
    return timings


def best_run(way: Way) -> tuple[float, Any]:
    """Return the shortest time of several runs, and the answer."""
    if way.warm_up:
        way.warm_up()
    time.sleep(SETTLING_SECONDS)
    best, total, runs = np.inf, 0.0, 0
    while True:
        start = time.perf_counter()
        result = way.run()
        seconds = time.perf_counter() - start
        best, total, runs = min(best, seconds), total + seconds, runs + 1
        if total > LONG_SECONDS or (total > ENOUGH_SECONDS and runs > 1):
            return best, way.read(result)
        del result  # so that the next run neither frees it nor lacks its memory


def within(tolerance: float) -> Check:
    """Make a check that allows the peers an error, both relative and absolute."""

    def check(ours: Any, theirs: Any) -> None:
        np.testing.assert_allclose(theirs, ours, rtol=tolerance, atol=tolerance)

    return check


def identical(ours: Any, theirs: Any) -> None:
    np.testing.assert_array_equal(theirs, ours)


def on_all_threads(work: Callable[[slice], Any], count: int, step: int) -> list[Any]:
    """Give every core to a peer that releases the GIL but has no threads of its own."""
    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(work, (slice(at, at + step) for at in range(0, count, step))))
