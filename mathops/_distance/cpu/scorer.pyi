from typing import Any

import numpy as np

from .engine import Source

class Scorer:
    source: Any  # a `Source`, whose subclass has more to tell
    def __init__(self, source: Source, result_type: np.dtype[Any], threads: int) -> None: ...
