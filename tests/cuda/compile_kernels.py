"""Compiles recorded launches to PTX and assembles them. Run by test_cuda_compile.py.

It needs a process of its own, since one that uses the simulator cannot compile.
"""

import importlib
import inspect
import multiprocessing
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

CAPABILITY = (9, 0)
MOST_PROCESSES = 4


def find_ptxas():
    wheels = importlib.import_module("nvidia").__path__
    found = [path for folder in wheels for path in Path(folder).glob("*/bin/ptxas*")]
    return found[0] if found else shutil.which("ptxas")


def compile_launch(module, name, options, kinds):
    """Return the PTX of a kernel, and what the assembler says about it."""
    from mathops._cuda.compiler import Kernel

    factory = inspect.unwrap(getattr(importlib.import_module(module), name))
    ptx = Kernel(factory, options).ptx(kinds, CAPABILITY)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.ptx").write_text(ptx)
        command = [find_ptxas(), "-v", "-arch=sm_{}{}".format(*CAPABILITY), "kernel.ptx"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    return ptx, done.stderr


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    launches = pickle.loads((folder / "launches").read_bytes())
    with multiprocessing.get_context("spawn").Pool(min(os.cpu_count(), MOST_PROCESSES)) as pool:
        compiled = pool.starmap(compile_launch, launches, chunksize=1)
    (folder / "compiled").write_bytes(pickle.dumps(dict(zip(launches, compiled, strict=True))))
