"""The stored form of a `NeighborIndex`, which every later release must open.

It holds what the caller gave, in plain Python and NumPy types, and nothing made from that. The
manual's page on neighbours describes the fields. To change one, raise `VERSION`, keep reading the
older ones, and add a fixture to ``tests/released/``.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mathops._distance.kept import KeptRows, Labels
from mathops._distance.tables import Coding
from mathops._grouping import objects
from mathops._grouping.object_hashes import find_missing
from mathops._grouping.types import Request

VERSION = 2
FIELDS = {"version", "shape", "rows", "metric", "params", "dtype", "columns", "unit"}
TABLE_FIELDS = {"categories", "levels"}
TYPE_NAMES = {"e": "float16", "f": "float32", "d": "float64", "g": "longdouble"}
FRACTION_PARTS = 3  # of float64, which hold the 113 bits of the widest long double


def to_state(kept: KeptRows) -> dict[str, Any]:
    rows = kept.matrix
    if kept.is_sparse:
        rows = {"data": _portable(rows.data), "indices": rows.indices, "indptr": rows.indptr}
    params = kept.params
    if isinstance(kept.metric, str):
        params = {name: _portable(value) for name, value in params.items()}
    state = {
        "version": VERSION,
        "shape": tuple(map(int, kept.shape)),
        "rows": _portable(rows),
        "metric": kept.metric,
        "params": params,
        "dtype": TYPE_NAMES[kept.dtype.char],
        "columns": kept.labels.columns,
        "unit": kept.labels.unit,
    }
    if (coding := kept.labels.coding) is not None:
        state["categories"] = list(map(_portable, coding.categories))
        state["levels"] = {place: _portable(values) for place, values in coding.levels.items()}
    return state


def from_state(state: Any) -> KeptRows:
    """Make the rows again, through all the checks that a caller's input gets."""
    version = state.get("version") if isinstance(state, dict) else None
    if isinstance(version, int) and version > VERSION:
        raise ValueError(
            f"this NeighborIndex was stored in format version {version}, but this mathops reads "
            f"only versions up to {VERSION}; upgrade mathops to open it"
        )
    try:
        _require(type(version) is int and version > 0, f"its format version is {version!r}")
        return _read(_upgraded(state))
    except (TypeError, ValueError, LookupError, AttributeError, OverflowError) as error:
        raise ValueError(
            f"the stored NeighborIndex is damaged: {error}. Build it again from the original rows"
        ) from error


def _upgraded(state: dict[str, Any]) -> dict[str, Any]:
    if state["version"] > 1:
        return state
    return {"unit": None} | ({"levels": {}} if "categories" in state else {}) | state


def _require(condition: Any, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def _read(state: dict[str, Any]) -> KeptRows:
    metric, is_table = state.get("metric"), state.get("metric") == "gower"
    wrong = state.keys() ^ (FIELDS | TABLE_FIELDS if is_table else FIELDS)
    _require(not wrong, f"the fields {', '.join(sorted(wrong))} are missing or unexpected")
    _require(isinstance(metric, str) or callable(metric), f"its metric is {metric!r}")
    _require(state["dtype"] in TYPE_NAMES.values(), f"its dtype is {state['dtype']!r}")
    _require(isinstance(state["unit"], str | None), f"its unit is {state['unit']!r}")
    rows, columns = _read_rows(state["rows"], tuple(state["shape"])), state["columns"]
    _require(isinstance(columns, list | None), f"its columns are {columns!r}")
    # Version 1 also has the name of one column of vectors.
    counts = (rows.shape[1], 1) if state["version"] == 1 else (rows.shape[1],)
    _require(columns is None or len(columns) in counts, "it does not name each column once")
    params = dict(state["params"].items())
    if isinstance(metric, str):
        params = {name: _native(value) for name, value in params.items()}
    coding = _read_coding(state, rows, params["categorical"]) if is_table else None
    return KeptRows(
        rows, metric, params, state["dtype"], None, Labels(columns, state["unit"], coding)
    )


def _read_rows(stored: Any, shape: tuple[int, ...]) -> Any:
    rows = _native(stored)
    if isinstance(rows, dict):
        import scipy.sparse

        data, indices, indptr = _native(rows["data"]), rows["indices"], rows["indptr"]
        are_integers = {np.asarray(indices).dtype.kind, np.asarray(indptr).dtype.kind} <= {"i", "u"}
        _require(are_integers, "its indices or indptr are not integers")
        is_complete = len(data) == len(indices) == indptr[-1]
        _require(is_complete, "its data, indices and indptr disagree on the number of entries")
        rows = scipy.sparse.csr_array((data, indices, indptr), shape=shape)
        rows.check_format()
        _require(rows.has_canonical_format, "its indices do not ascend in each row")
    _require(
        len(shape) == 2 and rows.shape == shape, f"its rows have shape {rows.shape}, not {shape}"
    )
    return rows


def _read_coding(state: dict[str, Any], rows: NDArray[Any], mask: NDArray[np.bool_]) -> Coding:
    """Each code must have its category, or a query's categories would be given wrong codes."""
    _require(type(rows) is np.ndarray, "its table is not dense")
    _require(mask.dtype == bool and mask.shape == rows.shape[1:], "its mask does not fit its rows")
    categories = list(map(_read_categories, state["categories"]))
    levels = {place: _read_categories(values) for place, values in state["levels"].items()}
    _require(len(categories) == mask.sum(), f"it lists the categories of {len(categories)} columns")
    for place, values in zip(np.flatnonzero(mask), categories, strict=True):
        is_listed = np.array_equal(_codes_in(rows[:, place]), np.arange(len(values)))
        _require(is_listed, f"the codes in column {place} are not those of its categories")
    for place, values in levels.items():
        is_numeric = type(place) is int and place in np.flatnonzero(~mask)
        _require(is_numeric, f"it has levels for column {place}, which is not a numeric column")
        are_ranks = np.isin(_codes_in(rows[:, place]), np.arange(len(values))).all()
        _require(are_ranks, f"the ranks in column {place} are not those of its levels")
    return Coding(categories, levels)


def _read_categories(stored: Any) -> NDArray[Any]:
    values = np.asarray(_native(stored))
    is_sound = values.ndim == 1 and not find_missing(values.astype(object)).any()
    _require(
        is_sound and len(_distinct(values)) == len(values), "a category is missing or repeated"
    )
    return values


def _codes_in(column: NDArray[Any]) -> NDArray[Any]:
    codes = _distinct(column)
    return codes[~np.isnan(codes)]


def _distinct(values: NDArray[Any]) -> NDArray[Any]:
    """Return them in order of appearance."""
    return objects.unique_along(values, None, Request(is_sorted=False)).values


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
        shape = FRACTION_PARTS, *x["exponent"].shape
        _require(x["fraction"].shape == shape, "its fractions and exponents differ in shape")
        return np.ldexp(x["fraction"].sum(axis=0, dtype=np.longdouble), x["exponent"])
    return x
