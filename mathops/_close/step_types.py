"""The types that NumPy gives the steps of ``abs(a - b) <= atol + rtol * abs(b)``.

Both back ends round as these say, so that an entry on the bound is judged as `np.isclose` does.
"""

from typing import Any, NamedTuple

import numpy as np

from mathops._base.validation import FLOAT64

FLOAT32_LARGEST = float(np.finfo(np.float32).max)

# A Python number has no dtype. As in NumPy, it takes the type of the array that it meets.
Type = np.dtype[Any] | type


class Steps(NamedTuple):
    gap: np.dtype[Any]
    size: np.dtype[Any]
    rtol: np.dtype[Any]
    product: np.dtype[Any]
    atol: np.dtype[Any]
    bound: np.dtype[Any]


def types_of(values: tuple[Any, ...]) -> list[Any]:
    return [getattr(x, "dtype", type(x)) for x in values]


def exceeds_float32(values: tuple[Any, ...]) -> bool:
    """Tell whether a Python number among the operands would overflow in float32."""
    for x in values:
        if not hasattr(x, "dtype") and max(abs(x.real), abs(x.imag)) > FLOAT32_LARGEST:
            return True
    return False


def kind_of_numbers(a: Type, b: Type) -> str:
    """Return "integer", "real" or "complex". Two integers are subtracted exactly, in no steps."""
    kinds = {np.dtype(a).kind, np.dtype(b).kind}
    return "integer" if kinds <= set("biu") else "complex" if "c" in kinds else "real"


def step_types(*types: Type) -> Steps:
    """Let NumPy apply the rule to zeros of the types of a, b, rtol and atol."""
    a, b, rtol, atol = (t.type(0) if isinstance(t, np.dtype) else t(0) for t in types)
    gap, size = abs(a - b * 1.0), abs(b * 1.0)
    product = rtol * size
    bound = atol + product
    return Steps(
        gap=_first_type(gap),
        size=_first_type(size, product),
        rtol=_first_type(product),
        product=_first_type(product, bound),
        atol=_first_type(bound),
        bound=_first_type(bound, gap),
    )


def _first_type(*results: Any) -> np.dtype[Any]:
    """Python numbers meet in float64, and are rounded when they first meet an array."""
    return next((x.dtype for x in results if isinstance(x, np.generic)), FLOAT64)
