"""Distances and searches over sparse rows and fingerprints."""

import numpy as np
import scipy.sparse

import mathops

from .data import documents


class SparseSearch:
    params = (["cosine", "euclidean", "jaccard"],)
    param_names = ("metric",)

    def setup(self, metric: str) -> None:
        self.X = documents(50_000, 10**6, 20)[:, 100:]  # without the stop words
        self.index = mathops.NeighborIndex(self.X, metric)
        self.query = self.X[:1]

    def time_kneighbors(self, metric: str) -> None:
        mathops.kneighbors(self.X, k=10, metric=metric)

    def time_radius_neighbors(self, metric: str) -> None:
        mathops.radius_neighbors(self.X, radius=0.3, metric=metric)

    def peakmem_kneighbors(self, metric: str) -> None:
        self.time_kneighbors(metric)

    def peakmem_radius_neighbors(self, metric: str) -> None:
        self.time_radius_neighbors(metric)

    def time_one_query(self, metric: str) -> None:
        self.index.kneighbors(self.query, k=10)


class SparseInnerProducts:
    params = (["plain", "one huge entry"],)
    param_names = ("rows",)

    def setup(self, rows: str) -> None:
        self.X = documents(50_000, 10**6, 20)[:, 100:]
        if rows == "one huge entry":
            self.X.data[0] = 1e9

    def time_kneighbors(self, rows: str) -> None:
        mathops.kneighbors(self.X, k=10, metric="negative_dot")

    def time_radius_neighbors(self, rows: str) -> None:
        mathops.radius_neighbors(self.X, radius=-3, metric="negative_dot")


class AwkwardSparseRows:
    params = (["word counts", "a year column", "empty rows"], ["euclidean", "cosine"])
    param_names = ("rows", "metric")

    def setup(self, rows: str, metric: str) -> None:
        rng, self.X = np.random.default_rng(0), documents(1500, 30_000, 300)
        if rows == "a year column":
            years = rng.integers(1990, 2025, (1500, 1))
            self.X = scipy.sparse.hstack([self.X[:, 100:], years], format="csr")
        elif rows == "empty rows":
            self.X = scipy.sparse.diags_array(1.0 * (rng.random(1500) < 0.7)) @ self.X[:, 100:]
        self.centroid = self.X.mean(axis=0)

    def time_pdist(self, rows: str, metric: str) -> None:
        mathops.pdist(self.X, metric)

    def time_to_the_centroid(self, rows: str, metric: str) -> None:
        mathops.rowdist(self.X, self.centroid, metric)


class Fingerprints:
    params = (["tanimoto", "hamming"], [0.02, 0.5])
    param_names = ("metric", "density")

    def setup(self, metric: str, density: float) -> None:
        # In parts, or the unpacked rows would be the peak of memory.
        rng = np.random.default_rng(0)
        parts = (rng.random((1000, 2048), np.float32) < density for _ in range(20))
        self.X = np.vstack([np.packbits(part, axis=1) for part in parts])

    def time_kneighbors(self, metric: str, density: float) -> None:
        mathops.kneighbors(self.X[:2000], self.X, k=10, metric=metric, packed_bits=2048)

    def time_radius_neighbors(self, metric: str, density: float) -> None:
        radius = 0.3 if metric == "tanimoto" else density / 2
        mathops.radius_neighbors(self.X, radius=radius, metric=metric, packed_bits=2048)

    def peakmem_kneighbors(self, metric: str, density: float) -> None:
        self.time_kneighbors(metric, density)

    def peakmem_radius_neighbors(self, metric: str, density: float) -> None:
        self.time_radius_neighbors(metric, density)

    def time_pdist(self, metric: str, density: float) -> None:
        mathops.pdist(self.X[:3000], metric, packed_bits=2048)
