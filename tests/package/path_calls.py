"""A call for each way of searching, linking and grouping, just large enough to take it."""

import ctypes
import functools

import numpy as np
import scipy
import scipy.sparse as sp

import mathops

ROW = ctypes.POINTER(ctypes.c_double)


@ctypes.CFUNCTYPE(ctypes.c_double, ROW, ROW, ctypes.c_ssize_t, ctypes.c_void_p)
def first_gap(u, v, width, _):
    return abs(u[0] - v[0])


rng = np.random.default_rng(0)
N = 5200
POINTS = rng.random((N, 3))
BLOBS = (9 * rng.standard_normal((20, 72)).repeat(400, 0) + rng.random((8000, 72))).astype("f4")
WORDS = sp.random_array((N, 9000), density=0.001, format="csr", rng=rng)
MASK = WORDS[:, :N]
BITS = np.packbits(rng.random((3 * N, 1024), "f4") < 0.01, axis=1)
TABLE = np.column_stack([POINTS[:900], rng.integers(4, size=900)])
DIRTY = np.vstack([BLOBS[:2000], BLOBS[:200] * 1e30, BLOBS[:200] * 0, BLOBS[:200] * np.inf])
TEXT = rng.integers(10**4, size=40_000).astype(str)

# The rows, a radius and the options.
SEARCHES = {
    "tree": (POINTS, 0.05, {}),
    "screen": (BLOBS, 3.0, {}),
    "inverted": (WORDS, 0.7, {"metric": "cosine"}),
    "bits": (BITS, 0.85, {"metric": "jaccard", "packed_bits": 1024}),
    "gower": (TABLE, 0.05, {"metric": "gower", "categorical": np.arange(4) == 3}),
    "compiled": (POINTS[:25], 0.1, {"metric": scipy.LowLevelCallable(first_gap)}),
}


def entries(graph):
    return graph.indptr, graph.indices, graph.data


def search(X, radius, options, workers):
    near = mathops.kneighbors(X, k=4, workers=workers, **options)
    return near, entries(mathops.radius_neighbors(X, radius=radius, workers=workers, **options))


def query(index, queries, radius, workers=None):
    near = index.kneighbors(queries, k=4, workers=workers)
    return near, entries(index.radius_neighbors(queries, radius=radius, workers=workers))


def build_and_query(X, radius, options, workers):
    return query(mathops.NeighborIndex(X, workers=workers, **options), X[:20], radius, workers)


def call(function, *arguments, **options):
    return lambda workers: function(*arguments, **options, workers=workers)


def attention(workers):
    scores = mathops.sparse.masked_matmul(BLOBS[:N], BLOBS[:N].T, MASK, workers=workers)
    return entries(mathops.sparse.topk(scores, 2, 0, workers=workers))


# Each takes `workers`.
CALLS = {
    **{name: functools.partial(search, *case) for name, case in SEARCHES.items()},
    **{f"{name} index": functools.partial(build_and_query, *x) for name, x in SEARCHES.items()},
    "centroids": call(mathops.kneighbors, BLOBS, BLOBS[::400], k=1),
    "dense graph": lambda workers: entries(
        mathops.radius_neighbors(BLOBS[:1200], radius=4, workers=workers)
    ),
    "single by tree": call(mathops.linkage, POINTS),
    "single": call(mathops.linkage, BLOBS[:1500]),
    "single by searches": call(mathops.linkage, BLOBS),
    "dbscan by tree": call(mathops.dbscan, POINTS, 0.05),
    "dbscan": call(mathops.dbscan, BLOBS, 3.0),
    "hdbscan by tree": call(mathops.hdbscan, POINTS),
    "hdbscan": call(mathops.hdbscan, BLOBS),
    "leaf order": call(mathops.linkage, BLOBS[:700], "ward", None, True),
    "set aside": call(mathops.kneighbors, DIRTY, k=4),
    "average": call(mathops.linkage, BLOBS[:700], "average"),
    "ward by tree": call(mathops.linkage, POINTS, "ward"),
    "median by tree": call(mathops.linkage, POINTS, "median"),
    "ward": call(mathops.linkage, BLOBS[:1500], "ward"),
    "sparse ward": call(mathops.linkage, WORDS[:2100], "ward"),
    "silhouettes": call(mathops.silhouette_samples, POINTS[:1500], TEXT[:1500].astype("U1")),
    "histogram by tree": call(mathops.distance_histogram, POINTS, bins=[0, 0.02, 0.05]),
    "weights": call(mathops.distance_histogram, POINTS, bins=[0, 0.05], weights=POINTS[:, 0]),
    "all sums": call(mathops.kernel_sums, BLOBS[:1500], bandwidth=5),
    "near sums": call(mathops.kernel_sums, POINTS, bandwidth=0.003),
    "picks by tree": call(mathops.farthest_points, POINTS, 300),
    "lazy picks": call(mathops.farthest_points, BLOBS, 30, p=0.5),
    "strings": call(mathops.unique, TEXT.astype("T"), True, True),
    "objects": call(mathops.unique, TEXT.astype(object), True, True),
    "censored": lambda workers: (
        (
            mathops.positive_negative_pair(*POINTS.T[:2], event=POINTS[:, 2] < 0.5, workers=workers)
        ).concordance
    ),
    "attention": attention,
}
