"""Distances, beside SciPy."""

import numpy as np
import scipy.sparse
import scipy.spatial.distance

import mathops
from mathops._distance.metrics import METRICS

from .data import normal

LIBRARIES = {"mathops": mathops, "scipy": scipy.spatial.distance}


class Euclidean:
    params = (
        list(LIBRARIES),
        [(20, 3), (3000, 3), (1500, 128), (600, 768)],
        ["float32", "float64"],
    )
    param_names = ("library", "shape", "dtype")

    def setup(self, library: str, shape: tuple[int, int], dtype: str) -> None:
        self.library, self.X = LIBRARIES[library], normal(shape, dtype)

    def time_pdist(self, *_: object) -> None:
        self.library.pdist(self.X)

    def peakmem_pdist(self, *_: object) -> None:
        self.library.pdist(self.X)

    def time_one_query(self, *_: object) -> None:
        self.library.cdist(self.X[:1], self.X)


class EveryMetric:
    params = (list(LIBRARIES), list(METRICS))
    param_names = ("library", "metric")

    def setup(self, library: str, metric: str) -> None:
        self.library = LIBRARIES[library]
        if library == "scipy" and not hasattr(self.library, metric):
            raise NotImplementedError  # asv's way to skip
        self.X = np.abs(normal((600, 2)) / 4 if metric == "haversine" else normal((600, 64)))
        if METRICS[metric].is_boolean:
            self.X = self.X > 1
        self.options = {"p": 1.7} if metric == "minkowski" else {}

    def time_pdist(self, library: str, metric: str) -> None:
        self.library.pdist(self.X, metric, **self.options)


class CompactRows:
    """Rows of 8 or 16 bits are converted as they are read."""

    params = (["float16", "int8"], ["euclidean", "cosine", "correlation"], [1, 64])
    param_names = ("dtype", "metric", "queries")

    def setup(self, dtype: str, metric: str, queries: int) -> None:
        self.X = (20 * normal((40_000, 128))).astype(dtype)

    def time_cdist(self, dtype: str, metric: str, queries: int) -> None:
        mathops.cdist(self.X[:queries], self.X, metric)


class MissingValues:
    """Pairs of rows that are nearly alike are computed twice."""

    params = (["nan_euclidean", "nan_correlation"], [1.0, 0.03])
    param_names = ("metric", "noise")

    def setup(self, metric: str, noise: float) -> None:
        X = normal((1001, 200))
        self.X = X[0] + noise * X[1:]
        self.X[np.random.default_rng(1).random(self.X.shape) < 0.1] = np.nan

    def time_pdist(self, metric: str, noise: float) -> None:
        mathops.pdist(self.X, metric)


class SparseRows:
    """SciPy takes no sparse input, so there is nothing to compare with."""

    params = (["euclidean", "cosine", "cityblock", "chebyshev", "jaccard"],)
    param_names = ("metric",)

    def setup(self, metric: str) -> None:
        rng = np.random.default_rng(0)
        self.S = scipy.sparse.random_array((2000, 10**6), density=5e-5, format="csr", rng=rng)

    def time_pdist(self, metric: str) -> None:
        mathops.pdist(self.S, metric)

    def peakmem_pdist(self, metric: str) -> None:
        mathops.pdist(self.S, metric)


class PairedRows:
    params = (["mathops", "numpy"], [3, 128])
    param_names = ("library", "columns")

    def setup(self, library: str, columns: int) -> None:
        self.x, self.y = normal((2, 4_000_000 // columns, columns), "float32")

    def time_pairwise_distance(self, library: str, columns: int) -> None:
        if library == "mathops":
            mathops.pairwise_distance(self.x, self.y)
        else:
            np.linalg.norm(self.x - self.y + 1e-6, axis=-1)


class Squareform:
    params = (list(LIBRARIES),)
    param_names = ("library",)

    def setup(self, library: str) -> None:
        self.condensed = normal((3000 * 2999 // 2,))

    def time_to_matrix(self, library: str) -> None:
        LIBRARIES[library].squareform(self.condensed)


class MixedTable:
    def setup(self) -> None:
        self.X = normal((2000, 20))
        self.X[:, 12:] = self.X[:, 12:].round()
        self.X[self.X > 2] = np.nan

    def time_gower(self) -> None:
        mathops.pdist(self.X, "gower", categorical=np.arange(20) >= 12)

    def peakmem_gower(self) -> None:
        self.time_gower()


class Mahalanobis:
    params = (["spread", "clustered"], [256, 64])
    param_names = ("rows", "factors")

    def setup(self, rows: str, factors: int) -> None:
        self.X, factor = normal((1500, 128), "float32"), normal((128, factors), "float32")
        self.VI = factor @ factor.T
        if rows == "clustered":
            self.X += 30 * self.X[np.arange(1500) % 4]

    def time_pdist(self, *_: object) -> None:
        mathops.pdist(self.X, "mahalanobis", VI=self.VI)


class Functions:
    params = (["python", "compiled"],)
    param_names = ("kind",)

    def setup(self, kind: str) -> None:
        def difference(u, v, length=0, user_data=None):
            return abs(u[0] - v[0])

        self.X, self.metric = normal((300, 8)), difference
        if kind == "compiled":
            try:
                from numba import cfunc, types
            except ImportError:
                raise NotImplementedError from None
            row = types.CPointer(types.double)
            self.code = cfunc(types.double(row, row, types.intp, types.voidptr))(difference)
            self.metric = scipy.LowLevelCallable(self.code.ctypes)

    def time_pdist(self, kind: str) -> None:
        mathops.pdist(self.X, self.metric)

    def peakmem_pdist(self, kind: str) -> None:
        self.time_pdist(kind)


class SparseAgainstDense:
    """Documents against centres: by overlaps, by centred overlaps, and expanded."""

    params = (["cosine", "correlation", "dice"], [10, 200])
    param_names = ("metric", "centres")

    def setup(self, metric: str, centres: int) -> None:
        rng = np.random.default_rng(0)
        self.X = scipy.sparse.random_array((2000, 4000), density=0.01, rng=rng, format="csr")
        self.centres = rng.random((centres, 4000))

    def time_cdist(self, metric: str, centres: int) -> None:
        mathops.cdist(self.X, self.centres, metric)


class CheckedValues:
    """Paired rows, beside which the pass that checks their values costs most."""

    params = (["euclidean int64", "jaccard uint8", "tanimoto float32"],)
    param_names = ("case",)

    def setup(self, case: str) -> None:
        self.metric, dtype = case.split()
        self.A, self.B = (normal((2, 20_000, 128)) > 0).astype(dtype)

    def time_rowdist(self, case: str) -> None:
        mathops.rowdist(self.A, self.B, self.metric)
