"""Neighbour searches, beside SciPy's k-d tree and scikit-learn's transformers."""

import importlib
from typing import Any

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


class WideSearches:
    """The screen's other ways: two sets, inner products, and a few columns for a tight radius."""

    def setup(self) -> None:
        rng = np.random.default_rng(0)
        self.cells = cells(60_000, 50)[0]
        self.wide = rng.standard_normal((20_000, 384), np.float32)
        self.unequal = self.wide * rng.lognormal(0, 0.5, (20_000, 1)).astype(np.float32)

    def time_two_sets(self) -> None:
        mathops.kneighbors(self.cells[:30_000], self.cells[30_000:], k=15)

    def time_inner_products(self) -> None:
        mathops.kneighbors(self.wide[:4000], self.unequal, k=10, metric="negative_dot")

    def time_near_duplicates(self) -> None:
        mathops.radius_neighbors(self.wide, radius=0.05, metric="cosine")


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


class ManyQueries:
    """One neighbour among a thousand points."""

    params = (["grid", "random"], [None, 0.005])
    param_names = ("queries", "max_distance")

    def setup(self, queries: str, max_distance: float | None) -> None:
        rng = np.random.default_rng(0)
        self.B, self.A = rng.random((1000, 2)), np.indices((1000, 1000)).reshape(2, -1).T / 1000
        self.A = self.A.copy() if queries == "grid" else rng.permutation(self.A)

    def time_kneighbors(self, queries: str, max_distance: float | None) -> None:
        mathops.kneighbors(self.A, self.B, k=1, max_distance=max_distance)


class Filters:
    params = ([3, 50], ["none", "half", "twentieth", "labels"])
    param_names = ("columns", "filter")

    def setup(self, columns: int, kind: str) -> None:
        self.X, rng = cells(30_000, columns)[0], np.random.default_rng(0)
        self.index, labels = mathops.NeighborIndex(self.X), rng.integers(100, size=len(self.X))
        self.radius = float(np.median(self.index.kneighbors(self.X[:100], k=10)[0]))
        shares = {"half": 50, "twentieth": 5}
        self.of_all: dict[str, Any] = {"where": labels < shares[kind]} if kind in shares else {}
        self.of_one = dict(self.of_all)
        if kind == "labels":
            self.of_all["exclude_same"], self.of_one["exclude_same"] = labels, (labels[:1], labels)

    def time_graph(self, columns: int, kind: str) -> None:
        mathops.kneighbors(self.X, k=10, **self.of_all)

    def time_radius_graph(self, columns: int, kind: str) -> None:
        mathops.radius_neighbors(self.X, radius=self.radius, **self.of_all)

    def time_one_query(self, columns: int, kind: str) -> None:
        self.index.kneighbors(self.X[:1], k=10, **self.of_one)

    def time_one_radius_query(self, columns: int, kind: str) -> None:
        self.index.radius_neighbors(self.X[:1], radius=self.radius, **self.of_one)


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
