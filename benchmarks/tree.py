"""Neighbour searches that take the k-d tree."""

from typing import Any

import numpy as np

import mathops


def points(kind: str, count: int) -> tuple[np.ndarray, dict[str, Any]]:
    """Return rows of some kind, and the arguments of their metric."""
    rng = np.random.default_rng(0)
    X = rng.random((count, 3))
    if kind == "clustered":
        X = X[rng.integers(500, size=count)] + 0.002 * rng.standard_t(3, X.shape)
    elif kind == "copies":
        X = X[rng.zipf(1.2, count) % count]
    elif kind == "lattice":
        X = np.column_stack(np.unravel_index(np.arange(count), (round(count ** (1 / 3)) + 1,) * 3))
    elif kind == "non-finite rows":
        X[::10, 0] = rng.choice([np.nan, np.inf, -9999, 1e-32, 1e300], len(X[::10]))
    elif kind == "plane in 20 columns":
        X = X[:, :2] @ rng.random((2, 20))
    elif kind == "float32":
        X = X.astype(np.float32)
    elif kind == "periodic":
        return X, {"boxsize": 1}
    elif kind == "haversine":
        return (X[:, :2] - 0.5) * [np.pi, 2 * np.pi], {"metric": kind}
    return X, {"metric": kind} if kind in ("seuclidean", "cosine", "mahalanobis") else {}


class Nearest:
    kinds = (
        *("uniform", "clustered", "copies", "lattice", "non-finite rows", "plane in 20 columns"),
        *("float32", "periodic", "haversine", "seuclidean", "cosine", "mahalanobis"),
    )
    params = (kinds, [100_000, 1_000_000])
    param_names = ("kind", "rows")

    def setup(self, kind: str, rows: int) -> None:
        self.X, self.options = points(kind, rows)

    def time_kneighbors(self, kind: str, rows: int) -> None:
        mathops.kneighbors(self.X, k=10, **self.options)


class NearestMemory:
    params = (["uniform", "copies", "haversine"],)
    param_names = ("kind",)

    def setup(self, kind: str) -> None:
        self.X, self.options = points(kind, 1_000_000)

    def peakmem_kneighbors(self, kind: str) -> None:
        mathops.kneighbors(self.X, k=1, **self.options)


class TwoSets:
    params = ([1000, 500_000], [1, 30])
    param_names = ("queries", "k")

    def setup(self, queries: int, k: int) -> None:
        X, _ = points("uniform", queries + 200_000)
        self.A, self.B = np.split(X, [queries])

    def time_kneighbors(self, queries: int, k: int) -> None:
        mathops.kneighbors(self.A, self.B, k=k)


class Radius:
    params = (["uniform", "periodic", "float32"], [0.01, 0.03])
    param_names = ("kind", "radius")

    def setup(self, kind: str, radius: float) -> None:
        self.X, self.options = points(kind, 300_000)

    def time_radius_neighbors(self, kind: str, radius: float) -> None:
        mathops.radius_neighbors(self.X, radius=radius, **self.options)

    def peakmem_radius_neighbors(self, kind: str, radius: float) -> None:
        mathops.radius_neighbors(self.X, radius=radius, **self.options)
