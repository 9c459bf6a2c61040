"""Farthest points, histograms of distances and kernel sums, beside SciPy and NumPy."""

import numpy as np
import scipy.sparse
import scipy.spatial.distance

import mathops

from .data import cells, fingerprints


class Histogram:
    params = (["mathops", "numpy"], [0.1, 1.8])
    param_names = ("library", "last_edge")

    def setup(self, library: str, last_edge: float) -> None:
        self.X = np.random.default_rng(0).random((8000, 3))

    def time_distance_histogram(self, library: str, last_edge: float) -> None:
        if library == "mathops":
            mathops.distance_histogram(self.X, bins=np.linspace(0, last_edge, 101))
        else:
            np.histogram(scipy.spatial.distance.pdist(self.X), 100, (0, last_edge))

    def peakmem_distance_histogram(self, library: str, last_edge: float) -> None:
        self.time_distance_histogram(library, last_edge)


class WeightedHistogram:
    params = ([0.03, 1.8], [1, 30])
    param_names = ("last_edge", "bins")

    def setup(self, last_edge: float, bins: int) -> None:
        rng, count = np.random.default_rng(0), 10_000 if last_edge > 1 else 200_000
        self.X, self.weights = rng.random((count, 3)), rng.normal(1, 1, count)

    def time_distance_histogram(self, last_edge: float, bins: int) -> None:
        edges = np.linspace(0, last_edge, bins + 1)
        mathops.distance_histogram(self.X, bins=edges, weights=self.weights)


class FarthestPoints:
    params = (["narrow", "wide", "bits", "sparse"], [100, 2000])
    param_names = ("rows", "count")

    def setup(self, rows: str, count: int) -> None:
        self.options = {"metric": "tanimoto", "packed_bits": 2048} if rows == "bits" else {}
        if rows == "bits":
            self.X = fingerprints(50_000)
        elif rows == "sparse":
            self.X = scipy.sparse.random(20_000, 4000, 0.01, "csr", None, np.random.default_rng(0))
        else:
            self.X = cells(50_000, 3 if rows == "narrow" else 100)[0]

    def time_farthest_points(self, rows: str, count: int) -> None:
        mathops.farthest_points(self.X, count, **self.options)

    def peakmem_farthest_points(self, rows: str, count: int) -> None:
        self.time_farthest_points(rows, count)


class KernelSums:
    """Under the narrow kernel most pairs are skipped."""

    params = ([3, 50], [0.1, 10.0], [1, 16])
    param_names = ("columns", "bandwidth", "sums")

    def setup(self, columns: int, bandwidth: float, sums: int) -> None:
        self.A, self.B = np.split(cells(30_000, columns)[0], 2)
        self.weights = np.random.default_rng(0).random((len(self.B), sums))

    def time_two_sets(self, columns: int, bandwidth: float, sums: int) -> None:
        mathops.kernel_sums(self.A, self.B, bandwidth=bandwidth, weights=self.weights)

    def time_one_set(self, columns: int, bandwidth: float, sums: int) -> None:
        mathops.kernel_sums(self.B, bandwidth=bandwidth, weights=self.weights)

    def peakmem_two_sets(self, columns: int, bandwidth: float, sums: int) -> None:
        self.time_two_sets(columns, bandwidth, sums)


class SumsOverCopies:
    """A tenth of the rows are one placeholder."""

    def setup(self) -> None:
        rng = np.random.default_rng(0)
        self.X, self.weights = rng.random((200_000, 2)), rng.random(200_000)
        self.X[::10] = 0

    def time_kernel_sums(self) -> None:
        mathops.kernel_sums(self.X, bandwidth=0.001, weights=self.weights)

    def time_distance_histogram(self) -> None:
        mathops.distance_histogram(self.X, bins=[0, 0.002, 0.005], weights=self.weights)
