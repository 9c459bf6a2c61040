"""Launches kernels on CuPy's current GPU and stream.

An argument is a C-contiguous array, an int, a NumPy scalar or a named tuple of these.
"""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from . import binaries, compiler
from .compiler import Kind
from .driver import xp


class Kernel:
    """A function to launch, compiled when first it meets each set of argument types."""

    def __init__(self, factory: Callable[..., Any], options: tuple[Any, ...]) -> None:
        self.factory, self.options = factory, options
        self.function = factory(*options)
        self._loaded: dict[tuple[int, tuple[Kind, ...]], Any] = {}

    def __call__(self, blocks: int, *arguments: Any) -> None:
        if not blocks:
            return
        blocks = min(blocks, compiler.MOST_BLOCKS)
        if compiler.SIMULATED:
            compiler.simulate(self.function, blocks, list(map(_with_flat_arrays, arguments)))
            return
        device, kinds = xp.cuda.Device(), kinds_of(arguments)
        if (device.id, kinds) not in self._loaded:
            binary, module = self.binary(kinds, int(device.compute_capability)), xp.cuda.Module()
            module.load(binary.cubin)
            self._loaded[device.id, kinds] = module.get_function(binary.entry)
        launch = self._loaded[device.id, kinds]
        launch((blocks,), (compiler.THREADS,), tuple(parameters_of(arguments)))

    def binary(self, kinds: tuple[Kind, ...], capability: int) -> binaries.Binary:
        description = self.factory.__module__, self.factory.__name__, self.options, kinds
        make_ptx = functools.partial(compiler.to_ptx, self.function, kinds, capability)
        return binaries.binary_of(repr(description), capability, make_ptx)


def kernel(factory: Callable[..., Any]) -> Callable[..., Kernel]:
    """Decorate a function that builds a kernel from options, which their `repr` must identify.

    ``factory(*options)(blocks, *arguments)`` then launches it.
    """

    @functools.cache
    @functools.wraps(factory)
    def build(*options: Any) -> Kernel:
        return Kernel(factory, options)

    return build


def kinds_of(arguments: Iterable[Any]) -> tuple[Kind, ...]:
    return tuple(map(_kind_of, arguments))


def _kind_of(value: Any) -> Kind:
    if isinstance(value, tuple):
        return type(value), kinds_of(value)
    if isinstance(value, int):
        return "scalar", np.dtype(np.int64)
    return "scalar" if isinstance(value, np.generic) else "pointer", value.dtype


def parameters_of(arguments: Iterable[Any]) -> Iterator[Any]:
    """Spread arguments out as Numba's kernels take them. CuPy passes an array as its address."""
    for value in arguments:
        if isinstance(value, tuple):
            yield from parameters_of(value)
        elif isinstance(value, np.complexfloating):
            yield from (value.real, value.imag)
        else:
            yield np.int64(value) if isinstance(value, int) else value


def _with_flat_arrays(value: Any) -> Any:
    if isinstance(value, tuple):
        return type(value)(*map(_with_flat_arrays, value))
    if isinstance(value, int | np.generic):
        return value
    assert value.flags.c_contiguous
    return value.flat
