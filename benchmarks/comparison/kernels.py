"""Single calls, against the general-purpose libraries."""

from functools import partial
from operator import attrgetter, itemgetter
from typing import Any

import numpy as np
import scipy.spatial.distance
import scipy.stats
from numpy.typing import NDArray

import mathops
from benchmarks import data
from benchmarks.sparse import numpy_softmax

from .case import Case, Cases, Way, identical, within

POWERS = {"euclidean": 2, "cityblock": 1, "minkowski": 1.7}


def upper_triangle(square: Any) -> NDArray[Any]:
    return scipy.spatial.distance.squareform(np.asarray(square), checks=False)


def pdist(metric: str, width: int, dtype: str, count: int) -> Case:
    import numkong
    import torch
    from sklearn.metrics import pairwise_distances

    X = data.normal((count, width)) > 1.6 if dtype == "bool" else data.normal((count, width), dtype)
    options, tensor = {"p": POWERS[metric]} if metric == "minkowski" else {}, torch.from_numpy(X)
    peers = {"SciPy": Way(lambda: scipy.spatial.distance.pdist(X, metric, **options))}
    if metric in POWERS:
        peers["torch.pdist"] = Way(lambda: torch.pdist(tensor, POWERS[metric]))
    if metric == "euclidean":
        peers["torch.cdist"] = Way(lambda: torch.cdist(tensor, tensor), upper_triangle)
    if metric in ("euclidean", "cosine"):
        peers["scikit-learn"] = Way(lambda: pairwise_distances(X, metric=metric), upper_triangle)
    if metric == "jaccard":
        peers["NumKong"] = Way(
            lambda: numkong.jaccards_symmetric(np.packbits(X, axis=1), dtype="uint1"),
            upper_triangle,
        )
    name = f"p = {POWERS[metric]}" if options else metric
    title = f"pdist, {name}, {count:,} x {width:,}" + ("" if dtype == "float64" else f" {dtype}")
    ours = Way(lambda: mathops.pdist(X, metric, **options))
    return Case(title, ours, peers, within(1e-9 if dtype == "float64" else 1e-5))


def sparse_pdist(count: int) -> Case:
    from sklearn.metrics import pairwise_distances

    S = data.sparse_rows(count, 20_000, 80)
    peers = {"scikit-learn": Way(lambda: pairwise_distances(S, metric="cosine"), upper_triangle)}
    ours = Way(lambda: mathops.pdist(S, "cosine"))
    return Case(f"pdist, cosine, {count:,} sparse rows of 80", ours, peers, within(1e-9))


def paired_rows(count: int) -> Case:
    import numkong
    import torch

    x, y = data.normal((2, count, 128), "float32")
    tensors = torch.from_numpy(x), torch.from_numpy(y)
    peers = {
        "NumPy": Way(lambda: np.linalg.norm(x - y + 1e-6, axis=-1)),
        "torch": Way(lambda: torch.pairwise_distance(*tensors)),
        "NumKong": Way(lambda: numkong.euclidean(x, y)),
    }
    ours = Way(lambda: mathops.pairwise_distance(x, y))
    return Case(f"pairwise_distance, {count:,} x 128 float32", ours, peers, within(1e-5))


def nearest_rows(count: int) -> Case:
    import faiss
    from sklearn.neighbors import NearestNeighbors

    queries, X = np.split(data.normal((count + count // 25, 128), "float32"), [count // 25])
    search = NearestNeighbors(n_neighbors=10, n_jobs=-1)
    peers = {
        "scikit-learn": Way(lambda: search.fit(X).kneighbors(queries), itemgetter(0)),
        "FAISS flat": Way(lambda: faiss.knn(queries, X, 10), lambda found: np.sqrt(found[0])),
    }
    ours = Way(lambda: mathops.kneighbors(queries, X, k=10), itemgetter(0))
    title = f"kneighbors, {len(queries):,} in {count:,} x 128 float32"
    return Case(title, ours, peers, within(1e-5))


def allclose(count: int) -> Case:
    import torch

    a = data.normal(count)
    b = a * (1 + 1e-6)
    peers = {
        "NumPy": Way(lambda: np.allclose(a, b)),
        "torch": Way(lambda: torch.allclose(torch.from_numpy(a), torch.from_numpy(b))),
    }
    return Case(f"allclose, {count:,}", Way(lambda: mathops.allclose(a, b)), peers, identical)


def unique(count: int) -> Case:
    import pandas
    import torch

    rng = np.random.default_rng(0)
    keys = rng.choice(rng.integers(0, 2**62, count // 10), count)
    peers = {
        "NumPy": Way(lambda: np.unique(keys, return_inverse=True)[1]),
        "pandas": Way(lambda: pandas.factorize(keys, sort=True)[0]),
        "torch": Way(lambda: torch.unique(torch.from_numpy(keys), return_inverse=True)[1]),
    }
    ours = Way(lambda: mathops.unique(keys, return_inverse=True)[1])
    return Case(f"unique with inverse, {count // 10:,} of {count:,}", ours, peers, identical)


def softmax(count: int) -> Case:
    S = data.sparse_rows(count, 100_000, 50, "float32")
    peers = {"NumPy": Way(lambda: numpy_softmax(S, 1, is_log=False), attrgetter("data"))}
    ours = Way(lambda: mathops.sparse.softmax(S), attrgetter("data"))
    return Case(f"sparse softmax, {count:,} rows of 50 float32", ours, peers, within(1e-6))


def pair_counts(count: int) -> Case:
    score, label = data.normal((2, count))
    peers = {"SciPy kendalltau": Way(lambda: scipy.stats.kendalltau(score, label).statistic)}
    ours = Way(lambda: 2 * mathops.positive_negative_pair(score, label).concordance - 1)
    return Case(f"pair counts, one query of {count:,}", ours, peers, within(1e-12))


CASES: Cases = {
    "pdist/euclidean": (partial(pdist, "euclidean", 128, "float64"), 4000),
    "pdist/narrow": (partial(pdist, "euclidean", 3, "float64"), 8000),
    "pdist/tiny": (partial(pdist, "euclidean", 3, "float64"), 20),
    "pdist/cityblock": (partial(pdist, "cityblock", 128, "float64"), 4000),
    "pdist/minkowski": (partial(pdist, "minkowski", 32, "float64"), 1500),
    "pdist/cosine": (partial(pdist, "cosine", 768, "float32"), 2500),
    "pdist/jaccard": (partial(pdist, "jaccard", 2048, "bool"), 1000),
    "pdist/mahalanobis": (partial(pdist, "mahalanobis", 32, "float64"), 2000),
    "pdist/tiny-mahalanobis": (partial(pdist, "mahalanobis", 3, "float64"), 20),
    "pdist/sparse": (sparse_pdist, 5000),
    "pairwise_distance": (paired_rows, 300_000),
    "kneighbors": (nearest_rows, 50_000),
    "allclose": (allclose, 20_000_000),
    "unique": (unique, 5_000_000),
    "softmax": (softmax, 100_000),
    "pair_counts": (pair_counts, 2_000_000),
}
