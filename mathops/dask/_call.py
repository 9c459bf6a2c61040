"""The start of a distance or neighbour call: its checked inputs, in blocks of whole rows."""

import functools
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from mathops._base.frames import is_frame
from mathops._base.reader import as_array
from mathops._base.threads import check_workers
from mathops._base.validation import is_sparse
from mathops._distance.checks import needs_check
from mathops._distance.estimate import refuse_too_little_data
from mathops._distance.labels import match_columns, read_unit
from mathops._distance.pairs import Pairs
from mathops._distance.parameters import CallableMetric, MetricLike, choose_metric, copy_parameters
from mathops._distance.reading import not_a_matrix, read_pairs, read_values
from mathops._distance.tables import read_tables
from mathops._pairs import costs

from . import _distance_tasks as tasks
from ._graph import Graph, Ref, as_dask, as_sliceable, from_memory, starts_of, with_rows
from ._sizes import block_rows, chunk_bytes, row_bytes, split_chunks


class Call:
    """One call's checked inputs, with whole rows in each block, and the start of its graph."""

    def __init__(
        self,
        label: str,
        inputs: dict[str, Any],
        metric: MetricLike,
        params: dict[str, Any],
        dtype: DTypeLike | None,
        workers: int | None,
        *,
        is_search: bool = False,
    ) -> None:
        check_workers(workers)
        chosen = choose_metric(metric, params)[0]
        unit = read_unit(inputs, chosen, params)
        inputs, params = match_columns(inputs, params, is_search, chosen)
        if isinstance(chosen, CallableMetric):
            metric = chosen.function
        elif chosen.reads_tables:
            inputs, params = _encode_tables(inputs, params, workers, is_search)
        read = functools.partial(read_values, metric=chosen)
        sides = {name: _whole_rows(as_dask(x, name, read), name) for name, x in inputs.items()}
        params = copy_parameters(params, chosen)
        no_rows = {name: np.empty((0, x.shape[1]), x.dtype) for name, x in sides.items()}
        pairs = read_pairs("matrix", no_rows, metric, params, dtype, workers, is_search=is_search)
        self.no_pairs = pairs._replace(unit=unit)
        arrays = [_checked(x, name, pairs, workers) for name, x in sides.items()]
        self.a, self.b, self.dtype = arrays[0], arrays[-1], pairs.result_type
        self.metric, self.is_one_set = pairs.metric, len(arrays) == 1
        self.is_sparse = any(is_sparse(x._meta) for x in arrays)
        self._label, self._sides = label, arrays
        self._given = tasks.Arguments(metric, params, self.dtype, workers, is_search)

    @property
    def pair_nanoseconds(self) -> float:
        return costs.brute_pair(self.metric, self.a.shape[1], self.dtype.itemsize, self.is_sparse)

    def start(self, *options: Any) -> Graph:
        """Begin the graph, given the function's own options, and set `graph` and `arguments`."""
        sides = self._sides
        self.graph = graph = Graph(self._label, sides, vars(self._given), options)
        self.arguments: Ref = graph.hold(self._given)
        has_pairs = min(map(len, sides)) > 0 and sum(map(len, sides)) > 1
        if has_pairs and self.metric.needs_estimate:
            sides = sides[-1:] if self._given.is_search else sides
            refuse_too_little_data(sides, self.metric)
            blocks = [block for x in sides for block in graph.blocks(with_rows(x, block_rows(x)))]
            if self.metric.definition.reads_tables:
                parts = [graph.add(tasks.extremes, self.arguments, block) for block in blocks]
                overall = graph.merge(tasks.merge_extremes, parts)
            else:
                starts = [start for x in sides for start in starts_of(block_rows(x))[:-1]]
                parts = [
                    graph.add(tasks.moments, self.arguments, block, first_row)
                    for block, first_row in zip(blocks, starts, strict=True)
                ]
                overall = graph.merge(tasks.merge_all_moments, parts)
            self.arguments = graph.add(tasks.estimate, self.arguments, overall, self.a.shape[1])
        return graph


def _checked(x: Any, name: str, no_pairs: Pairs, workers: int | None) -> Any:
    """Have each block's values checked where its rows' numbers are known, for the message."""
    metric = no_pairs.metric
    if isinstance(metric, CallableMetric) or metric.packed_bits is not None:
        return x
    has_codes = metric.definition.reads_tables and (x.dtype.hasobject or metric.categorical.any())
    if has_codes or not needs_check(metric.definition, x.dtype):
        return x
    check = functools.partial(tasks.checked, name, metric, no_pairs.arithmetic, workers)
    return x.map_blocks(check, meta=x._meta)


def _encode_tables(
    inputs: dict[str, Any], params: dict[str, Any], workers: int | None, is_search: bool
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Encode what is in memory now. Beside a lazy array, each task encodes its own two blocks."""
    at_hand = {name: x for name, x in inputs.items() if _may_hold_text(x)}
    if not at_hand:
        return inputs, params
    if all(isinstance(inputs[name], np.ndarray) for name in inputs.keys() - at_hand):
        at_hand = inputs
    encoded, params, _, coding = read_tables(at_hand, params, workers, is_search=is_search)
    if len(at_hand) == len(inputs):
        return encoded, params
    ((name, x),) = at_hand.items()
    if coding.levels:
        raise TypeError(
            f"column {min(coding.levels)} of {name} is an ordered categorical, which cannot be "
            "compared with a Dask array; replace it by its integer codes in both inputs, or name "
            "it in categorical"
        )
    values = as_array(x, name, exact=True) if is_frame(x) else np.array(x, object)
    return inputs | {name: from_memory(values)}, params


def _may_hold_text(x: Any) -> bool:
    is_array = isinstance(x, np.ndarray) and x.dtype.kind not in "biuf"
    return is_array or is_frame(x) or isinstance(x, list | tuple)


def _whole_rows(x: Any, name: str) -> Any:
    """Rechunk so that each block has all columns, some rows, and no more than a chunk's bytes."""
    if x.ndim != 2:
        raise not_a_matrix(name, x.shape)
    meta = as_sliceable(x._meta, name)  # which may not reveal that the blocks are sparse
    x, most = x.map_blocks(as_sliceable, name, meta=meta), len(x)
    if x.numblocks[1] > 1 and not is_sparse(meta):
        most = chunk_bytes() // row_bytes(x)
    return with_rows(x, split_chunks(x.chunks[0], most))
