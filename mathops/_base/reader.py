"""The one reader: turns a caller's object into an array, or says why it cannot.

The library that owns a type converts it: NumPy's protocols, or `frames` for frames and columns.
This module guards what ``np.asarray`` would lose without a word: masks, the last digits of large
integers, far dates, trailing NULs, and the difference between a number and its text.
"""

import collections
import datetime
import functools
import itertools
import math
import numbers
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import frames
from .imports import loaded
from .promotion import at_fixed_width, check_time_units
from .units import unit_of
from .validation import LARGEST_EXACT_FLOAT, has_large_values, is_sparse, require_kind

_SEQUENCES = list, tuple, range, collections.deque, collections.UserList
_TEXT = str, bytes
_LONGEST_QUOTE = 100  # characters
_FIXED_TEXT = {str, np.str_}, {bytes, np.bytes_}  # NumPy misspells subclasses, such as enums


def as_array(x: Any, name: str, *, exact: bool = False, keep_mask: bool = False) -> NDArray[Any]:
    """Return values of any type. A null of a frame or column is NaN, or NaT among times.

    With `exact`, which is for values that will be compared, the result holds Python objects
    where NumPy's common type would change a value, or pad many texts to a long one.

    Masked entries are refused, unless `keep_mask` asks for a masked array.
    """
    if type(x) is np.ndarray:
        return x
    if frames.is_table(x):
        return frames.read_table(x, name, exact)
    if is_sparse(x):
        raise TypeError(f"{name} must be dense, got a sparse {type(x).__name__}; use toarray()")
    if exact and isinstance(x, _TEXT):
        return _read_list([x], name, exact).reshape(())
    array = _read_list(x, name, exact) if isinstance(x, _SEQUENCES) else _convert(x, name)
    if _is_masked_array(array):
        if keep_mask:
            return array
        if np.ma.is_masked(array):
            raise ValueError(f"{name} has masked entries; fill or drop them first")
    return np.asarray(array)


def as_real_array(
    x: Any, name: str, *, exact: bool = False, as_ranks: bool = False
) -> NDArray[Any]:
    """Return booleans, integers or floats; or, with `exact`, the objects that `as_array` may."""
    return as_numbers(x, name, "biuf", exact=exact, as_ranks=as_ranks)


def as_ordered(x: Any, name: str) -> NDArray[Any]:
    """Do as `as_array` with `exact`, but give an ordered categorical's places in its order."""
    if frames.is_table(x):
        return frames.read_table(x, name, True, as_ranks=True)
    return as_array(x, name, exact=True)


def as_numbers(
    x: Any,
    name: str,
    kinds: str,
    *,
    exact: bool = False,
    keep_mask: bool = False,
    as_ranks: bool = False,
) -> NDArray[Any]:
    """Do as `as_array`, for values of NumPy's `kinds`. A column of vectors gives rows.

    With `as_ranks`, an ordered categorical gives its places in that order.
    """
    if type(x) is np.ndarray and x.dtype.kind in kinds:
        return x
    convert = functools.partial(_to_numbers, kinds=kinds, exact=exact)
    if frames.is_table(x):
        array = frames.read_table(x, name, exact, convert, as_ranks=as_ranks)
        return convert(array, name) if array.dtype.kind == "O" else array  # of unlike columns
    array = as_array(x, name, exact=exact, keep_mask=keep_mask)
    if _is_masked_array(array) and array.dtype.kind == "O":  # anything may lie under the mask
        masked = np.ma.asarray(array)
        return np.ma.MaskedArray(convert(masked.filled(0), name), masked.mask)
    return convert(array, name)


def _to_numbers(values: NDArray[Any], name: str, kinds: str, exact: bool) -> NDArray[Any]:
    if values.dtype.kind == "O":
        values = _read_objects(values, name, kinds, exact)
    elif values.dtype.kind in "SUT" and values.size:
        raise _not_numbers(np.asarray(values), name, kinds)
    elif values.dtype.kind == "V" and np.can_cast(values.dtype, np.float32):
        values = values.astype(np.float32)  # a type that extends NumPy, such as bfloat16
    if values.dtype.kind != "O":
        require_kind(values.dtype, name, kinds)
    return values


def _is_masked_array(x: object) -> bool:
    return isinstance(x, loaded("numpy.ma", "MaskedArray"))


