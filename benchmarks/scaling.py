"""Measure how the headline jobs gain from more threads.

    python -m benchmarks.scaling [JOB ...]

Each line has a job's time on one thread, its speed-up on more, and its serial share: the part of
its work during which one of two threads is idle. Two cores can measure that share, and it bounds
the speed-up on any number. Run it with nothing else running.
"""

import argparse
import functools
import math
import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np

import mathops
from benchmarks import data
from mathops._base.runtime import time_work
from mathops._base.threads import available_threads

REPEATS = 11
MANY_CORES = 16


def cells(count: int, width: int) -> Any:
    return data.cells(count, width)[0]


def numbers(count: int) -> Any:
    return np.random.default_rng(0).integers(count // 4, size=count)


def texts(count: int) -> Any:
    return (numbers(count) * 7919).astype(np.dtypes.StringDType())


def arrow_texts(count: int) -> Any:
    import pyarrow  # only this job needs it, and it comes last

    return pyarrow.array(texts(count).tolist())


# Each job's function, its input, and its other arguments.
JOBS: dict[str, tuple[Callable[..., Any], Callable[[], Any], dict[str, Any]]] = {
    "pdist": (mathops.pdist, lambda: data.normal((8000, 128)), {}),
    "nearest/points": (mathops.kneighbors, lambda: data.uniform(1_000_000), {"k": 10}),
    "nearest/own-row": (
        mathops.kneighbors,
        lambda: data.uniform(1_000_000),
        {"k": 10, "include_self": True},
    ),
    "nearest/cells": (mathops.kneighbors, lambda: cells(100_000, 50), {"k": 15}),
    "nearest/embeddings": (mathops.kneighbors, lambda: data.embeddings(30_000), {"k": 15}),
    "nearest/many": (mathops.kneighbors, lambda: cells(6000, 50), {"k": 2000}),
    "nearest/tfidf": (
        mathops.kneighbors,
        lambda: data.name_trigrams(50_000),
        {"k": 10, "metric": "cosine"},
    ),
    "nearest/fingerprints": (
        mathops.kneighbors,
        lambda: data.fingerprints(30_000),
        {"k": 10, "metric": "jaccard", "packed_bits": 2048},
    ),
    "radius/points": (mathops.radius_neighbors, lambda: data.uniform(300_000), {"radius": 0.03}),
    "index/embeddings": (mathops.NeighborIndex, lambda: data.embeddings(100_000), {}),
    "linkage/single": (mathops.linkage, lambda: data.clumps(500_000), {"method": "single"}),
    "linkage/average": (mathops.linkage, lambda: cells(10_000, 32), {"method": "average"}),
    "linkage/ward": (mathops.linkage, lambda: cells(20_000, 32), {"method": "ward"}),
    "linkage/centroid": (mathops.linkage, lambda: cells(8000, 32), {"method": "centroid"}),
    "dbscan": (mathops.dbscan, lambda: data.clumps(1_000_000), {"eps": 0.001}),
    "hdbscan": (mathops.hdbscan, lambda: data.clumps(500_000), {"min_cluster_size": 10}),
    "farthest/cells": (mathops.farthest_points, lambda: cells(100_000, 50), {"count": 4000}),
    "farthest/points": (mathops.farthest_points, lambda: data.uniform(1_000_000), {"count": 4000}),
    "histogram": (
        mathops.distance_histogram,
        lambda: data.uniform(20_000),
        {"bins": np.linspace(0, 2, 50)},
    ),
    "kernel_sums": (mathops.kernel_sums, lambda: cells(30_000, 50), {"bandwidth": 15}),
    "unique/numbers": (mathops.unique, lambda: numbers(20_000_000), {"return_inverse": True}),
    "unique/text": (mathops.unique, lambda: texts(2_000_000), {"return_inverse": True}),
    "unique/arrow": (mathops.unique, lambda: arrow_texts(2_000_000), {"return_inverse": True}),
}


def best_run(call: Callable[..., Any], workers: int) -> tuple[float, float]:
    """Return the least seconds of several runs, and the median ratio of idle to working time."""
    runs = [time_work(functools.partial(call, workers=workers)) for _ in range(REPEATS)]
    seconds, worked = np.transpose(runs)
    return seconds.min(), np.median(workers * seconds / worked - 1)


def measure(name: str, thread_counts: list[int]) -> str:
    function, make_input, options = JOBS[name]
    call = functools.partial(function, make_input(), **options)
    runs = {workers: best_run(call, workers) for workers in [1, *thread_counts]}
    speed_ups = "".join(f"{runs[1][0] / runs[workers][0]:8.2f}" for workers in thread_counts)
    share = min(max(runs[2][1], 0), 1)
    bound = 1 / (share + (1 - share) / MANY_CORES)
    return f"{name:22}{runs[1][0]:8.2f}{speed_ups}{share:8.1%}{bound:12.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("prefixes", nargs="*", default=[""], metavar="JOB", help=", ".join(JOBS))
    prefixes, cores = tuple(parser.parse_args().prefixes), available_threads()
    if cores < 2:
        parser.error("it needs two cores")
    thread_counts = sorted({cores, *(2**power for power in range(1, int(math.log2(cores)) + 1))})
    counts = "".join(f"{workers:8}" for workers in thread_counts)
    print(f"{'job':22}{'seconds':>8}{counts}{'serial':>8}{f'bound on {MANY_CORES}':>12}")
    # OpenMP reads this as it loads. Two threads that shared a core would both seem to work.
    os.environ["OMP_PROC_BIND"] = "true"
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        for name in (name for name in JOBS if name.startswith(prefixes)):
            print(process.submit(measure, name, thread_counts).result(), flush=True)


if __name__ == "__main__":
    main()
