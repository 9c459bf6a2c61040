"""Each way of searching, linking and grouping, beside threads, forks, signals and memory caps."""

import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from numpy.testing import assert_equal
from path_calls import CALLS, SEARCHES, query
from test_process import IS_SANITIZED, assert_silences_below, on_linux, run_python

from mathops import NeighborIndex


def run_with_calls(code, **environment):
    folder = str(Path(__file__).parent)
    start = f"import sys; sys.path.append({folder!r}); from path_calls import *\n"
    return run_python(start + textwrap.dedent(code), **environment)


@pytest.mark.parametrize(
    "name, producer",
    [
        ("tree", "NearestByTree"),
        ("screen", "Screen"),
        ("inverted", "InvertedIndex"),
        ("bits", "BitSlices"),
    ],
)
def test_the_searches_take_their_paths(chosen, name, producer):
    CALLS[name](None)
    assert chosen[0] == producer
    CALLS[f"{name} index"](None)
    assert chosen[-2] == producer


def test_calls_from_many_threads():
    names = list(CALLS) * 2
    expected = {name: call(1) for name, call in CALLS.items()}
    with ThreadPoolExecutor(12) as pool:
        for name, found in zip(names, pool.map(lambda name: CALLS[name](2), names), strict=True):
            assert_equal(found, expected[name], name)


def test_callers_that_end_leave_no_threads(eager_threads):
    callers = 60
    before = psutil.Process().num_threads()
    for _ in range(callers):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(CALLS["tree"], 2).result()
    # The last few teams may still be on their way out.
    assert psutil.Process().num_threads() < before + callers // 2


@pytest.mark.parametrize("name", SEARCHES)
def test_many_threads_on_one_index(name):
    X, radius, options = SEARCHES[name]
    index, other = NeighborIndex(X, **options), NeighborIndex(X, **options)
    batches = [X[at : at + size] for at in range(12) for size in (1, 1, 9, 300)]
    size = index.nbytes
    with ThreadPoolExecutor(12) as pool:
        found = list(pool.map(lambda queries: query(index, queries, radius), batches))
    assert_equal(found, [query(other, queries, radius, 1) for queries in batches])
    assert index.nbytes == size


@on_linux
def test_a_forked_child_has_every_path_and_its_parents_indexes():
    printed = run_with_calls("""
        import os, signal
        kept = [(mathops.NeighborIndex(X, **more), X[:99], r) for X, r, more in SEARCHES.values()]
        results = lambda: [call(2) for call in CALLS.values()] + [query(*x, 2) for x in kept]
        expected = results()
        if not (child := os.fork()):
            signal.alarm(200)
            np.testing.assert_equal(results(), expected)
            os._exit(0)
        print(os.waitpid(child, 0)[1])
    """)
    assert printed == "0"


@on_linux
@pytest.mark.skipif(IS_SANITIZED, reason="AddressSanitizer needs unlimited address space")
def test_under_a_rising_memory_cap_a_call_is_refused_until_it_is_right():
    """Holes in the heap take the small allocations: NumPy crashes when some of those fail."""
    code = """
        import resource
        blocks = [bytearray(size) for _ in range(60) for size in (90_000, 90_000)]
        del blocks[::2], CALLS["sparse ward"]
        refusals = 0
        for name, call in CALLS.items():
            expected, found, room = call(2), None, 0
            while found is None:
                room += 100_000 + room // 16
                used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
                resource.setrlimit(resource.RLIMIT_AS, (used + room, resource.RLIM_INFINITY))
                try:
                    found = call(2)
                except MemoryError:
                    refusals += 1
                resource.setrlimit(resource.RLIMIT_AS, (resource.RLIM_INFINITY,) * 2)
            np.testing.assert_equal(found, expected, name)
        print(refusals / len(CALLS))
    """
    heap = {"MALLOC_MMAP_THRESHOLD_": "100000", "MALLOC_ARENA_MAX": "1"}
    assert float(run_with_calls(code, **heap)) > 1


@on_linux
def test_signals_are_heard_while_large_calls_set_up():
    """A handler notes each time that it runs, and soon ends the call."""
    code = """
        import signal, time

        def hear(*_):
            heard.append(time.thread_time())
            if heard[-1] > heard[0] + 0.6:
                signal.setitimer(signal.ITIMER_REAL, 0)
                raise KeyboardInterrupt

        columns = rng.integers(10**4, size=(10**5, 80)) + np.arange(80) * 10**4
        words = sp.csr_array((np.ones(columns.size), columns.ravel(), np.arange(10**5 + 1) * 80))
        X, bits = rng.random((5 * 10**5, 32), "f4"), np.tile(BITS, (20, 1))
        line, labels = X.reshape(-1, 1)[: 6 * 10**6], columns.ravel()[: 6 * 10**6] % 999
        signal.signal(signal.SIGALRM, hear)
        for long_call in [
            call(mathops.NeighborIndex, X),
            call(mathops.kneighbors, words, k=2, metric="cosine"),
            call(mathops.kneighbors, bits, k=2, metric="jaccard", packed_bits=1024),
            call(mathops.kneighbors, X, k=2, metric="gower"),
            call(mathops.linkage, words, "ward"),
            call(mathops.silhouette_samples, line, labels),
            call(mathops.distance_histogram, X[:, :3], bins=[0, 0.2]),
        ]:
            heard = [time.thread_time()]
            signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
            try:
                while True:
                    long_call(1)
            except KeyboardInterrupt:
                print(np.diff([*heard, time.thread_time()]).max())
    """
    # Inputs may well be larger than these, so they get half of the second that is promised.
    assert_silences_below(10 if IS_SANITIZED else 0.5, code, run_with_calls)
