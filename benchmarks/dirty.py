"""Searches of rows with zeros, fill values and copies, each beside that of clean rows."""

import numpy as np

import mathops

from .data import cells, documents, embeddings, fingerprints, normal

FILL_VALUE = 9.96921e36  # netCDF's


def some_rows(count: int, share: float) -> np.ndarray:
    return np.random.default_rng(1).random(count) < share


class OddRows:
    params = (["clean", "zero first row", "fill values", "infinities"], ["euclidean", "cosine"])
    param_names = ("rows", "metric")

    def setup(self, rows: str, metric: str) -> None:
        self.X = cells(20_000, 50)[0]
        if rows == "zero first row":
            self.X[0] = 0
        elif rows != "clean":
            self.X[some_rows(len(self.X), 0.1), 0] = FILL_VALUE if rows == "fill values" else np.inf

    def time_kneighbors(self, rows: str, metric: str) -> None:
        mathops.kneighbors(self.X, k=10, metric=metric)


class Copies:
    """A share of the rows are copies of the first."""

    params = (["dense", "sparse", "bits"], [0, 0.3])
    param_names = ("rows", "share")

    def setup(self, rows: str, share: float) -> None:
        count = 20_000
        if rows == "dense":
            X, self.options = cells(count, 50)[0], {}
        elif rows == "sparse":
            X, self.options = documents(count, 10**6, 20)[:, 100:], {"metric": "cosine"}
        else:
            X, self.options = fingerprints(count), {"metric": "tanimoto", "packed_bits": 2048}
        self.X = X[np.where(some_rows(count, share), 0, np.arange(count))]

    def time_kneighbors(self, rows: str, share: float) -> None:
        mathops.kneighbors(self.X, k=10, **self.options)

    def peakmem_kneighbors(self, rows: str, share: float) -> None:
        self.time_kneighbors(rows, share)


class NearlyParallel:
    """A share of the rows have almost one direction, as the normals of a flat surface do."""

    params = ([3, 32], [0, 0.3])
    param_names = ("columns", "share")

    def setup(self, columns: int, share: float) -> None:
        self.X = normal((30_000, columns), "float32")
        is_near = some_rows(len(self.X), share)
        self.X[is_near] = 1 + 1e-5 * self.X[is_near]

    def time_kneighbors(self, columns: int, share: float) -> None:
        mathops.kneighbors(self.X, k=10, metric="cosine")


class UnevenSparseRows:
    """The nearest of every row are the shortest, which share few of its columns."""

    def setup(self) -> None:
        lengths = np.random.default_rng(0).lognormal(0, 1, (20_000, 1))
        self.X = (documents(20_000, 10**5, 20) * lengths).tocsr()

    def time_kneighbors(self) -> None:
        mathops.kneighbors(self.X[:5000], self.X, k=10)


class OddQueries:
    """A zero query is about equally far from all unit rows, and a far one from all rows."""

    params = (["clean", "far", "zero"],)
    param_names = ("queries",)

    def setup(self, queries: str) -> None:
        self.queries, self.X = np.split(embeddings(30_300, 128), [300])
        self.queries *= {"clean": 1, "far": 1e4, "zero": 0}[queries]
        self.index = mathops.NeighborIndex(self.X)

    def time_kneighbors(self, queries: str) -> None:
        mathops.kneighbors(self.queries, self.X, k=10)

    def time_index(self, queries: str) -> None:
        self.index.kneighbors(self.queries, k=10)
