"""The limits that a container or a job scheduler puts on this process, on Linux."""

import functools
import math
from collections.abc import Iterator
from pathlib import Path


@functools.cache
def cores(root: Path = Path("/")) -> float:
    """Round the tightest CPU quota up to whole cores. OpenMP ignores such quotas."""
    settings = _read(root, "cpu", ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"])
    quotas = (math.ceil(quota / period) for quota, period in settings if quota > 0 and period > 0)
    return min(quotas, default=math.inf)


@functools.cache
def memory(root: Path = Path("/")) -> float:
    """Return the bytes beyond which the process is swapped out or killed."""
    settings = _read(root, "memory", ["memory.max"], ["memory.limit_in_bytes"])
    return min((limit for (limit,) in settings), default=math.inf)


def _read(root: Path, controller: str, *versions: list[str]) -> Iterator[list[int]]:
    """Yield the numbers in each version's files, for the process's groups and their ancestors."""
    for folder in _folders(root, controller):
        for names in versions:
            try:
                yield [int(word) for name in names for word in (folder / name).read_text().split()]
            except (OSError, ValueError):  # no such file, or a limit of "max"
                continue


def _folders(root: Path, controller: str) -> Iterator[Path]:
    try:
        lines = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for line in lines:
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            # RHEL 7 lists "cpuacct,cpu", but mounts "cpu,cpuacct".
            mounts = {controllers, ",".join(sorted(controllers.split(",")))}
            group = Path(path.lstrip("/"))
            for folder in [group, *group.parents]:
                yield from (root / "sys/fs/cgroup" / mount / folder for mount in mounts)
