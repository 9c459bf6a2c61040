"""Compiles recorded launches into the cache on disk. Run by test_cuda_compile.py.

It needs a process of its own, since one that uses the simulator cannot compile.
"""

import gc
import importlib
import multiprocessing
import os
import pickle
import sys
from pathlib import Path
from unittest import mock

import numpy as np

CAPABILITY = 90
MOST_PROCESSES = 4

gc.set_threshold(1_000_000)  # Numba makes millions of objects


def dot_tile_sizes():
    """A process that uses the simulator has smaller ones."""
    from mathops._distance.cuda import dot_tile

    return dot_tile.results_per_side(np.float32) ** 2, dot_tile.ACROSS, dot_tile.RUN_LENGTH


def compile_launch(module, name, options, kinds):
    """Return the PTX of a kernel, and what the assembler says about it."""
    from mathops._cuda import binaries

    seen, assemble = [], binaries.assemble

    def record(ptx, capability):
        cubin, report = assemble(ptx, capability)
        seen.append((ptx, report))
        return cubin, report

    with mock.patch.object(binaries, "assemble", record):
        getattr(importlib.import_module(module), name)(*options).binary(kinds, CAPABILITY)
    assert seen, f"{name} with {options} has the key of another kernel"
    return seen[0]


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    launches = pickle.loads((folder / "launches").read_bytes())
    with multiprocessing.get_context("spawn").Pool(min(os.cpu_count(), MOST_PROCESSES)) as pool:
        compiled = pool.starmap(compile_launch, launches, chunksize=1)
    (folder / "compiled").write_bytes(pickle.dumps(dict(zip(launches, compiled, strict=True))))
    (folder / "sizes").write_bytes(pickle.dumps(dot_tile_sizes()))
