"""What the searches share between their back ends."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Neighbors: TypeAlias = tuple[NDArray[Any], NDArray[np.intp]]  # distances and indices

FEWER_NEIGHBORS = "ask for fewer neighbours, or pass fewer queries at once"
