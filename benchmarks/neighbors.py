"""Neighbour searches, beside SciPy's k-d tree."""

import numpy as np
from scipy.spatial import KDTree

import mathops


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


def cell_like(count: int, width: int) -> np.ndarray:
    """Make rows like single-cell PCA scores: 25 unequal groups, each with 8 axes of its own."""
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((count, width), np.float32)
    groups = rng.choice(25, count, p=rng.dirichlet(np.full(25, 1.5)))
    decay = np.arange(1, width + 1) ** -0.6
    for group in range(25):
        members = np.flatnonzero(groups == group)
        spread = rng.standard_normal((len(members), 8)) @ rng.standard_normal((8, width))
        rows[members] += (8 * rng.standard_normal(width) + 1.2 * spread) * decay
    return rows


class Graph:
    """The screen on rows that its cells do and do not prune, and one triangle of the blocks."""

    params = (["cell-like", "normal"], ["euclidean", "cosine", "cityblock"])
    param_names = ("data", "metric")

    def setup(self, data: str, metric: str) -> None:
        shape = 20_000, 50
        normal = np.random.default_rng(0).standard_normal(shape, np.float32)
        self.X = cell_like(*shape) if data == "cell-like" else normal

    def time_kneighbors(self, data: str, metric: str) -> None:
        mathops.kneighbors(self.X, k=15, metric=metric)

    def peakmem_kneighbors(self, data: str, metric: str) -> None:
        mathops.kneighbors(self.X, k=15, metric=metric)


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


class MatrixTooLarge:
    """The square matrix of these rows would take 160 GB."""

    timeout = 600

    def setup(self) -> None:
        self.X = np.random.default_rng(0).standard_normal((200_000, 32), np.float32)

    def peakmem_kneighbors(self) -> None:
        mathops.kneighbors(self.X, k=10)
