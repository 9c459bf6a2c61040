"""Building task graphs: inputs, tree merges, a shuffle and the lazy results."""

import itertools
import math
import uuid
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import dask.array as da
import numpy as np
from dask.array.core import Array as ArrayOfTasks
from dask.core import flatten
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Alias, DataNode, Task, TaskRef
from dask.tokenize import tokenize
from numpy.typing import NDArray

from mathops._base.device import gpu_library
from mathops._base.frames import is_table
from mathops._base.reader import as_array
from mathops._base.validation import is_sparse
from mathops._sparse_input.read import read_rows

from ._sizes import Chunks, chunk_bytes

# The result of a task, as an argument of another.
Ref: TypeAlias = Any
# Columns of equal length. In a shuffle the first says which part each row goes to.
Table: TypeAlias = tuple[NDArray[Any], ...]

FAN = 8  # the most inputs of one merge, and outputs of one split


def as_dask(
    x: Any,
    name: str,
    read: Callable[[Any, str], NDArray[Any]] = as_array,
    *,
    needs_sizes: bool = True,
) -> Any:
    """Return a Dask array with no empty chunks, if their sizes are known.

    What is in memory goes through `read` now. What is stored or lazy stays unread.
    """
    _refuse_query_planning()
    _refuse_gpu(x, name)
    if is_sparse(x):
        return da.from_array(as_sliceable(x, name), chunks=-1, asarray=False)
    if hasattr(type(x), "to_dask_array"):
        raise TypeError(f"{name} is a Dask frame; pass {name}.to_dask_array(lengths=True)")
    if type(x).__module__.startswith("xarray.") and hasattr(x, "dtype"):
        # Its values may be unread, so they cannot go into a name as in `from_memory`.
        x = (x if x.chunks else x.chunk(_default_chunks(x), token=uuid.uuid4().hex)).data
    elif _is_stored(x):
        meta = np.empty((0,) * len(x.shape), x.dtype)  # or Dask would read a slice to find it
        x = da.from_array(x, _default_chunks(x), meta=meta)
    if not isinstance(x, da.Array):
        return from_memory(read(x, name))
    _refuse_gpu(x._meta, name)
    if math.isnan(x.size):
        if needs_sizes:
            raise ValueError(
                f"{name} has unknown chunk sizes; call {name}.compute_chunk_sizes() first"
            )
        return x
    if not x.size:
        return da.from_array(np.empty(x.shape, x.dtype), chunks=-1)
    return x.rechunk(tuple(tuple(filter(None, axis)) for axis in x.chunks))


def from_memory(values: NDArray[Any]) -> Any:
    """Return a Dask array whose name no array of other values has."""
    name = f"array-{tokenize(_identity(values))}"
    return da.from_array(values, _default_chunks(values), name=name)


def _identity(x: Any) -> Any:
    """Add what Dask's tokens leave out: strides, field names, and the lengths of strings."""
    if isinstance(x, dict):
        return {key: _identity(value) for key, value in x.items()}
    if isinstance(x, list | tuple):
        return type(x).__name__, *map(_identity, x)
    if not isinstance(x, np.ndarray):
        return x
    return x, x.strides, repr(x.dtype), repr(x.tolist()) if x.dtype.hasobject else None


def _refuse_query_planning() -> None:
    """With query planning, Dask has no public way to make an array from a task graph."""
    if da.Array is not ArrayOfTasks:
        raise NotImplementedError(
            "mathops.dask does not work with Dask's array.query-planning. Before dask.array is "
            "first imported, call dask.config.set({'array.query-planning': False}), or set "
            "DASK_ARRAY__QUERY_PLANNING=False in the environment"
        )


def _refuse_gpu(block: Any, name: str) -> None:
    if (library := gpu_library(block)) is not None:
        raise ValueError(
            f"{name} holds {library} data on a GPU, but mathops.dask runs on the host; copy it "
            f"there first, as {name}.to_backend('numpy') does for a Dask array of CuPy blocks"
        )


def read_compared(x: Any, name: str) -> NDArray[Any]:
    """Read values that will be compared, for a function that honours a mask."""
    return as_array(x, name, exact=True, keep_mask=True)


def _is_stored(x: Any) -> bool:
    """Tell an array that is read by slices, as those of Zarr, h5py and netCDF are."""
    if is_table(x) or isinstance(x, np.generic) or hasattr(x, "__array_function__"):
        return False
    has_type = isinstance(getattr(x, "dtype", None), np.dtype)
    return has_type and hasattr(x, "__getitem__") and bool(getattr(x, "shape", ()))


