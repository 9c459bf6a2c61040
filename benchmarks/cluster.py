"""Linkage and silhouettes, beside SciPy and scikit-learn."""

import numpy as np
import scipy.cluster.hierarchy
import scipy.sparse
import scipy.spatial.distance
import sklearn.metrics

import mathops

from .data import cells, fingerprints, name_trigrams

LINKAGES = {"mathops": mathops.linkage, "scipy": scipy.cluster.hierarchy.linkage}


def blobs(rows: int, columns: int, dtype: str = "f8") -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 20, rows)
    X = 3 * rng.standard_normal((20, columns))[labels] + rng.standard_normal((rows, columns))
    return X.astype(dtype), labels


class Linkage:
    params = (list(LINKAGES), ["single", "average", "centroid", "ward"], ["rows", "condensed"])
    param_names = ("library", "method", "given")

    def setup(self, library: str, method: str, given: str) -> None:
        X = blobs(4000, 32)[0]
        self.y = X if given == "rows" else mathops.pdist(X)

    def time_linkage(self, library: str, method: str, given: str) -> None:
        LINKAGES[library](self.y, method)

    def peakmem_linkage(self, library: str, method: str, given: str) -> None:
        self.time_linkage(library, method, given)


class LinkageWithoutMatrix:
    """The condensed matrices of these rows would take 160 GB and 5 GB."""

    params = (["single", "ward"], [(200_000, 3, "f8"), (50_000, 32, "f4")])
    param_names = ("method", "rows")
    timeout = 300

    def setup(self, method: str, rows: tuple[int, int, str]) -> None:
        self.X = blobs(*rows)[0]

    def time_linkage(self, method: str, rows: tuple[int, int, str]) -> None:
        mathops.linkage(self.X, method)

    def peakmem_linkage(self, method: str, rows: tuple[int, int, str]) -> None:
        mathops.linkage(self.X, method)


class SparseWard:
    """Enough rows for Ward to keep sparse centres, where a matrix would take 0.5 GB."""

    def setup(self) -> None:
        rng = np.random.default_rng(0)
        self.X = scipy.sparse.random_array((8000, 20_000), density=0.001, format="csr", rng=rng)

    def time_linkage(self) -> None:
        mathops.linkage(self.X, "ward")

    def peakmem_linkage(self) -> None:
        self.time_linkage()


class LeafOrder:
    """Single linkage gives a chain, and Ward a balanced tree."""

    params = (list(LINKAGES), ["single", "ward"])
    param_names = ("library", "method")

    def setup(self, library: str, method: str) -> None:
        self.X = np.random.default_rng(0).standard_normal((1500, 32))

    def time_linkage(self, library: str, method: str) -> None:
        LINKAGES[library](self.X, method, optimal_ordering=True)


class Precomputed:
    params = (["condensed", "square"],)
    param_names = ("form",)

    def setup(self, form: str) -> None:
        X, self.labels = blobs(4000, 32)
        self.y = mathops.pdist(X) if form == "condensed" else mathops.cdist(X, X)

    def time_linkage(self, form: str) -> None:
        mathops.linkage(self.y, "average", "precomputed")

    def time_silhouette_samples(self, form: str) -> None:
        mathops.silhouette_samples(self.y, self.labels, metric="precomputed")


class Silhouette:
    params = (["mathops", "sklearn"], [20, 2000])
    param_names = ("library", "clusters")

    def setup(self, library: str, clusters: int) -> None:
        self.X, self.labels = blobs(8000, 50, "f4")[0], np.arange(8000) % clusters

    def time_silhouette_samples(self, library: str, clusters: int) -> None:
        module = mathops if library == "mathops" else sklearn.metrics
        module.silhouette_samples(self.X, self.labels)

    def peakmem_silhouette_samples(self, library: str, clusters: int) -> None:
        self.time_silhouette_samples(library, clusters)


class NearPairsOnly:
    """Rows on which the screen, the inverted index and the bit slices can skip most pairs."""

    params = (["wide", "sparse", "bits"],)
    param_names = ("rows",)

    def setup(self, rows: str) -> None:
        count = 30_000
        if rows == "wide":
            self.X, self.options, last_edge = cells(count, 50)[0], {}, 8.0
        elif rows == "sparse":
            self.X, self.options, last_edge = name_trigrams(count), {"metric": "cosine"}, 0.4
        else:
            self.X, last_edge = fingerprints(count), 0.4
            self.options = {"metric": "tanimoto", "packed_bits": 2048}
        self.bins = np.linspace(0, last_edge, 21)

    def time_distance_histogram(self, rows: str) -> None:
        mathops.distance_histogram(self.X, bins=self.bins, **self.options)

    def time_single_linkage(self, rows: str) -> None:
        mathops.linkage(self.X, "single", **self.options)

    def peakmem_single_linkage(self, rows: str) -> None:
        self.time_single_linkage(rows)
