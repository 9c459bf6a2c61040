"""Lazy versions of the functions, for Dask arrays with any chunking.

Each task calls the compiled kernels, and Dask does all scheduling and moving of data.
"""

import importlib.util

if importlib.util.find_spec("dask") is None:
    raise ImportError("mathops.dask needs Dask: install it, or mathops with the extra 'dask'")

from ._close import allclose
from ._distance import cdist, pdist
from ._neighbors import kneighbors, radius_neighbors
from ._ranking import positive_negative_pair
from ._unique import unique

__all__ = [
    "allclose",
    "cdist",
    "kneighbors",
    "pdist",
    "positive_negative_pair",
    "radius_neighbors",
    "unique",
]

for _name in __all__:
    globals()[_name].__module__ = __name__