def _default_chunks(x: Any) -> Any:
    return -1 if x.dtype.hasobject or 0 in x.shape else "auto"  # Dask cannot size those


def as_sliceable(block: Any, name: str) -> Any:
    """Convert a sparse matrix to CSR. Dask slices its blocks, which not every format allows."""
    return read_rows(block, name, 1).to_scipy() if is_sparse(block) and block.ndim == 2 else block


def starts_of(chunks: Sequence[int]) -> list[int]:
    """Return where each chunk starts, and where the last one ends."""
    return [0, *itertools.accumulate(chunks)]


def ranges_of(chunks: Sequence[int]) -> list[range]:
    return [range(start, stop) for start, stop in itertools.pairwise(starts_of(chunks))]


def with_rows(x: Any, chunks: Chunks) -> Any:
    """Rechunk into blocks of whole rows. The "p2p" method cannot move sparse blocks."""
    return x.rechunk((chunks, *x.shape[1:]), method="tasks")


class Graph:
    """The tasks of one call. Equal calls get equal names, so `arguments` must be all of them."""

    def __init__(self, label: str, *arguments: Any) -> None:
        _refuse_query_planning()
        self.label, self.token = f"mathops-{label}", tokenize(chunk_bytes(), _identity(arguments))
        self.tasks: dict[Any, Any] = {}
        self.inputs: list[Any] = []

    def blocks(self, array: Any) -> list[Ref]:
        self.inputs.append(array)
        return [TaskRef(key) for key in flatten(array.__dask_keys__())]

    def add(self, function: Callable[..., Any], *args: Any) -> Ref:
        step = getattr(function, "__name__", "step").strip("_")
        key = f"{self.label}-{step}-{self.token}", len(self.tasks)
        self.tasks[key] = Task(key, function, *args)
        return TaskRef(key)

    def hold(self, value: Any) -> Ref:
        """Store a value once, for many tasks to refer to."""
        key = f"{self.label}-value-{self.token}", len(self.tasks)
        self.tasks[key] = DataNode(key, value)
        return TaskRef(key)

    def merge(self, function: Callable[..., Any], parts: list[Ref], *first: Any) -> Ref:
        """Reduce by a tree of calls to ``function(*first, *neighbouring_parts)``, in order."""
        while len(parts) > 1:
            parts = [self.add(function, *first, *group) for group in _groups(parts, FAN)]
        return parts[0]

    def shuffle(self, tables: list[Ref], parts: range) -> list[list[Ref]]:
        """Return, for each part, tables that together hold all its rows.

        It goes in stages, so that tasks grow as ``tables * log(parts)``.
        """
        if len(parts) == 1:
            return [tables]
        ranges = _groups(parts, math.ceil(len(parts) / FAN))
        result = []
        for some in ranges:
            selected = [self.add(_select, table, some.start, some.stop) for table in tables]
            joined = [self.add(join_tables, *group) for group in _groups(selected, len(ranges))]
            result += self.shuffle(joined, some)
        return result

    def to_array(self, blocks: list[Ref], chunks: tuple[tuple[Any, ...], ...], meta: Any) -> Any:
        """Make an array of blocks in row-major order."""
        name = self._name_after(blocks[0])
        places = itertools.product(*(range(len(axis)) for axis in chunks))
        aliases = {(name, *place): block for place, block in zip(places, blocks, strict=True)}
        return da.Array(self._finish(name, aliases), name, chunks, meta=meta)

    def to_delayed(self, result: Ref) -> Any:
        name = self._name_after(result)
        return Delayed(name, self._finish(name, {name: result}))

    def _name_after(self, block: Ref) -> str:
        """Name one of the call's results."""
        return f"{self.label}-{tokenize(block.key)}"

    def _finish(self, name: str, results: dict[Any, Ref]) -> Any:
        layer = self.tasks | {key: Alias(key, result.key) for key, result in results.items()}
        return HighLevelGraph.from_collections(name, layer, dependencies=self.inputs)


def _groups(items: Any, size: int) -> list[Any]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def _select(table: Table, start: int, stop: int) -> Table:
    is_selected = (table[0] >= start) & (table[0] < stop)
    return tuple(column[is_selected] for column in table)


def join_tables(*tables: Table) -> Table:
    return tuple(
        (np.ma if any(map(np.ma.isMaskedArray, columns)) else np).concatenate(columns)
        for columns in zip(*tables, strict=True)
    )
