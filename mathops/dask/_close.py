"""`allclose`, `unique` and `positive_negative_pair` of Dask arrays."""

import functools
import math
import operator
import zlib
from typing import Any

import dask.array as da
import numpy as np
from dask.array.utils import meta_from_array
from numpy.typing import DTypeLike, NDArray

from mathops._base.validation import as_array
from mathops._close import api as _close
from mathops._ranking import api as _ranking
from mathops._unique import api as _unique

from ._graph import FAN, Graph, Table, as_dask, chunk_bytes, join_tables, starts_of

SAMPLES_PER_PART = 32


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
        The values. They broadcast against each other and the tolerances.
    rtol, atol, equal_nan : optional
        As for `mathops.allclose`.
    workers : int, optional
        The threads of each task.

    Returns
    -------
    dask.array.Array
        One boolean.

    Examples
    --------
    >>> import dask.array as da
    >>> import mathops.dask
    >>> bool(mathops.dask.allclose(da.ones(10, chunks=3), 1 + 1e-9).compute())
    True
    """
    given = {"a": a, "b": b, "rtol": rtol, "atol": atol}
    # Python numbers stay as they are, since as arrays they would widen float32.
    numbers = {name: x for name, x in given.items() if type(x) in (bool, int, float, complex)}
    arrays = {
        name: as_dask(x, name, keeps_mask=True) for name, x in given.items() if name not in numbers
    }
    try:
        aligned = da.broadcast_arrays(*arrays.values())
    except ValueError:
        shapes = ", ".join(f"{name} {x.shape}" for name, x in arrays.items())
        raise ValueError(f"the shapes do not broadcast: {shapes}") from None
    options = {**numbers, "equal_nan": equal_nan, "workers": workers}
    compare = functools.partial(_allclose_of_blocks, list(arrays), options)
    graph = Graph("allclose")
    parts = [
        graph.add(compare, *blocks) for blocks in zip(*map(graph.blocks, aligned), strict=True)
    ]
    result = graph.merge(_all, parts or [graph.add(compare)])
    return graph.to_array([result], (), np.empty((), bool))


def _allclose_of_blocks(names: list[str], options: dict[str, Any], *blocks: Any) -> np.bool_:
    return np.bool_(_close.allclose(**dict(zip(names, blocks, strict=True)), **options))


def _all(*parts: np.bool_) -> np.bool_:
    return np.bool_(all(parts))


def unique(
    ar: Any,
    *,
    return_counts: bool = False,
    equal_nan: bool = True,
    index_dtype: DTypeLike = np.intp,
    workers: int | None = 1,
) -> Any:
    """Compute the sorted values of `mathops.unique` lazily, and their counts.

    Parameters
    ----------
    ar : dask.array.Array
        The values, of any shape. Its chunk sizes may be unknown.
    return_counts, equal_nan, index_dtype : optional
        As for `mathops.unique`.
    workers : int, optional
        The threads of each task.

    Returns
    -------
    values : dask.array.Array
        The distinct values, in chunks of unknown size.
    counts : dask.array.Array
        How often each occurs, if `return_counts`.

    Examples
    --------
    >>> import dask
    >>> import dask.array as da
    >>> import mathops.dask
    >>> x = da.from_array([3, 1, 3, 2, 3], chunks=2)
    >>> dask.compute(*mathops.dask.unique(x, return_counts=True))
    (array([1, 2, 3]), array([1, 1, 3]))
    """
    ar = as_dask(ar, "ar", needs_sizes=False, keeps_mask=True)
    options: dict[str, Any] = {"equal_nan": equal_nan, "workers": workers}
    metas = _unique.unique(
        np.empty(0, ar.dtype), return_counts=True, index_dtype=index_dtype, **options
    )
    if ar.size > np.iinfo(metas[1].dtype).max:
        raise ValueError(f"ar has {ar.size} elements, too many for index_dtype {metas[1].dtype}")
    graph = Graph("unique")
    tallies = [graph.add(_tally, block, options) for block in graph.blocks(ar)]

    # Ranges of values are merged separately, so that no task need hold all distinct values.
    count = len(tallies) if math.isnan(ar.size) else math.ceil(ar.nbytes / chunk_bytes())
    count = 1 if np.ma.isMaskedArray(meta_from_array(ar)) else max(min(count, len(tallies)), 1)
    samples = [graph.add(_sample_of_tally, tally, count * SAMPLES_PER_PART) for tally in tallies]
    sample = graph.merge(functools.partial(_merge_samples, count * SAMPLES_PER_PART), samples)
    tables = [graph.add(_assign_ranges, tally, sample, count) for tally in tallies]
    merge = functools.partial(_merge_tallies, options)
    parts = [
        graph.merge(merge, [graph.add(merge, table) for table in part])
        for part in graph.shuffle(tables, range(count))
    ]
    values, counts = (
        graph.to_array(
            [graph.add(_column, part, field, meta.dtype) for part in parts],
            ((math.nan,) * count,),
            meta,
        )
        for field, meta in enumerate(metas, start=1)
    )
    return (values, counts) if return_counts else values


def _tally(block: Any, options: dict[str, Any]) -> Table:
    return tuple(_unique.unique(block, return_counts=True, **options))


def _evenly_spaced(values: NDArray[Any], most: int) -> NDArray[Any]:
    return values if len(values) <= most else values[np.arange(most) * len(values) // most]


def _sample_of_tally(tally: Table, size: int) -> NDArray[Any]:
    sample = np.asarray(_evenly_spaced(tally[0], size))
    return sample[sample == sample]  # all NaNs must go to the last range


def _merge_samples(size: int, *samples: NDArray[Any]) -> NDArray[Any]:
    return _evenly_spaced(np.sort(np.concatenate(samples)), size)


def _assign_ranges(tally: Table, sample: NDArray[Any], count: int) -> Table:
    return np.searchsorted(_evenly_spaced(sample, count)[1:], tally[0]), *tally


def _merge_tallies(options: dict[str, Any], *tables: Table) -> Table:
    parts, values, counts = join_tables(*tables)
    distinct, inverse = _unique.unique(values, return_inverse=True, **options)
    totals = np.zeros(len(distinct), np.int64)
    np.add.at(totals, inverse, counts)
    return parts[: len(distinct)], distinct, totals


def _column(table: Table, field: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    return table[field].astype(dtype, copy=False)


def positive_negative_pair(
    score: Any,
    label: Any,
    query_id: Any = None,
    *,
    weight: Any = None,
    column: int = 0,
    accumulate: Any = None,
    per_query: bool = False,
    workers: int | None = 1,
) -> Any:
    """Compute `mathops.positive_negative_pair` lazily.

    Parameters
    ----------
    score, label, query_id, weight : dask.array.Array
        As for `mathops.positive_negative_pair`. A query may span chunks. Its rows are
        brought together, so each query must fit in one worker's memory.
    column, accumulate, per_query : optional
        As for `mathops.positive_negative_pair`.
    workers : int, optional
        The threads of each task.

    Returns
    -------
    dask.delayed.Delayed
        It computes to a `mathops.PairCounts`.

    Examples
    --------
    >>> import dask.array as da
    >>> import mathops.dask
    >>> score, label, query = da.from_array([[1, 9, 2, 8], [0, 0, 1, 1], [1, 2, 1, 2]], chunks=2)
    >>> counts = mathops.dask.positive_negative_pair(score, label, query).compute()
    >>> counts.positive, counts.negative
    (1, 1)
    """
    given = {"score": score, "label": label, "query_id": query_id, "weight": weight}
    arrays = {name: as_dask(x, name) for name, x in given.items() if x is not None}
    options: dict[str, Any] = {"per_query": per_query, "workers": workers}
    for name, x in arrays.items():
        if not x.ndim or len(x) != len(arrays["score"]):
            raise ValueError(
                f"{name} must have one row for each row of score; "
                f"got shapes {x.shape} and {arrays['score'].shape}"
            )
    # With no rows this checks the other arguments, and gives the starting value.
    no_rows: dict[str, Any] = {
        name: np.empty((0, *x.shape[1:]), x.dtype) for name, x in arrays.items()
    }
    start = _ranking.positive_negative_pair(
        **no_rows, column=column, accumulate=accumulate, **options
    )

    chunks = arrays["score"].chunks[0]
    vectors = [
        (x if x.ndim == 1 else x[:, column if name == "score" else 0]).rechunk((chunks,))
        for name, x in arrays.items()
    ]
    count = math.ceil(sum(x.nbytes for x in vectors) / chunk_bytes())
    count = 1 if query_id is None else max(count, min(len(chunks), FAN))
    graph, names = Graph("pairs"), list(arrays)
    tables = [
        graph.add(_assign_queries, names, first_row, count, *blocks)
        for first_row, *blocks in zip(starts_of(chunks), *map(graph.blocks, vectors), strict=False)
    ]
    parts = [
        graph.add(_count_pairs, names, options, graph.merge(join_tables, part))
        for part in graph.shuffle(tables, range(count))
    ]
    return graph.to_delayed(graph.add(_add_all, start, graph.merge(_add_all, parts)))


def _assign_queries(names: list[str], first_row: int, count: int, *blocks: Any) -> Table:
    columns = {name: as_array(block, name) for name, block in zip(names, blocks, strict=True)}
    for name, values in columns.items():
        if values.dtype.kind == "f" and np.isnan(values).any():
            raise ValueError(f"{name} is NaN in row {first_row + np.isnan(values).argmax()}")
    hashes = np.zeros(len(blocks[0]), np.uint64) if count == 1 else _hash(columns["query_id"])
    return (hashes % np.uint64(count)).astype(np.int32), *columns.values()


def _hash(ids: NDArray[Any]) -> NDArray[np.uint64]:
    """Hash alike in every process, which Python's own `hash` of a string does not."""
    if ids.dtype.kind in "biu":  # Fibonacci hashing spreads evenly spaced ids
        return ids.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)
    distinct, inverse = _unique.unique(ids, return_inverse=True, workers=1)
    return np.array([zlib.crc32(ascii(str(x)).encode()) for x in distinct], np.uint64)[inverse]


def _count_pairs(names: list[str], options: dict[str, Any], table: Table) -> Any:
    arguments: dict[str, Any] = dict(zip(names, table[1:], strict=True))
    return _ranking.positive_negative_pair(**arguments, **options)


def _add_all(*parts: Any) -> Any:
    return functools.reduce(operator.add, parts)
