"""Threads, forks, signals and memory: what a kernel owes the process that it runs in."""

import functools
import gc
import os
import subprocess
import sys
import sysconfig
import textwrap
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from memory import peak_bytes
from numpy.testing import assert_equal
from threadpoolctl import threadpool_limits

import mathops
from mathops._base import runtime, threads
from mathops._cluster.cpu.feed import Feed
from mathops._pairs.renumbering import Renumbering
from mathops._pairs.screen.producer import Screen

IS_SANITIZED = "libasan" in os.environ.get("LD_PRELOAD", "")
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's process interfaces")


def run_python(code, **environment):
    """Run code in a new interpreter, and return what it prints."""
    command = [sys.executable, "-P", "-c", textwrap.dedent(code)]
    options = {"capture_output": True, "text": True, "timeout": 240}
    result = subprocess.run(command, env=os.environ | environment, check=False, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def assert_silences_below(limit, code, run=run_python):
    """Run code that prints how long it went without hearing a signal, in processor time.

    A busy host adds to that time, as when it is slow to supply fresh memory. A kernel that does
    not listen is late in every run, so one of three must pass. BLAS keeps to one thread: its
    threads spin for seconds if they must share a core.
    """
    for _ in range(3):
        printed = run(code, OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
        if max(map(float, printed.split())) < limit:
            return
    pytest.fail(f"the limit is {limit}, and the last run printed {printed}")


SMALL_CALLS = """
import numpy as np, scipy.sparse as sp, mathops
rng = np.random.default_rng(0)
X, x = rng.standard_normal((700, 70)), rng.integers(0, 10**4, 300_000) * 10**9
S = sp.random_array((900, 900), density=0.1, format="csr", rng=rng)
calls = {
    "pdist": lambda: mathops.pdist(X),
    "sparse cdist": lambda: mathops.cdist(S, S[:300], "cosine"),
    "kneighbors": lambda: mathops.kneighbors(X, k=3),
    "radius_neighbors": lambda: mathops.radius_neighbors(X, radius=10).indices,
    "linkage": lambda: [mathops.linkage(X, method) for method in ("single", "average", "ward")],
    "silhouette_samples": lambda: mathops.silhouette_samples(X, np.arange(700) % 5),
    "distance_histogram": lambda: mathops.distance_histogram(X, bins=range(20)),
    "isclose": lambda: mathops.isclose(x, x[::-1], atol=10**12),
    "unique": lambda: mathops.unique(x, True, True, True),
    "softmax": lambda: mathops.sparse.softmax(S, 0).data,
    "text": lambda: mathops.unique(x[:50_000].astype("T"), return_inverse=True),
    "attention": lambda: mathops.sparse.topk(
        mathops.sparse.masked_matmul(X, X.T, S[:700, :700]), 5).data,
    "pairs": lambda: mathops.positive_negative_pair(x, x % 7, x % 101).positive,
}
"""


@pytest.fixture(scope="module")
def calls():
    namespace = {}
    exec(SMALL_CALLS, namespace)
    return namespace["calls"]


def test_calls_from_many_threads(calls):
    expected = {name: call() for name, call in calls.items()}
    names = list(calls) * 6
    with ThreadPoolExecutor(12) as pool:
        for name, actual in zip(names, pool.map(lambda name: calls[name](), names), strict=True):
            assert_equal(actual, expected[name])


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="needs such a Python")
def test_free_threaded_python_keeps_the_gil_off():
    code = "import sys; [call() for call in calls.values()]; print(sys._is_gil_enabled())"
    assert run_python(SMALL_CALLS + code) == "False"


@on_linux
def test_forked_child_after_threads():
    code = """
import os, signal
expected = [call() for call in calls.values()]
child = os.fork()
signal.alarm(120)
np.testing.assert_equal([call() for call in calls.values()], expected)
if not child:
    os._exit(0)
print(os.waitpid(child, 0)[1])
"""
    assert run_python(SMALL_CALLS + code) == "0"


def test_no_leaks(calls):
    def repeat(times):
        for _ in range(times):
            for call in calls.values():
                call()
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        before = repeat(2)
        assert repeat(10) - before < 20_000
    finally:
        tracemalloc.stop()


# Each would run for minutes, or is repeated until it is interrupted.
LONG_CALLS = {
    "pdist": "X = rng.random((6000, 3000)); call = lambda: mathops.pdist(X, 1.7)",
    "wide rows": "X = rng.random((60, 10**6), 'f4'); call = lambda: mathops.pdist(X, 'js')",
    "long double": (
        "X = rng.random((600, 1100)).astype('g'); call = lambda: mathops.pdist(X, 1.7)"
    ),
    "redone pairs": (
        "X = rng.random((3000, 600)); VI = np.diag([-1.0] + [1] * 599);"
        "call = lambda: mathops.pdist(X, 'mahalanobis', VI=VI)"
    ),
    "rowdist": ("X = rng.random((4000, 4000)); call = lambda: mathops.rowdist(X[:, None], X, 1.7)"),
    "sparse": (
        "S = sp.random_array((5000, 10**5), density=0.01, rng=rng);"
        "call = lambda: mathops.pdist(S, -1)"
    ),
    "kneighbors": "X = rng.random((10**6, 20), 'f4'); call = lambda: mathops.kneighbors(X, k=2)",
    "tree": "X = rng.random((10**6, 6)); call = lambda: mathops.kneighbors(X, k=20)",
    "radius_neighbors": (
        "X = rng.random((10**6, 20), 'f4'); call = lambda: mathops.radius_neighbors(X, radius=0.1)"
    ),
    "single": "X = rng.random((10**6, 20), 'f4'); call = lambda: mathops.linkage(X)",
    "single by tree": "X = rng.random((10**6, 5)); call = lambda: mathops.linkage(X)",
    "ward": "X = rng.random((10**5, 20), 'f4'); call = lambda: mathops.linkage(X, 'ward')",
    "centroid": "X = rng.random((10**5, 4)); call = lambda: mathops.linkage(X, 'centroid')",
    "leaf order": (
        "X = rng.random((5000, 20)); call = lambda: mathops.linkage(X, 'ward', None, True)"
    ),
    "silhouette_samples": (
        "X = rng.random((10**6, 2)); call = lambda: mathops.silhouette_samples(X, X[:, 0] > 0.5)"
    ),
    "distance_histogram": (
        "X = rng.random((10**6, 2)); call = lambda: mathops.distance_histogram(X, bins=[0, 0.1])"
    ),
    "allclose": "x = np.ones(10**6); call = lambda: mathops.allclose(x[:, None], x)",
    "mismatch": "x = np.ones(10**6); call = lambda: mathops.mismatch(x[:, None], x)",
    "unique": "x = rng.random(4 * 10**7); call = lambda: mathops.unique(x, True, True, workers=1)",
    "pairs": (
        "x, y = rng.random((2, 2 * 10**7));"
        "call = lambda: mathops.positive_negative_pair(x, y, workers=1)"
    ),
}


@on_linux
@pytest.mark.parametrize("name", LONG_CALLS)
def test_ctrl_c(name):
    """The signal is sent by a Python thread, which also shows that the GIL is released."""
    code = f"""
        import os, signal, threading, time
        import numpy as np, scipy.sparse as sp, mathops
        signal.signal(signal.SIGINT, signal.default_int_handler)
        rng = np.random.default_rng(0)
        {LONG_CALLS[name]}
        threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
        start = time.thread_time()
        try:
            while True:
                call()
        except KeyboardInterrupt:
            print(time.thread_time() - start - 0.5)
        assert mathops.pdist(np.eye(500), "cityblock").min() == 2
    """
    assert_silences_below(10 if IS_SANITIZED else 1, code)


@pytest.fixture
def time_to_stop(interrupt, monkeypatch):
    """Return a function that interrupts a call once it is within a long run of some method.

    That gives the method's arguments, and the processor time of all threads from then on.
    """

    def measure(call, owner, name, is_long=lambda *_: True):
        method, seen = getattr(owner, name), []

        def interrupted(*arguments):
            if not is_long(*arguments):
                return method(*arguments)
            start = time.process_time()
            interrupt(lambda: method(*arguments))
            seen.extend([arguments, time.process_time() - start])
            raise KeyboardInterrupt

        monkeypatch.setattr(owner, name, interrupted)
        with pytest.raises(KeyboardInterrupt):
            call()
        return seen

    return measure


def test_ctrl_c_ends_the_long_task_of_a_second_thread(time_to_stop, monkeypatch, rng):
    """Each thread's band of rows would take many seconds."""
    X, labels = rng.random((40_000, 200)), np.arange(40_000) % 2
    call = functools.partial(mathops.silhouette_samples, X, labels, metric=1.7, workers=2)

    class PatchableFeed:
        def __init__(self, *arguments):
            self.feed = Feed(*arguments)

        def run_bands(self, cuts):
            self.feed.run_bands(cuts)

    monkeypatch.setattr("mathops._cluster.silhouette.Feed", PatchableFeed)
    assert time_to_stop(call, PatchableFeed, "run_bands")[1] < (10 if IS_SANITIZED else 1)


@pytest.mark.parametrize("job", ["histogram", "single", "set aside"])
def test_ctrl_c_within_the_screen(time_to_stop, only, rng, job):
    """A signal at a fixed time might come before the scan, which would take seconds."""
    only("screen")
    X = rng.standard_normal((150_000, 48), "f4")
    if job == "histogram":
        call = functools.partial(mathops.distance_histogram, X, bins=[0, 7])
    elif job == "single":
        call = functools.partial(mathops.linkage, X)
    else:
        X[::10], X[1::10] = 1e30, np.nan
        call = functools.partial(mathops.kneighbors, X, k=5)
    (_, consumer, *_), seconds = time_to_stop(
        lambda: call(workers=2), Screen, "run", lambda screen, *_: screen.pairs.count_a > 10**4
    )
    assert isinstance(consumer, Renumbering) == (job == "set aside")
    assert seconds < (10 if IS_SANITIZED else 1)


@on_linux
@pytest.mark.parametrize("axis", [0, 1])
def test_signals_are_heard_during_a_softmax(axis):
    """No softmax is long enough for `test_ctrl_c`, so a handler notes each time that it runs."""
    code = f"""
        import signal, time
        import numpy as np, scipy.sparse as sp, mathops
        rows, width = 12_000, 1000
        data = np.linspace(0, 1, rows * width).astype(np.longdouble)  # the slowest type
        indices = np.tile(np.arange(width, dtype=np.int32), rows)
        S = sp.csr_array((data, indices, np.arange(rows + 1, dtype=np.int32) * width))
        heard = [time.thread_time()]
        signal.signal(signal.SIGALRM, lambda *_: heard.append(time.thread_time()))
        signal.setitimer(signal.ITIMER_REAL, 0.005, 0.005)
        mathops.sparse.softmax(S, {axis}, workers=1)
        signal.setitimer(signal.ITIMER_REAL, 0)
        heard.append(time.thread_time())
        print(np.diff(heard).max() / (heard[-1] - heard[0]))
    """
    assert_silences_below(0.3, code)  # as a share of the whole call


@on_linux
@pytest.mark.skipif(IS_SANITIZED, reason="AddressSanitizer needs unlimited address space")
def test_failed_allocations_are_memory_errors():
    printed = run_python("""
        import resource
        import numpy as np, scipy.sparse as sp, mathops
        rng = np.random.default_rng(0)
        X, x = rng.random((20_000, 10)), rng.random(2 * 10**7)
        S = sp.csr_array((x, np.arange(len(x)), [0, len(x)]))
        mathops.radius_neighbors(X, radius=0.3)  # starts the threads
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 2**26, resource.RLIM_INFINITY))
        for call in [
            lambda: mathops.radius_neighbors(X, radius=9),
            lambda: mathops.pdist(X),
            lambda: mathops.rowdist(S, S),
            lambda: mathops.unique(x, return_inverse=True),
            lambda: mathops.sparse.softmax(S),
            lambda: mathops.positive_negative_pair(x, x),
        ]:
            try:
                call()
            except MemoryError:
                print("refused")
        print(mathops.pdist([[0], [2]]))
    """)
    assert printed.split() == ["refused"] * 6 + ["[2.]"]


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "correlation", "jaccard", "se"])
@pytest.mark.parametrize("shape", [(4000, 30), (9, 600_000), (50, 100_000)])
def test_scratch_is_bounded_by_the_input(rng, shape, metric):
    X = rng.integers(0, 10**6, shape, np.int32)
    out = np.empty(len(X) * (len(X) - 1) // 2)
    assert peak_bytes(lambda: mathops.pdist(X, metric, out=out, workers=4)) < 16 * X.size + 2**25


def test_sparse_scratch_follows_the_entries(rng):
    S = sp.random_array((2000, 10**6), density=5e-5, format="csr", rng=rng)
    assert peak_bytes(lambda: mathops.kneighbors(S, k=3, metric="cosine", workers=4)) < 120 * S.nnz


def test_time_work_counts_each_thread_once(rng):
    call = functools.partial(mathops.pdist, rng.random((1500, 100)), 1.7)
    seconds, worked = runtime.time_work(functools.partial(call, workers=1))
    assert 0 < worked <= seconds
    seconds, worked = runtime.time_work(functools.partial(call, workers=3))
    assert seconds < worked <= 3 * seconds


class TestThreadCount:
    def test_small_work_is_serial(self):
        assert threads.thread_count(None, 1000) == threads.thread_count(8, 1000) == 1

    def test_workers(self, monkeypatch):
        monkeypatch.setattr(threads, "available_threads", lambda: 6)
        counts = [threads.thread_count(workers, 1e12) for workers in (None, -1, -2, -6, 9, 10**9)]
        assert counts == [6, 6, 5, 1, 9, threads.MOST_THREADS]

    @pytest.mark.skipif(not runtime.OPENMP, reason="it sees only OpenMP's threads")
    def test_threadpoolctl(self):
        default = threads.thread_count(None, 1e12)
        with threadpool_limits(1):
            assert threads.thread_count(None, 1e12) == 1
        assert threads.thread_count(None, 1e12) == default

    @on_linux
    def test_limits_decide_whether_threads_start(self):
        code = """
            import os, numpy as np, mathops
            {limit}
            before = len(os.listdir("/proc/self/task"))
            mathops.pdist(np.ones((3000, 9)), workers={workers})
            print(len(os.listdir("/proc/self/task")) - before)
        """
        pin = "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"
        limit = "import threadpoolctl; threadpoolctl.threadpool_limits(1)"
        assert run_python(code.format(limit="", workers=3)) == "2"
        assert run_python(code.format(limit="", workers=None), OMP_NUM_THREADS="1") == "0"
        assert run_python(code.format(limit=pin, workers=None)) == "0"
        if runtime.OPENMP:
            assert run_python(code.format(limit=limit, workers=None)) == "0"

    @on_linux
    def test_the_team_is_kept_between_steps(self):
        code = """
            import os, numpy as np, mathops
            from mathops._base import threads
            threads.NANOSECONDS_PER_THREAD = 1e-3
            X = np.random.default_rng(0).random((600, 20))
            mathops.linkage(X, "average", workers=6)
            team = sorted(os.listdir("/proc/self/task"))
            mathops.linkage(X, "average", workers=6)
            print(team == sorted(os.listdir("/proc/self/task")))
        """
        assert run_python(code) == "True"

    @on_linux
    @pytest.mark.skipif(not runtime.OPENMP, reason="only OpenMP binds threads")
    def test_bound_threads_are_all_used(self):
        code = "from mathops._base import threads; print(threads.available_threads())"
        cores, free = sorted(os.sched_getaffinity(0)), run_python(code)
        assert run_python(code, OMP_PROC_BIND="true") == free
        assert run_python(code, OMP_PLACES="cores") == free
        assert run_python(code, GOMP_CPU_AFFINITY=" ".join(map(str, cores))) == free
        assert run_python(code, OMP_PLACES=f"{{{cores[0]}}}") == "1"

    @on_linux
    @pytest.mark.skipif(IS_SANITIZED, reason="AddressSanitizer needs unlimited address space")
    @pytest.mark.parametrize("stack", ["8M", "30000", "1G"])
    def test_fewer_threads_run_when_not_all_can_start(self, stack):
        code = """
            import resource, numpy as np, mathops
            X = np.random.default_rng(0).random((1500, 64))
            expected = mathops.pdist(X, workers=1)
            used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (used + 2**27, resource.RLIM_INFINITY))
            for workers in 64, 2, 64, 64, 64, 64:
                assert np.array_equal(mathops.pdist(X, workers=workers), expected)
            print(len(np.ones(2**21)))  # the threads have left room
        """
        assert run_python(code, OMP_STACKSIZE=stack) == str(2**21)


def test_import_is_light():
    code = """
        import sys, mathops
        mathops.sparse.relu, mathops.pdist([[1], [2]])
        heavy = {"scipy", "numba", "cupy", "torch", "dask", "tqdm", "narwhals", "sklearn"}
        print(heavy & set(sys.modules))
    """
    assert run_python(code) == "set()"


def test_a_slow_build_says_so(capsys):
    mathops.show_config()
    printed = capsys.readouterr().out
    assert ("its own threads" in printed) == (not runtime.OPENMP)
    assert ("Warning: This build has no " in printed) == bool(runtime.VECTOR_SHORTFALL)
    if len(runtime.supported_targets()) > 1:
        assert "loops" not in printed


def test_cpu_target_can_be_chosen():
    code = "import mathops; mathops.show_config()"
    assert "CPU target: baseline" in run_python(code, MATHOPS_CPU_TARGET="baseline")
    with pytest.raises(AssertionError, match=r"MATHOPS_CPU_TARGET is 'mmx'.*baseline"):
        run_python(code, MATHOPS_CPU_TARGET="mmx")