def _convert(x: Any, name: str) -> NDArray[Any]:
    """Apply NumPy's protocols, and keep the mask that ``__array__`` may give."""
    try:
        array = np.asanyarray(x)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{name} cannot be read as an array: {error}") from None
    except (TypeError, RuntimeError) as error:
        cure = f" Pass {name}.detach().cpu().float()." if hasattr(x, "detach") else ""
        raise TypeError(
            f"{name} cannot be read as an array: {str(error).rstrip('.')}.{cure}"
        ) from error
    if array.dtype.kind == "O" and not array.ndim and array[()] is x and isinstance(x, Iterable):
        cure = "make it a list first"
        if isinstance(x, Mapping):  # whose list would hold the keys
            cure = "pass a list of its values, or a pandas Series or DataFrame to keep the names"
        raise TypeError(
            f"{name} is a {type(x).__name__}, which NumPy reads as a single object; {cure}"
        )
    return array


def _read_list(items: Any, name: str, exact: bool) -> NDArray[Any]:
    depth, types = _leaf_types(items)
    if any(hasattr(kind, "__array_function__") for kind in types - {np.ndarray}):
        unit_of(items, name)  # which refuses quantities in several units
    has_unseen_leaves = np.ndarray in types and not types.isdisjoint(_SEQUENCES)
    if has_unseen_leaves or any(map(_may_hide_missing, types)):
        items = [_read_item(item, name) for item in items]
        if any(map(_is_masked_array, items)):
            values = _read_list(
                [item.data if _is_masked_array(item) else item for item in items], name, exact
            )
            return np.ma.MaskedArray(values, [np.ma.getmaskarray(item) for item in items])
        depth, types = _leaf_types(items)
    if not exact:
        return _convert(items, name)
    if any(issubclass(kind, loaded("pyarrow", "BinaryScalar")) for kind in types):
        raise TypeError(  # NumPy would read their bytes as numbers
            f"{name} holds Arrow's scalars of text; pass the Arrow array, or its to_pylist()"
        )
    if any(issubclass(kind, _TEXT) for kind in types):
        return _read_text(items, depth, types, name)
    array = _convert(items, name)
    if array.dtype.kind in "fc" and types != {float} and has_large_values(array):
        return _with_exact_integers(array, np.array(items, object))
    if array.dtype.kind in "SUmM" or (array.dtype.kind == "O" and np.ndarray in types):
        dtypes = {getattr(leaf, "dtype", None) for leaf in _leaves(items, depth)}
        kinds = {getattr(dtype, "kind", "O") for dtype in dtypes}
        if len(kinds) > 1:
            return np.array(_unpacked(items), object)
        if len(dtypes) > 1 and kinds <= set("mM"):
            check_time_units(list(_leaves(items, depth)), name)
    return array


def _read_text(items: Any, depth: int, types: set[type], name: str) -> NDArray[Any]:
    """Read nested lists with text among their leaves: at a fixed width, or else as objects."""
    is_all_text = any(types <= kinds for kinds in _FIXED_TEXT)
    if is_all_text and not depth:
        array = at_fixed_width(items)
        return np.array(items, object) if array is None else array
    objects = np.array(_unpacked(items) if np.ndarray in types else items, object)
    if objects.ndim != depth + 1:
        return _convert(items, name)  # which says how they are ragged
    array = at_fixed_width(objects.ravel().tolist()) if is_all_text else None
    return objects if array is None else array.reshape(objects.shape)


def _unpacked(x: Any) -> Any:
    """Turn arrays in nested lists into their scalars, or NumPy would box times as integers."""
    if isinstance(x, np.ndarray) and not x.ndim:
        return x[()]
    return list(map(_unpacked, x)) if isinstance(x, (*_SEQUENCES, np.ndarray)) else x


def _leaf_types(items: Any) -> tuple[int, set[type]]:
    """Return the first depth of nested lists that is not all lists, and the types there."""
    for depth in range(64):  # NumPy's most axes, and the way out of a list that holds itself
        types = set(map(type, _leaves(items, depth)))
        if not types or not all(issubclass(t, _SEQUENCES) for t in types):
            break
    return depth, types


def _leaves(items: Any, depth: int) -> Iterator[Any]:
    for _ in range(depth):
        items = itertools.chain.from_iterable(items)
    return iter(items)


