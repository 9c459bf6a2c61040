from typing import final

from mathops._pairs.consumer import Consumer
from mathops._pairs.search import Setup
from mathops._sparse_input.types import Compressed

@final
class WithinConsumer(Consumer):
    def __init__(self, setup: Setup) -> None: ...
    def entry_count(self) -> int: ...
    def graph(self) -> Compressed: ...
