"""Compiles recorded launches to PTX and assembles them. Run by test_cuda_compile.py.

It needs a process of its own, since one that uses the simulator cannot compile.
"""

import importlib
import inspect
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

CAPABILITY = (9, 0)


def find_ptxas():
    wheels = importlib.import_module("nvidia").__path__
    found = [path for folder in wheels for path in Path(folder).glob("*/bin/ptxas*")]
    return found[0] if found else shutil.which("ptxas")


def compile_launch(module, name, options, kinds, folder):
    """Return the PTX of a kernel, and what the assembler says about it."""
    from mathops._cuda.compiler import Kernel

    factory = inspect.unwrap(getattr(importlib.import_module(module), name))
    ptx = Kernel(factory, options).ptx(kinds, CAPABILITY)
    source = folder / "kernel.ptx"
    source.write_text(ptx)
    architecture = "-arch=sm_{}{}".format(*CAPABILITY)
    command = [find_ptxas(), "-v", architecture, source, "-o", folder / "kernel.cubin"]
    return ptx, subprocess.run(command, capture_output=True, text=True, check=True).stderr


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    launches = pickle.loads((folder / "launches").read_bytes())
    compiled = {launch: compile_launch(*launch, folder) for launch in launches}
    (folder / "compiled").write_bytes(pickle.dumps(compiled))
