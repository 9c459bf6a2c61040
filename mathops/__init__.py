"""Fast, accurate array kernels for NumPy and SciPy."""

try:
    from ._base.runtime import VERSION as __version__
except ModuleNotFoundError as error:
    if error.name != "mathops._base.runtime":
        raise
    raise ImportError(
        f"mathops was imported from its source folder, {__path__[0]}, which has no compiled "
        "modules and shadows any installed copy. Run Python from another folder or with -P, "
        "or use the editable install that `make` creates in .venv."
    ) from None

from . import sparse
from ._close.api import Mismatch, allclose, isclose, mismatch
from ._cluster.api import linkage, silhouette_samples
from ._cluster.density.api import dbscan, hdbscan
from ._config import show_config
from ._distance.api import cdist, pairwise_distance, pdist, rowdist
from ._distance.condensed import condensed_index, condensed_pair, squareform
from ._neighbors.api import kneighbors, radius_neighbors
from ._neighbors.index import NeighborIndex
from ._ranking.api import positive_negative_pair
from ._ranking.counts import PairCounts
from ._statistics.api import distance_histogram, farthest_points, kernel_sums
from ._unique.api import unique

__all__ = [
    "Mismatch",
    "NeighborIndex",
    "PairCounts",
    "__version__",
    "allclose",
    "cdist",
    "condensed_index",
    "condensed_pair",
    "dbscan",
    "distance_histogram",
    "farthest_points",
    "hdbscan",
    "isclose",
    "kernel_sums",
    "kneighbors",
    "linkage",
    "mismatch",
    "pairwise_distance",
    "pdist",
    "positive_negative_pair",
    "radius_neighbors",
    "rowdist",
    "show_config",
    "silhouette_samples",
    "sparse",
    "squareform",
    "unique",
]

# Pickles and task graphs name these by module. A public one keeps them valid if files move.
for _name in __all__:
    if callable(globals()[_name]):
        globals()[_name].__module__ = __name__
