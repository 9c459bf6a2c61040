"""`positive_negative_pair` of Dask arrays."""

import datetime
import functools
import math
import operator
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

import mathops
from mathops._base.reader import as_array, as_real_array
from mathops._ranking.inputs import nan_error, read_labels, read_scores

from ._graph import FAN, Graph, Table, as_dask, join_tables, starts_of
from ._sizes import chunk_bytes


def positive_negative_pair(
    score: Any,
    label: Any,
    query_id: Any = None,
    *,
    weight: Any = None,
    event: Any = None,
    column: int | None = None,
    accumulate: Any = None,
    per_query: bool = False,
    workers: int | None = 1,
) -> Any:
    """Compute `mathops.positive_negative_pair` lazily.

    Parameters
    ----------
    score, label, query_id, weight, event : dask.array.Array
        See `mathops.positive_negative_pair`. A query may span several chunks. Its rows are
        gathered in one task, so each query must fit in one worker's memory.
    column, accumulate, per_query : optional
        See `mathops.positive_negative_pair`.
    workers : int, optional
        The number of threads that each task uses. The default is 1, because Dask already
        runs many tasks at once.

    Returns
    -------
    dask.delayed.Delayed
        A delayed object that computes to a `mathops.PairCounts`.

    Examples
    --------
    >>> import dask.array as da
    >>> import mathops.dask
    >>> score, label, query = da.from_array([[1, 9, 2, 8], [0, 0, 1, 1], [1, 2, 1, 2]], chunks=2)
    >>> counts = mathops.dask.positive_negative_pair(score, label, query).compute()
    >>> counts.positive, counts.negative
    (1, 1)
    """
    given = {"score": score, "label": label, "query_id": query_id, "weight": weight, "event": event}
    for name in "score", "label":
        _refuse_lazy_categorical(given[name], name)
    arrays = {name: as_dask(x, name, _read_column) for name, x in given.items() if x is not None}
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
    start = mathops.positive_negative_pair(
        **no_rows, column=column, accumulate=accumulate, **options
    )

    chunks = arrays["score"].chunks[0]
    vectors = [
        (x if x.ndim == 1 else x[:, (column or 0) if name == "score" else 0]).rechunk((chunks,))
        for name, x in arrays.items()
    ]
    count = math.ceil(sum(x.nbytes for x in vectors) / chunk_bytes())
    count = 1 if query_id is None else max(count, min(len(chunks), FAN))
    graph, names = Graph("pairs", arrays, column, options, vars(start)), list(arrays)
    tables = [
        graph.add(_assign_queries, names, first_row, count, *blocks)
        for first_row, *blocks in zip(starts_of(chunks), *map(graph.blocks, vectors), strict=False)
    ]
    parts = [
        graph.add(_count_pairs, names, options, graph.merge(join_tables, part))
        for part in graph.shuffle(tables, range(count))
    ]
    return graph.to_delayed(graph.add(_add_all, start, graph.merge(_add_all, parts)))


def _refuse_lazy_categorical(x: Any, name: str) -> None:
    """`as_dask` would advise ``to_dask_array``, which loses the order of the categories."""
    if hasattr(type(x), "to_dask_array") and getattr(getattr(x, "dtype", None), "ordered", False):
        raise TypeError(
            f"{name} is a Dask column of ordered categories; drop its nulls, and pass "
            f"{name}.cat.codes.to_dask_array(lengths=True)"
        )


def _read_column(x: Any, name: str) -> NDArray[Any]:
    if name in ("score", "label"):
        return read_scores(x) if name == "score" else read_labels(x)
    return as_array(x, name, exact=True) if name == "query_id" else as_real_array(x, name)


def _assign_queries(names: list[str], first_row: int, count: int, *blocks: Any) -> Table:
    columns = {name: as_array(block, name) for name, block in zip(names, blocks, strict=True)}
    for name, values in columns.items():
        if values.dtype.kind in "fmM" and np.isnan(values).any():
            raise nan_error(name, first_row + int(np.isnan(values).argmax()))
    hashes = np.zeros(len(blocks[0]), np.uint64) if count == 1 else _hash(columns["query_id"])
    return (hashes % np.uint64(count)).astype(np.int32), *columns.values()


def _hash(ids: NDArray[Any]) -> NDArray[np.uint64]:
    """Hash equal ids alike, whatever their form, as with 0.0 and -0.0, and in every process."""
    if ids.dtype.kind == "f":
        with np.errstate(invalid="ignore"):  # an infinite id is refused later
            ids = np.fmod(ids.astype(np.float64), 2.0**63).astype(np.int64)
    elif ids.dtype.kind not in "biumM":
        distinct, inverse = mathops.unique(ids, return_inverse=True, sorted=False, workers=1)
        ids = np.array([_hash_object(x) for x in distinct.tolist()], np.int64)[inverse]
    # Fibonacci hashing spreads evenly spaced ids.
    return ids.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)


def _hash_object(x: Any) -> int:
    """Python's own hash serves, but for text and dates, where it differs between processes."""
    if isinstance(x, datetime.datetime) and x.tzinfo is not None:
        x = x.astimezone(datetime.UTC)
    is_salted = isinstance(x, str | bytes | datetime.date | datetime.time)
    return zlib.crc32(ascii(str(x)).encode()) if is_salted else hash(x)


def _count_pairs(names: list[str], options: dict[str, Any], table: Table) -> Any:
    arguments: dict[str, Any] = dict(zip(names, table[1:], strict=True))
    return mathops.positive_negative_pair(**arguments, **options)


def _add_all(*parts: Any) -> Any:
    return functools.reduce(operator.add, parts)
