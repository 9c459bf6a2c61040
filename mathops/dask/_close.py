"""`allclose` of Dask arrays."""

import functools
from typing import Any

import dask.array as da
import numpy as np

import mathops
from mathops._base.names import match_names
from mathops._close.operands import defers_to_numpy, read_values

from ._graph import Graph, as_dask


def allclose(
    a: Any,
    b: Any,
    rtol: Any = 1e-5,
    atol: Any = 1e-8,
    equal_nan: bool = False,
    *,
    workers: int | None = 1,
) -> Any:
    """Compute `mathops.allclose` lazily.

    Parameters
    ----------
    a, b : dask.array.Array or array_like
        The arrays to compare. They broadcast against each other and against the tolerances.
    rtol, atol, equal_nan : optional
        See `mathops.allclose`.
    workers : int, optional
        The number of threads that each task uses. The default is 1, because Dask already
        runs many tasks at once.

    Returns
    -------
    dask.array.Array
        A 0-dimensional array, which computes to True if every entry is close.

    Examples
    --------
    >>> import dask.array as da
    >>> import mathops.dask
    >>> bool(mathops.dask.allclose(da.ones(10, chunks=3), 1 + 1e-9).compute())
    True
    """
    given = {"a": a, "b": b, "rtol": rtol, "atol": atol}
    if defers_to_numpy(*given.values()):
        return da.asarray(np.allclose(a, b, rtol, atol, equal_nan))
    given = match_names(given)
    # Python numbers stay as they are, since as arrays they would widen float32.
    numbers = {name: x for name, x in given.items() if type(x) in (bool, int, float, complex)}
    arrays = {
        name: as_dask(x, name, read_values) for name, x in given.items() if name not in numbers
    }
    try:
        aligned = da.broadcast_arrays(*arrays.values())
    except ValueError:
        shapes = ", ".join(f"{name} {x.shape}" for name, x in arrays.items())
        raise ValueError(f"the shapes do not broadcast: {shapes}") from None
    options = {**numbers, "equal_nan": equal_nan, "workers": workers}
    compare = functools.partial(_allclose_of_blocks, list(arrays), options)
    graph = Graph("allclose", arrays, options)
    parts = [
        graph.add(compare, *blocks) for blocks in zip(*map(graph.blocks, aligned), strict=True)
    ]
    result = graph.merge(_all, parts or [graph.add(compare)])
    return graph.to_array([result], (), np.empty((), bool))


def _allclose_of_blocks(names: list[str], options: dict[str, Any], *blocks: Any) -> np.bool_:
    return np.bool_(mathops.allclose(**dict(zip(names, blocks, strict=True)), **options))


def _all(*parts: np.bool_) -> np.bool_:
    return np.bool_(all(parts))
