"""The units of quantities, such as astropy's and pint's, which ``np.asarray`` would drop.

Nothing is converted. Values that meet must have one unit, and a plain number has that of the rows.
A unit is known by its text, which can be stored and compared without its library.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .frames import is_table

RADIANS = "rad", "radian"
_PLAIN_TYPES = frozenset({np.ndarray, float, int, bool, str, type(None)})


def unit_of(x: Any, name: str, power: int = 1) -> str | None:
    """Return the unit of a quantity or of a list of them, to a `power`; or None."""
    if type(x) in _PLAIN_TYPES:
        return None
    if isinstance(x, list | tuple):
        if _holds_plain_numbers(x):
            return None
        return common_unit({f"{name}[{i}]": item for i, item in enumerate(x)}, power)
    if is_table(x):  # whose attributes may be its columns
        return None
    if type(x).__module__.startswith("xarray."):  # or its coordinates
        x = getattr(getattr(x, "variable", x), "_data", None)  # its `data` would load a lazy array
    if type(x).__module__.startswith("dask."):
        x = getattr(x, "_meta", None)  # which is like its blocks
    unit = getattr(x, "unit", None)
    unit = getattr(x, "units", None) if unit is None else unit
    if unit is None or not hasattr(unit, "__pow__"):
        return None
    return str(unit if power == 1 else unit**power) or "dimensionless"


def _holds_plain_numbers(items: Any) -> bool:
    """Tell a list with no quantities as rows. The reader refuses a quantity among numbers."""
    if not items or isinstance(items[0], float | int):
        return True
    types = set(map(type, items))
    return types <= _PLAIN_TYPES or types <= {list, tuple}


def common_unit(inputs: Mapping[str, Any], power: int = 1) -> str | None:
    """Return the one unit of those inputs that have any."""
    first, common = "", None
    for name, x in inputs.items():
        if (unit := unit_of(x, name, power)) is None:
            continue
        if common is None:
            first, common = name, unit
        elif unit != common:
            raise ValueError(
                f"{first} is in {common} but {name} in {unit}; convert them to one unit"
            )
    return common


def check_unit(x: Any, name: str, expected: str | None) -> None:
    """Refuse a quantity that is not in the unit which the rows give it."""
    unit = unit_of(x, name)
    if unit is None or unit == (expected or "dimensionless") or {unit, expected} <= {*RADIANS}:
        return
    if expected is None:
        raise ValueError(
            f"{name} is in {unit}, but the rows have no unit; give them one, or pass {name} as "
            "plain numbers in the unit of the rows"
        )
    raise ValueError(
        f"{name} is in {unit}, but must be in the unit {expected}, or have no unit; convert it"
    )
