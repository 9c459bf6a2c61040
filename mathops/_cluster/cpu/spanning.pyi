from typing import final

from .forest import Forest
from .tally import Tally

class EdgeTally(Tally):
    def __init__(self, forest: Forest) -> None: ...

@final
class RowEdges(EdgeTally):
    def grow_forest(self) -> None: ...

@final
class ComponentEdges(EdgeTally):
    def grow_forest(self) -> None: ...
