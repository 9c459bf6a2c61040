"""Estimators that replace scikit-learn's: its neighbour graphs, and its clusters by density."""

import importlib.util

if importlib.util.find_spec("sklearn") is None:
    raise ImportError(
        "mathops.sklearn needs scikit-learn. Install it, or install the extra mathops[sklearn]"
    )

from ._clusterers import DBSCAN, HDBSCAN
from ._transformers import KNeighborsTransformer, RadiusNeighborsTransformer

__all__ = ["DBSCAN", "HDBSCAN", "KNeighborsTransformer", "RadiusNeighborsTransformer"]

# Pickles refer to these by module, which must outlast the private layout.
for _name in __all__:
    globals()[_name].__module__ = __name__
