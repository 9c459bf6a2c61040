"""The limits of a container, read from a copy of the files that Linux shows."""

import math
import sys

import numpy as np
import pytest

import mathops
from mathops._base import cgroups, memory, threads


@pytest.mark.parametrize(
    "read, groups, files, limit",
    [
        (cgroups.cores, "0::/a/b", {"a/cpu.max": "250000 100000", "a/b/cpu.max": "max 100000"}, 3),
        *(
            (
                cgroups.cores,
                f"4:{controllers}:/a",
                {f"cpu,cpuacct/cpu.cfs_{n}_us": "9" for n in ("quota", "period")},
                1,
            )
            for controllers in ("cpu,cpuacct", "cpuacct,cpu")
        ),
        (cgroups.cores, "0::/", {"cpu.max": "max 100000"}, math.inf),
        (cgroups.memory, "0::/a/b", {"a/memory.max": "4096", "a/b/memory.max": "8192"}, 4096),
        (cgroups.memory, "4:memory:/a", {"memory/a/memory.limit_in_bytes": "4096"}, 4096),
        (cgroups.memory, "0::/", {"memory.max": "max"}, math.inf),
    ],
)
def test_the_tightest_limit(tmp_path, read, groups, files, limit):
    contents = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": groups, **contents}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert read(tmp_path) == limit


def test_a_quota_limits_the_threads(monkeypatch):
    monkeypatch.setattr(cgroups, "cores", lambda: 1)
    assert threads.thread_count(None, 1e12) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has control groups")
def test_what_exceeds_a_containers_memory_is_refused(monkeypatch):
    monkeypatch.setattr(cgroups, "memory", lambda: 0)
    swap = memory.total_memory()
    monkeypatch.setattr(cgroups, "memory", lambda: 2**30)
    assert memory.total_memory() == 2**30 + swap
    X = np.zeros((math.isqrt((2**30 + swap) // 4) + 2, 1))
    for call in mathops.pdist, lambda X: mathops.linkage(X, "average"):
        with pytest.raises(MemoryError, match="GB, which cannot be allocated"):
            call(X)
