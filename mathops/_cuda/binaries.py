"""Assembles kernels, and keeps them on disk for later processes. This needs no GPU.

Numba's own cache would miss a change to a function in another file, and fail on a damaged entry.
"""

import contextlib
import functools
import hashlib
import os
import re
import sys
import zlib
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from cuda.bindings import nvjitlink
from cuda.core import Linker, LinkerOptions, ObjectCode
from cuda.core.utils import FileStreamProgramCache
from cuda.pathfinder import load_nvidia_dynamic_lib

PACKAGE = Path(__file__).parents[1]
_NO_CACHE = OSError, RuntimeError  # the second if the user has no home folder


class Binary(NamedTuple):
    entry: str  # the kernel's symbol
    cubin: bytes


def binary_of(description: str, capability: int, make_ptx: Callable[[], str]) -> Binary:
    """Return the kernel that `description` tells from all others, compiling it if need be."""
    key = repr((_origin(), capability, description))
    with contextlib.suppress(KeyError, zlib.error, *_NO_CACHE):
        entry, _, cubin = zlib.decompress(FileStreamProgramCache()[key]).partition(b"\n")
        return Binary(entry.decode(), cubin)

    ptx = make_ptx()
    binary = Binary(re.findall(r"\.entry (\w+)", ptx)[0], assemble(ptx, capability)[0])
    with contextlib.suppress(*_NO_CACHE):
        # Compressed for its checksum: the driver would run a damaged kernel.
        FileStreamProgramCache()[key] = zlib.compress(binary.entry.encode() + b"\n" + binary.cubin)
    return binary


def assemble(ptx: str, capability: int) -> tuple[bytes, str]:
    """Return machine code, and the assembler's report on its registers.

    The driver could assemble PTX too, but not that of a toolkit newer than itself.
    """
    options = LinkerOptions(arch=f"sm_{capability}", ptxas_options=["-v"], no_cache=True)
    with contextlib.closing(Linker(ObjectCode.from_ptx(ptx.encode()), options=options)) as linker:
        return linker.link("cubin").code, linker.get_info_log()


@functools.cache
def _origin() -> tuple[object, ...]:
    """Identify the sources and the tools, so that no kernel outlives a change to them."""
    sources = hashlib.sha256()
    for path in sorted(PACKAGE.rglob("*.py")):
        sources.update(path.read_bytes())
    compilers = [metadata.version(name) for name in ("numba", "numba-cuda", "llvmlite")]
    python = sys.version_info[:2]  # Numba reads its bytecode
    return sources.hexdigest(), python, compilers, _nvvm_file(), nvjitlink.version()


def _nvvm_file() -> tuple[int, int]:
    """Tell libNVVM by its file, since the version that it reports outlasts its releases."""
    status = os.stat(load_nvidia_dynamic_lib("nvvm").abs_path)
    return status.st_size, status.st_mtime_ns
