from typing import Any

import numpy as np
from numpy.typing import NDArray

def small_nearest(
    queries: Any,
    candidates: Any,
    k: Any,
    metric: Any,
    params: dict[str, Any],
    max_distance: Any,
    where: Any,
    labels: Any,
) -> tuple[NDArray[Any], NDArray[np.intp]] | None: ...
