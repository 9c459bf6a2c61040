"""Histograms of distances, beside SciPy and NumPy."""

import numpy as np
import scipy.spatial.distance

import mathops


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
