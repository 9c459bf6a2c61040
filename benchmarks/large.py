"""Measure the time and peak memory of jobs whose distance matrix could not be stored.

    python -m benchmarks.large [JOB ...]

It needs the group ``peers``, and Linux. Each job runs once, in a process of its own, whose peak
includes Python and the input. The manual's table is rewritten for the jobs that ran, and keeps
the others if they ran on the same machine.
"""

import argparse
import csv
import math
import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import mathops
from benchmarks import data
from benchmarks.comparison import report, searches

HEADER = ["Job", "Library", "Seconds", "Peak, GB"]


def measured(call: Callable[[], Any]) -> tuple[Any, list[str]]:
    """Return the result, and the table's cells for the time and the process's peak so far."""
    import resource

    start = time.perf_counter()
    result = call()
    seconds = time.perf_counter() - start
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return result, [report.rounded(seconds), report.rounded(peak / 1e9)]


def exact_graph(scale: float) -> list[str]:
    X = data.cells(round(1_000_000 * scale), 50)[0]
    _, cells = measured(lambda: mathops.kneighbors(X, k=searches.GRAPH_K))
    return [
        f"{searches.GRAPH_K} nearest, {len(X):,} x 50 float32 single-cell rows",
        "mathops",
        *cells,
    ]


def approximate_graph(scale: float, kept: int = searches.GRAPH_K + 1) -> list[str]:
    """The recall is that of the first 10,000 rows."""
    X = data.cells(round(1_000_000 * scale), 50)[0]
    searches.descend(X)  # to compile it; from a million rows on it takes a path of its own
    found, cells = measured(lambda: searches.descend(X, kept))
    exact = searches.without_self(mathops.kneighbors(X[:10_000], X, k=searches.GRAPH_K + 1))
    recall = searches.recall_of(exact, searches.without_self(found)[:10_000])
    title = f"{searches.GRAPH_K} nearest, {len(X):,} x 50 float32 single-cell rows"
    return [title, f"pynndescent, n_neighbors={kept} ({recall:.1%} recall)", *cells]


def tuned_graph(scale: float) -> list[str]:
    return approximate_graph(scale, 48)


def ward(scale: float) -> list[str]:
    X = data.cells(round(200_000 * scale), 32)[0]
    _, cells = measured(lambda: mathops.linkage(X, "ward"))
    return [f"Ward linkage, {len(X):,} x 32 float32 single-cell rows", "mathops", *cells]


def single(scale: float) -> list[str]:
    X = data.clumps(round(5_000_000 * scale))
    _, cells = measured(lambda: mathops.linkage(X, "single"))
    return [f"Single linkage, {len(X):,} clumped points in 3-D", "mathops", *cells]


def dbscan(scale: float) -> list[str]:
    """Each point has about 20 within `eps`."""
    X = data.uniform(round(10_000_000 * scale), 2)
    _, cells = measured(lambda: mathops.dbscan(X, math.sqrt(20 / math.pi / len(X)), min_samples=10))
    return [f"DBSCAN, {len(X):,} uniform points in the plane", "mathops", *cells]


def hdbscan(scale: float) -> list[str]:
    X = data.clumps(round(2_000_000 * scale))
    _, cells = measured(lambda: mathops.hdbscan(X, min_cluster_size=10))
    return [f"HDBSCAN, {len(X):,} clumped points in 3-D", "mathops", *cells]


def topics(scale: float) -> list[str]:
    X = data.embeddings(round(100_000 * scale))
    _, cells = measured(lambda: mathops.hdbscan(X, min_cluster_size=10, metric="cosine"))
    return [f"HDBSCAN, {len(X):,} x 384 float32 embeddings, cosine", "mathops", *cells]


JOBS = {
    job.__name__: job
    for job in (exact_graph, approximate_graph, tuned_graph, ward, single, dbscan, hdbscan, topics)
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=", ".join(JOBS))
    parser.add_argument("--scale", type=float, default=1, help="a factor for the numbers of rows")
    parser.add_argument("--output", type=Path, default=report.MANUAL, metavar="FOLDER")
    arguments = parser.parse_args()
    if unknown := set(arguments.jobs) - JOBS.keys():
        parser.error(f"there is no job {unknown.pop()!r}; the jobs are {', '.join(JOBS)}")

    path = arguments.output / "large.csv"
    path.parent.mkdir(parents=True, exist_ok=True)
    machine_path = arguments.output / "large_machine.txt"
    machine = report.describe_machine().partition(";")[0] + ".\n"  # without the packages
    is_same_machine = machine_path.exists() and machine_path.read_text() == machine
    lines = list(csv.reader(path.read_text().splitlines()[1:])) if is_same_machine else []
    for name in arguments.jobs or JOBS:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            line = process.submit(JOBS[name], arguments.scale).result()
        print(*line, sep=" | ", flush=True)
        lines = sorted([line, *(old for old in lines if _identity(old) != _identity(line))])
        report.write_csv(path, HEADER, lines)
        machine_path.write_text(machine)


def _identity(line: list[str]) -> tuple[str, str]:
    """Return a line's job and library, without the recall."""
    return line[0], line[1].partition(" (")[0]


if __name__ == "__main__":
    main()
