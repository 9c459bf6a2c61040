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


class MatrixTooLarge:
    """The square matrix of these rows would take 160 GB."""

    timeout = 600

    def setup(self) -> None:
        self.X = np.random.default_rng(0).standard_normal((200_000, 32), np.float32)

    def peakmem_kneighbors(self) -> None:
        mathops.kneighbors(self.X, k=10)
