from typing import Any

from mathops._distance.parameters import CallableMetric

from .engine import Kernel, Source

class CallbackSource(Source):
    def __init__(
        self, kernel: Kernel, metric: CallableMetric, a: Any, b: Any, count_a: int, count_b: int
    ) -> None: ...

class CompiledSource(Source):
    def __init__(
        self, kernel: Kernel, metric: CallableMetric, a: Any, b: Any, count_a: int, count_b: int
    ) -> None: ...
