"""Checks a dendrogram against the methods' definitions, one merge at a time."""

import numpy as np
from scipy.cluster.hierarchy import is_valid_linkage
from scipy.spatial.distance import pdist, squareform

METHODS = ["single", "complete", "average", "weighted", "centroid", "median", "ward"]
CENTRE_METHODS = ["centroid", "median", "ward"]
REDUCTIONS = {"single": np.minimum, "complete": np.maximum, "average": np.add}


def assert_greedy(tree, method, rows, distances=None, tolerance=1e-12):
    """Every merge must be a closest pair at its step, at that pair's distance."""
    n = len(rows)
    assert tree.shape == (n - 1, 4)
    assert tree.dtype == np.float64
    assert is_valid_linkage(tree)
    if distances is None:
        # On Windows, longdouble crashes SciPy's pdist.
        distances = pdist(np.asarray(rows).astype(float))
    given = squareform(distances).astype(float)
    between = np.full((2 * n, 2 * n), np.inf)
    between[:n, :n] = given + np.diag(np.full(n, np.inf))
    members = {row: [row] for row in range(n)}
    centres = dict(enumerate(np.asarray(rows, np.longdouble)))
    for new, (a, b, height, size) in enumerate(tree, n):
        a, b = int(a), int(b)
        assert a < b
        assert between[a, b] <= between.min() * (1 + tolerance), f"merge {new - n} is not closest"
        assert abs(height - between[a, b]) <= tolerance * height
        merged = members.pop(a) + members.pop(b)
        assert size == len(merged)
        others = list(members)
        if not others:
            return
        sizes = np.array([len(members[other]) for other in others])
        if method == "weighted":
            found = (between[a, others] + between[b, others]) / 2
        elif method in REDUCTIONS:
            pairs = given[np.ix_(merged, np.concatenate(list(members.values())))]
            reduction = REDUCTIONS[method]
            found = reduction.reduceat(reduction.reduce(pairs), np.cumsum(sizes) - sizes)
            found /= sizes * size if method == "average" else 1
        else:
            parts = [a, b] if method == "median" else merged
            centres[new] = sum(centres[part] for part in parts) / len(parts)
            found = np.linalg.norm([centres[other] - centres[new] for other in others], axis=1)
            found *= np.sqrt(2 * sizes * size / (sizes + size)) if method == "ward" else 1
        members[new] = merged
        between[new, others] = between[others, new] = found
        between[[a, b]] = between[:, [a, b]] = np.inf