def _may_hide_missing(kind: type) -> bool:
    """Tell the items of a list whose mask or nulls NumPy would misread."""
    if hasattr(kind, "__array_function__"):
        return issubclass(kind, loaded("numpy.ma", "MaskedArray"))
    return hasattr(kind, "__array__") and not issubclass(kind, np.generic)


def _read_item(item: Any, name: str) -> Any:
    is_row = isinstance(item, _SEQUENCES) or _may_hide_missing(type(item))
    return as_array(item, name, exact=True, keep_mask=True) if is_row else item


def _read_objects(objects: NDArray[Any], name: str, kinds: str, exact: bool) -> NDArray[Any]:
    """Give Python's numbers, durations or vectors a type of NumPy's."""
    types = set(map(type, objects.flat))
    if objects.shape[1:] in [(), (1,)] and any(issubclass(t, frames.VECTORS) for t in types):
        rows = frames.stack_vectors(objects.ravel(), name, exact)
        return _read_objects(rows, name, kinds, exact) if rows.dtype.kind == "O" else rows
    if "m" in kinds and types and all(issubclass(t, datetime.timedelta) for t in types):
        # NumPy would drop the nanoseconds of pandas's subclass.
        durations = [getattr(value, "asm8", value) for value in objects.flat]
        spans = list(map(np.timedelta64, durations))
        check_time_units(spans, name)
        return np.array(spans).reshape(objects.shape)
    if not all(map(_is_number_type, types)):
        raise _not_numbers(objects, name, kinds)
    try:
        array = np.array(objects.tolist()).reshape(objects.shape)
        if array.dtype.kind in "Of":
            array = array.astype(np.longdouble if np.longdouble in types else np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise TypeError(f"{name} must hold numbers that float64 can hold: {error}") from None
    if exact and array.dtype.kind == "f" and has_large_values(array):
        return _with_exact_integers(array, objects)
    return array


def _not_numbers(values: NDArray[Any], name: str, kinds: str) -> TypeError:
    """Quote the cell at fault. One stray word makes a whole column of a file text."""
    places = (at for at, cell in enumerate(values.flat) if not _is_number_type(type(cell)))
    first = next(places, 0)
    strays = (at for at in itertools.chain([first], places) if not _spells_number(values.item(at)))
    stray = next(strays, None)
    cell = values.item(first if stray is None else stray)
    wanted = "numbers" if "c" in kinds else "real numbers"
    cure = "; convert the text to numbers" if stray is None else ""
    quoted = repr(cell)
    if len(quoted) > _LONGEST_QUOTE:  # a whole document or fingerprint would bury the message
        quoted = f"{quoted[:_LONGEST_QUOTE]}..."
    return TypeError(
        f"{name} must hold {wanted}, got {'text ' * isinstance(cell, _TEXT)}{quoted}{cure}"
    )


def _spells_number(cell: Any) -> bool:
    """Tell text that a reader of files would take for a number. Python allows more."""
    text = cell.decode("latin-1") if isinstance(cell, bytes) else cell
    if not isinstance(text, str) or not text.isascii() or "_" in text:
        return False
    try:
        float(text)
    except ValueError:
        return False
    return True


def _is_number_type(kind: type) -> bool:
    return not issubclass(kind, _TEXT) and (
        hasattr(kind, "__float__") or issubclass(kind, numbers.Number)
    )


def _with_exact_integers(floats: NDArray[Any], objects: NDArray[Any]) -> NDArray[Any]:
    """Choose between NumPy's `floats`, of which some are large, and the `objects` behind them."""
    large = objects[(abs(floats) >= LARGEST_EXACT_FLOAT) & np.isfinite(floats)]
    if all(issubclass(t, float | complex | np.inexact) for t in set(map(type, large))):
        return floats
    if not set(map(type, objects.flat)) <= {int, float}:
        objects = np.asarray(np.frompyfunc(_to_python, 1, 1)(objects), object)
    is_integer = set(map(type, objects.flat)) == {int}
    if is_integer and objects.min() >= 0 and objects.max() < 2**64:
        return objects.astype(np.uint64)
    return objects


def _to_python(number: Any) -> Any:
    """Python's own integers are the ones that compare with floats, and become them, exactly."""
    if isinstance(number, np.generic):
        return number.item()
    is_integer = (
        not isinstance(number, float | complex) and math.isfinite(number) and number == int(number)
    )
    return int(number) if is_integer else number
