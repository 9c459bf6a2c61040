"""Record an index of each kind, and what it finds, as a fixture that later releases must open.

Run it once for each new version of the format, and commit what it writes to ``tests/released/``.
"""

import math
import pickle
from pathlib import Path

import astropy.units
import numpy as np
import pandas as pd
import scipy.sparse

from mathops import NeighborIndex
from mathops._neighbors.index_format import VERSION

rng = np.random.default_rng(0)
rows = rng.standard_normal((12, 3))
sparse = scipy.sparse.csr_array(rng.random((12, 9)) * (rng.random((12, 9)) < 0.6))
hashes = rng.integers(0, 3, (12, 5)).astype(np.uint64) + np.uint64(2**63)
sizes = pd.Categorical(list("SML") * 4, ["S", "M", "L", "XL"], ordered=True)

KINDS = {
    "dense": (rows, "euclidean", {}),
    "float32": (rows, "cosine", {"dtype": np.float32}),
    "float16": (rows.astype(np.float16), "chebyshev", {}),
    "longdouble": (rows.astype(np.longdouble) / 3, "cityblock", {}),
    "parameters": (rows, "minkowski", {"p": 3, "w": np.array([2, 0, 1.0]), "boxsize": 4.0}),
    "estimated": (rows, "mahalanobis", {}),
    "booleans": (rows > 0, "jaccard", {}),
    "packed": (np.packbits(rng.random((12, 21)) < 0.5, axis=1), "hamming", {"packed_bits": 21}),
    "hashes": (hashes, "hamming", {}),
    "categories": (pd.DataFrame({"x": rows[:, 0], "kind": list("abc") * 4}), "gower", {}),
    "levels": (pd.DataFrame({"x": rows[:, 0], "size": sizes}), "gower", {}),
    "unit": (rows * astropy.units.km, "euclidean", {}),
    "tanimoto": (rows > 0, "tanimoto", {}),
    "function": (rows, math.dist, {}),
    "sparse": (sparse, "cosine", {}),
}

stored = {}
for kind, (X, metric, params) in KINDS.items():
    index = NeighborIndex(X, metric, **params)
    distances, indices = index.kneighbors(k=3)
    stored[kind] = pickle.dumps(index, 4), distances.astype(float).tolist(), indices.tolist()

path = Path(__file__).parents[1] / "tests" / "released" / f"index-format-{VERSION}.pickle"
with path.open("xb") as file:
    pickle.dump(stored, file, 4)
