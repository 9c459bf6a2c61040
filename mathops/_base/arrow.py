"""Undoes the layouts of Arrow's chunked arrays that its own kernels and narwhals do not take.

Each chunk is decoded alone, since Arrow cannot unify dictionaries that hold nulls or that outgrow
their index type.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

OBJECT_EXTENSIONS = "arrow.uuid", "arrow.bool8"  # their storage is not their value


def decode(column: Any) -> Any:
    """Return the same values with no dictionary, run ends, views of text or extension type."""
    import pyarrow as pa

    return pa.chunked_array(list(map(_decode_chunk, column.chunks or [pa.nulls(0, column.type)])))


def _decode_chunk(chunk: Any) -> Any:
    import pyarrow as pa

    kind = chunk.type
    if pa.types.is_dictionary(kind):
        return _decode_chunk(chunk.dictionary).take(chunk.indices)
    if pa.types.is_run_end_encoded(kind):
        rows = np.arange(chunk.offset, chunk.offset + len(chunk))
        return _decode_chunk(chunk.values).take(np.searchsorted(chunk.run_ends, rows, "right"))
    if isinstance(kind, pa.BaseExtensionType) and not needs_objects(kind):
        return _decode_chunk(chunk.storage)
    if pa.types.is_string_view(kind):
        return chunk.cast(pa.large_string())
    return chunk.cast(pa.large_binary()) if pa.types.is_binary_view(kind) else chunk


def needs_objects(kind: Any) -> bool:
    """Tell the types that only ``to_pylist`` converts."""
    from pyarrow import types

    is_extension = getattr(kind, "extension_name", None) in OBJECT_EXTENSIONS
    return is_extension or types.is_map(kind) or types.is_union(kind) or types.is_interval(kind)


def split_lists(column: Any) -> tuple[NDArray[Any], Any] | None:
    """Return the lengths of the lists that are not null, and their items; None for other types."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if not hasattr(column.type, "value_field"):
        return None
    items = pa.chunked_array([chunk.flatten() for chunk in column.chunks], column.type.value_type)
    return np.asarray(pc.list_value_length(column).drop_null()), items


def dictionary_codes(column: Any) -> NDArray[Any]:
    """Number the entries of all chunks' dictionaries in turn, and return each row's; -1 if null."""
    if column.num_chunks == 1 and not column.chunk(0).indices.null_count:
        return np.asarray(column.chunk(0).indices)
    codes, start = [], 0
    for chunk in column.chunks:
        codes.append(np.asarray(chunk.indices.cast("int64").fill_null(-1 - start)) + start)
        start += len(chunk.dictionary)
    return np.concatenate(codes)


def take(column: Any, rows: NDArray[Any]) -> Any:
    """Pick rising rows, of which there is at least one."""
    import pyarrow as pa

    starts = np.cumsum([0, *map(len, column.chunks)])
    parts = zip(
        column.chunks, np.split(rows, np.searchsorted(rows, starts[1:-1])), starts[:-1], strict=True
    )
    return pa.chunked_array([chunk.take(own - start) for chunk, own, start in parts if len(own)])


def declared_ranks(column: Any, label: str) -> NDArray[np.float64] | None:
    """Return each row's place in an ordered dictionary, NaN for a null; None for other types."""
    import pyarrow.compute as pc

    if not getattr(column.type, "ordered", False):
        return None
    if not len(column):
        return np.empty(0)
    dictionaries = [_decode_chunk(chunk.dictionary) for chunk in column.chunks]
    order = max((values.drop_null() for values in dictionaries), key=len).unique()
    for values in dictionaries:
        places = np.asarray(pc.index_in(values.drop_null().unique(), order), np.float64)
        if not (np.diff(places, prepend=-1) > 0).all():
            raise ValueError(
                f"the chunks of {label} declare different orders; give them one dictionary"
            )
    ranks = [np.asarray(pc.index_in(values, order), np.float64) for values in dictionaries]
    return np.concatenate([*ranks, [np.nan]])[dictionary_codes(column)]
