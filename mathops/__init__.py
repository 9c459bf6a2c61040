"""Fast, accurate array kernels for NumPy and SciPy."""

try:
    from ._cpu.runtime import VERSION as __version__
except ModuleNotFoundError as error:
    if error.name != "mathops._cpu.runtime":
        raise
    raise ImportError(
        f"mathops was imported from its source folder, {__path__[0]}, which has no compiled "
        "modules and shadows any installed copy. Run Python from another folder or with -P, "
        "or use the editable install that `make` creates in .venv."
    ) from None

from ._condensed import condensed_index, condensed_pair, squareform
from ._config import show_config
from ._distance import cdist, pairwise_distance, pdist, rowdist
from ._neighbors import kneighbors, radius_neighbors

__all__ = [
    "__version__",
    "cdist",
    "condensed_index",
    "condensed_pair",
    "kneighbors",
    "pairwise_distance",
    "pdist",
    "radius_neighbors",
    "rowdist",
    "show_config",
    "squareform",
]
