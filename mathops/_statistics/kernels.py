"""The functions of a distance that `kernel_sums` adds up."""

import math
import sys
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mathops._base.reader import as_real_array
from mathops._base.units import check_unit, unit_of
from mathops._base.validation import as_real_number

POWERS = {"gaussian": 2, "exponential": 1, "linear": None}


class KernelFunction(NamedTuple):
    """With ``t = rate * distance``, it is ``2 ** -(t ** power)``; or t, if there is no power."""

    power: int | None
    rate: float

    def exponents(self, distances: Any) -> NDArray[np.float64]:
        """Return the binary logarithms of some terms."""
        assert self.power is not None
        with np.errstate(all="ignore"):
            return -(np.multiply(distances, self.rate, dtype=np.float64) ** self.power)

    def weighted_terms(self, distances: Any, weights: Any) -> NDArray[np.float64]:
        if self.power is None:
            return np.multiply(distances, self.rate, dtype=np.float64) * weights
        roots = np.exp2(self.exponents(distances) / 2)  # a term may underflow before it is weighted
        return roots * weights * roots

    def distances(self, exponents: Any) -> NDArray[np.float64]:
        """Invert `exponents`."""
        assert self.power is not None
        with np.errstate(all="ignore"):
            return np.negative(exponents) ** (1 / self.power) / self.rate


def read_kernel(name: Any, bandwidth: Any, unit: str | None) -> KernelFunction:
    if not (isinstance(name, str) and name in POWERS):
        raise ValueError(f"unknown kernel {name!r}; the kernels are {', '.join(POWERS)}")
    check_unit(bandwidth, "bandwidth", unit)
    if unit_of(bandwidth, "bandwidth") is not None:
        bandwidth = as_real_array(bandwidth, "bandwidth")
    width = as_real_number(bandwidth, "bandwidth")
    if not width > 0:
        raise ValueError(f"bandwidth must be positive, got {bandwidth}")
    power = POWERS[name]
    factor = 1 if power is None else (math.log2(math.e) / power) ** (1 / power)
    return KernelFunction(power, min(factor / width, sys.float_info.max))
