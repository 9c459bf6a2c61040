"""Decides how many threads a call uses."""

import operator
import os

from . import cgroups, runtime

# Waking a thread takes tens of microseconds, so each must be given more work than that.
NANOSECONDS_PER_THREAD = 50_000

# Threads far beyond the cores only cost memory, so a huge request is cut down.
MOST_THREADS = max(64, os.cpu_count() or 1)


def thread_count(workers: int | None, nanoseconds: float) -> int:
    """Check `workers`, and return the threads for about this much work on one core."""
    useful = int(nanoseconds // NANOSECONDS_PER_THREAD)
    if workers is None:
        return 1 if useful <= 1 else min(useful, available_threads())
    try:
        count = operator.index(workers)
    except TypeError:
        raise TypeError(f"workers must be an integer or None, got {workers!r}") from None
    if count == 0:
        raise ValueError("workers must not be 0; use None or -1 for all cores")
    if count < 0:
        available = available_threads()
        if count < -available:
            raise ValueError(
                f"workers must be at least {-available}, as {available} cores are "
                f"available; got {count}"
            )
        count += available + 1
    return max(1, min(count, useful, MOST_THREADS))


def check_workers(workers: int | None) -> None:
    """Refuse a bad `workers` on a path that starts no threads."""
    thread_count(workers, 0)


def available_threads() -> int:
    """Count the cores that this thread may use now."""
    if hasattr(os, "sched_getaffinity"):
        cores = len(os.sched_getaffinity(0))
    else:
        cores = os.cpu_count() or 1
    # OpenMP pins the calling thread when it binds threads, so the affinity then shows one place.
    return int(min(runtime.bound_cores() or cores, runtime.thread_limit(), cgroups.cores()))
