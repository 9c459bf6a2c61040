"""What grouping is asked for, and what it gives."""

from typing import Any, NamedTuple

import numpy as np


class Request(NamedTuple):
    """The checked options of `unique`. `dtype` can hold the length of the input."""

    first: bool = False
    inverse: bool = False
    counts: bool = False
    is_sorted: bool = True
    equal_nan: bool = True
    dtype: np.dtype[Any] = np.dtype(np.int64)
    workers: int | None = None


class Groups(NamedTuple):
    """Arrays, or None where not requested. Without `values` there is always `first`."""

    values: Any
    first: Any
    inverse: Any
    counts: Any


class Labels(NamedTuple):
    """Groups of values that have no keys, numbered in the order that was asked for.

    All missing values form one group, numbered `missing`. `inverse` is None if nothing needs it.
    """

    first: Any
    inverse: Any
    missing: int | None
