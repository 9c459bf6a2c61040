import collections
import functools
import pkgutil
import signal
import threading
import zlib

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from ways import WAYS

from mathops._base import runtime, threads
from mathops._distance.cpu import plan, tuning
from mathops._pairs.choose import contenders
from mathops._pairs.plan import Plan

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")

QUICK_CASES = 2  # of each test, under --quick
# These start interpreters of their own.
NOT_QUICK = "test_paths_in_a_process.py", "test_process.py", "test_typing.py"
# The functions that take the engine's `producers`, as their callers know them.
TAKE_PRODUCERS = {
    "nearest": "mathops._neighbors.cpu.nearest.find_nearest",
    "within": "mathops._neighbors.cpu.within.find_within",
    "prepare": "mathops._neighbors.run.prepare",
    "histogram": "mathops._statistics.api.count_distances",
    "single": "mathops._cluster.hierarchy.span_rows",
}


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="run only a few cases of each test")
    parser.addoption("--seeds", default="1", help="the stress tests' seeds: COUNT or START:STOP")


def pytest_collection_modifyitems(config, items):
    """Under --quick, keep the same scattered sample of each test's cases on every run."""
    if not config.getoption("--quick", False):
        return
    cases = collections.defaultdict(list)
    for item in sorted(items, key=lambda item: zlib.crc32(item.name.encode())):
        if item.path.name not in NOT_QUICK:
            cases[item.nodeid.partition("[")[0]].append(item)
    kept = {item for same_test in cases.values() for item in same_test[:QUICK_CASES]}
    config.hook.pytest_deselected(items=[item for item in items if item not in kept])
    items[:] = [item for item in items if item in kept]


# The other targets differ from these only in the screen, whose tests take them too.
PLAIN_TARGETS = [
    name for name in runtime.supported_targets() if not name.endswith(("vnni", "prod"))
]


@pytest.fixture(params=PLAIN_TARGETS)
def target(request):
    """Run the test on each CPU target that this machine supports."""
    default = runtime.target_name()
    runtime.use_target(request.param)
    yield request.param
    runtime.use_target(default)


@pytest.fixture
def eager_threads(monkeypatch):
    """Make `workers=n` start n threads, however small the work."""
    monkeypatch.setattr(threads, "NANOSECONDS_PER_THREAD", 1e-3)


@pytest.fixture
def fast_forms(monkeypatch):
    """Plan small problems as large ones, and take the fast forms whatever the sample says.

    Return a set that collects the forms which then run, each as "form of core".
    """
    used, make_source = set(), plan.Plan.source

    def record(self):
        used.add(f"{self.spec.form.name} of {self.spec.form.core or self.spec.core}")
        return make_source(self)

    monkeypatch.setattr(plan.Plan, "source", record)
    monkeypatch.setattr(tuning, "LARGE_WORK", 0)
    monkeypatch.setattr(tuning, "FEWEST_LARGE_ROWS", 0)
    monkeypatch.setattr(tuning, "FEWEST_DOT_COLUMNS", 0)
    monkeypatch.setattr(tuning, "FEWEST_WHITENED_TERMS", 0)
    monkeypatch.setattr(tuning, "MOST_REDONE", 1)
    return used


@pytest.fixture
def only(monkeypatch):
    """Return a function that names the way of all later jobs. One that it cannot run raises."""

    def use(way):
        for job, name in TAKE_PRODUCERS.items():
            function = functools.partial(pkgutil.resolve_name(name), producers=[WAYS[way][job]])
            monkeypatch.setattr(name, function)

    return use


@pytest.fixture
def chosen(monkeypatch):
    """Collect the name of the producer that each search, or each part of one, is planned for."""
    names = []

    def record(*arguments):
        for producer in contenders(*arguments):
            yield producer
        names.append(type(producer).__name__)

    monkeypatch.setattr("mathops._pairs.plan.contenders", record)
    return names


@pytest.fixture
def small_sections(monkeypatch):
    """Give a search no scratch beyond its share. Return a list of its sections' starts."""
    starts, section = [], Plan.section
    monkeypatch.setattr("mathops._neighbors.cpu.nearest.SMALL_SCRATCH", 0)
    monkeypatch.setattr(Plan, "section", lambda plan, *x: starts.append(x[0]) or section(plan, *x))
    return starts


@pytest.fixture
def progress_bars(monkeypatch):
    """Collect the pairs that each progress bar has counted, and its total, as it closes."""
    from tqdm.auto import tqdm

    closed = []
    monkeypatch.setattr(tqdm, "monitor_interval", 0)  # its thread would outlive the test
    monkeypatch.setattr(tqdm, "__exit__", lambda bar, *_: closed.append((bar.n, bar.total)))
    return closed


@pytest.fixture
def interrupt():
    """Return a function that makes an endless call, and checks that Ctrl-C ends it."""
    timer = threading.Timer(0.05, signal.raise_signal, [signal.SIGINT])

    def run(call):
        with pytest.raises(KeyboardInterrupt):  # noqa: PT012, as the signal may come at once
            timer.start()
            call()

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield run
    timer.cancel()
    signal.signal(signal.SIGINT, previous)


@pytest.fixture
def rng():
    return np.random.default_rng(0)
