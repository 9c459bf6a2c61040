"""The stored form of a `NeighborIndex`, which every later release must open.

It holds what the caller gave, in plain Python and NumPy types, and nothing made from that. The
manual's page on neighbours describes the fields. To change one, raise `VERSION`, keep reading the
older ones, and add a fixture to ``tests/released/``.
"""

from typing import Any

import numpy as np

from mathops._distance.kept import KeptRows

VERSION = 1
FIELDS = {"version", "shape", "rows", "metric", "params", "dtype", "columns"}
TYPE_NAMES = {"e": "float16", "f": "float32", "d": "float64", "g": "longdouble"}
FRACTION_PARTS = 3  # of float64, which hold the 113 bits of the widest long double


def to_state(kept: KeptRows) -> dict[str, Any]:
    rows = kept.matrix
    if kept.is_sparse:
        rows = {"data": _portable(rows.data), "indices": rows.indices, "indptr": rows.indptr}
    params = kept.params
    if isinstance(kept.metric, str):
        params = {name: _portable(value) for name, value in params.items()}
    return {
        "version": VERSION,
        "shape": tuple(map(int, kept.matrix.shape)),
        "rows": _portable(rows),
        "metric": kept.metric,
        "params": params,
        "dtype": TYPE_NAMES[kept.dtype.char],
        "columns": kept.columns,
    } | ({} if kept.categories is None else {"categories": list(map(_portable, kept.categories))})


def from_state(state: Any) -> KeptRows:
    """Make the rows again, through all the checks that a caller's input gets."""
    version = state.get("version") if isinstance(state, dict) else None
    if isinstance(version, int) and version > VERSION:
        raise ValueError(
            f"this NeighborIndex was stored in format version {version}, and this mathops reads "
            f"versions up to {VERSION}; upgrade mathops"
        )
    try:
        if version != VERSION:
            raise ValueError(f"its format version is {version!r}")
        if missing := FIELDS - state.keys():
            raise ValueError(f"it lacks {', '.join(sorted(missing))}")
        return _read_version_1(state)
    except (TypeError, ValueError, LookupError, AttributeError, OverflowError) as error:
        raise ValueError(f"the stored NeighborIndex is damaged: {error}") from error


def _read_version_1(state: dict[str, Any]) -> KeptRows:
    shape, rows, params = tuple(state["shape"]), _native(state["rows"]), state["params"]
    if isinstance(rows, dict):
        import scipy.sparse

        parts = _native(rows["data"]), rows["indices"], rows["indptr"]
        if not len(parts[0]) == len(parts[1]) == parts[2][-1]:
            raise ValueError("its data, indices and indptr count different entries")
        rows = scipy.sparse.csr_array(parts, shape=shape)
    if rows.shape != shape:
        raise ValueError(f"its rows have shape {rows.shape}, not {shape}")
    columns = state["columns"]
    if columns is not None and len(columns) != shape[1]:
        raise ValueError(f"it names {len(columns)} of {shape[1]} columns")
    if state["metric"] is None or state["dtype"] not in TYPE_NAMES.values():
        raise ValueError(f"its metric is {state['metric']!r} and its dtype {state['dtype']!r}")
    if isinstance(state["metric"], str):
        params = {name: _native(value) for name, value in params.items()}
    categories = None
    if "categorical" in params and isinstance(state["metric"], str):
        categories = [np.asarray(_native(values)) for values in state["categories"]]
        if len(categories) != np.count_nonzero(params["categorical"]):
            raise ValueError(f"it lists the categories of {len(categories)} columns")
    return KeptRows(rows, state["metric"], dict(params), state["dtype"], None, columns, categories)


def _portable(x: Any) -> Any:
    """Spell out long doubles, whose bytes mean something else on another CPU."""
    if not (isinstance(x, np.ndarray) and x.dtype.char == "g"):
        return x
    rest, exponent = np.frexp(x)
    fraction = []
    for _ in range(FRACTION_PARTS):
        fraction.append(np.asarray(rest, np.float64))
        is_finite = np.isfinite(rest)
        rest = np.where(is_finite, rest, 0) - np.where(is_finite, fraction[-1], 0)
    return {"fraction": np.stack(fraction), "exponent": np.asarray(exponent)}


def _native(x: Any) -> Any:
    if isinstance(x, dict) and x.keys() == {"fraction", "exponent"}:
        return np.ldexp(x["fraction"].sum(axis=0, dtype=np.longdouble), x["exponent"])
    return x
