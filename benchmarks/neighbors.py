"""Neighbour searches, beside SciPy's k-d tree and scikit-learn's transformers."""

import importlib

import numpy as np
from scipy.spatial import KDTree

import mathops

from .data import cells


class Search:
    params = (["mathops", "scipy"], [(50_000, 3), (3000, 32)])
    param_names = ("library", "shape")

    def setup(self, library: str, shape: tuple[int, int]) -> None:
        self.X = np.random.default_rng(0).standard_normal(shape)
        self.radius = 0.1 if shape[1] == 3 else 5.0

    def time_kneighbors(self, library: str, shape: tuple[int, int]) -> None:
        if library == "mathops":
            mathops.kneighbors(self.X, k=10)
        else:
            KDTree(self.X).query(self.X, 11, workers=-1)

    def time_radius_neighbors(self, library: str, shape: tuple[int, int]) -> None:
        if library == "mathops":
            mathops.radius_neighbors(self.X, radius=self.radius)
        else:
            tree = KDTree(self.X)
            tree.sparse_distance_matrix(tree, self.radius, output_type="ndarray")


class Graph:
    """The screen on rows that its cells do and do not prune, and brute force on one triangle."""

    params = (["cell-like", "normal"], ["euclidean", "cosine", "cityblock"])
    param_names = ("data", "metric")

    def setup(self, data: str, metric: str) -> None:
        shape = 20_000, 50
        normal = np.random.default_rng(0).standard_normal(shape, np.float32)
        self.X = cells(*shape)[0] if data == "cell-like" else normal
        self.radius = np.median(mathops.kneighbors(self.X[:100], self.X, k=15, metric=metric)[0])

    def time_radius_neighbors(self, data: str, metric: str) -> None:
        mathops.radius_neighbors(self.X, radius=self.radius, metric=metric)

    def peakmem_radius_neighbors(self, data: str, metric: str) -> None:
        self.time_radius_neighbors(data, metric)

    def time_kneighbors(self, data: str, metric: str) -> None:
        mathops.kneighbors(self.X, k=15, metric=metric)

    def peakmem_kneighbors(self, data: str, metric: str) -> None:
        mathops.kneighbors(self.X, k=15, metric=metric)


class Transformers:
    params = (["KNeighborsTransformer", "RadiusNeighborsTransformer"], ["mathops", "sklearn"])
    param_names = ("transformer", "library")

    def setup(self, transformer: str, library: str) -> None:
        module = "mathops.sklearn" if library == "mathops" else "sklearn.neighbors"
        self.transformer = getattr(importlib.import_module(module), transformer)(n_jobs=-1)
        self.X = 20 * np.random.default_rng(0).random((50_000, 3))

    def time_fit_transform(self, transformer: str, library: str) -> None:
        self.transformer.fit_transform(self.X)

    def peakmem_fit_transform(self, transformer: str, library: str) -> None:
        self.transformer.fit_transform(self.X)


class Selection:
    def setup(self) -> None:
        self.X = np.random.default_rng(0).random((200_000, 16))
        self.ever_nearer = self.X[:50_000] + np.linspace(100, 0, 50_000)[:, np.newaxis]

    def time_rank_everything(self) -> None:
        mathops.kneighbors(self.X[:1], self.X, k=len(self.X))

    def time_ever_nearer(self) -> None:
        mathops.kneighbors(self.X[:500], self.ever_nearer, k=500)

    def time_tiny(self) -> None:
        mathops.kneighbors(self.X[:1], self.X[:200], k=5)


class FewCandidates:
    """Each row's nearest centroid."""

    params = ([3, 128], [8, 100])
    param_names = ("columns", "centroids")

    def setup(self, columns: int, centroids: int) -> None:
        self.X = np.random.default_rng(0).random((200_000, columns), np.float32)

    def time_kneighbors(self, columns: int, centroids: int) -> None:
        mathops.kneighbors(self.X, self.X[:centroids], k=1)


class UselessBounds:
    params = (["near-duplicates", "one huge column", "ties"], ["euclidean", "cosine"])
    param_names = ("data", "metric")

    def setup(self, data: str, metric: str) -> None:
        rng = np.random.default_rng(0)
        self.X = rng.standard_normal((8000, 64), np.float32)
        if data == "near-duplicates":
            self.X = self.X[0] + self.X * np.float32(1e-4)
        elif data == "one huge column":
            self.X[:, 0] *= 1e6
        else:
            self.X = (self.X > 2.3) * np.float32(0.3)

    def time_kneighbors(self, data: str, metric: str) -> None:
        mathops.kneighbors(self.X, k=10, metric=metric)


class DenseGraph:
    """A tenth of all pairs are within the radius."""

    def setup(self) -> None:
        self.X = np.random.default_rng(0).standard_normal((8000, 128), np.float32)
        self.radius = np.quantile(mathops.pdist(self.X[:500]), 0.1)

    def time_radius_neighbors(self) -> None:
        mathops.radius_neighbors(self.X, radius=self.radius)

    def peakmem_radius_neighbors(self) -> None:
        self.time_radius_neighbors()


class MatrixTooLarge:
    """The square matrix of these rows would take 160 GB."""

    timeout = 600

    def setup(self) -> None:
        self.X = np.random.default_rng(0).standard_normal((200_000, 32), np.float32)

    def peakmem_kneighbors(self) -> None:
        mathops.kneighbors(self.X, k=10)
