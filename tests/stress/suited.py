"""Draws cases of the kind that one way of searching can run."""

import draw
import numpy as np

from mathops._distance.metrics import METRICS

EUCLIDEAN = ["euclidean", "sqeuclidean", "seuclidean", "cosine"]


def case_for(path, rng, n, **options):
    options |= {"dtype": draw.pick(rng, [*draw.FLOATS * 6, np.float16])}
    metrics, d = list(METRICS), draw.size(rng, 1, 70)
    if path == "brute force":
        options["is_sparse"] = rng.random() < 0.4
    elif path == "sorting":
        options["dtype"], d = np.longdouble, draw.size(rng, 1, 5)
    elif path in ("tree", "fused tree"):
        metrics = [*draw.P_NORMS, "euclidean", "cosine", "correlation", "mahalanobis", "haversine"]
        d = draw.pick(rng, [1, 2, 2, 3, 3, 4, 5, 9, 17])
    elif path == "screen":
        metrics, d = [*EUCLIDEAN, "correlation", "mahalanobis"], draw.size(rng, 8, 70)
        options["may_vary"] = False
    elif path == "inverted index":
        metrics, d = [*EUCLIDEAN, "cosine", "jaccard", "negative_dot"], draw.size(rng, 2, 300)
        options |= {"is_sparse": True, "may_vary": False}
    elif path == "bit slices":
        metrics, d = ["jaccard", "dice", "hamming"], draw.size(rng, 1, 300)
    if options.get("is_sparse"):  # SciPy has no sparse float16
        options["dtype"] = draw.pick(rng, draw.FLOATS)
    return draw.case(rng, n, d, draw.pick(rng, metrics), **options)
