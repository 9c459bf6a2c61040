"""Each metric by its formula in long double, hard data, and the promised bounds.

On Windows and on Apple's CPUs long double is only float64. So the formulas are in forms that
neither cancel nor overflow, and their sums run along contiguous rows, which NumPy adds pairwise.
"""

import numpy as np

from mathops._distance.metrics import METRICS

TOLERANCE = {np.dtype(np.float32): 1e-5, np.dtype(np.float64): 1e-13}
# Where long double is wider than float64, a single step in float64 exceeds this.
TOLERANCE.setdefault(np.dtype(np.longdouble), 100 * np.finfo(np.longdouble).eps)
BOOLEAN = [name for name, metric in METRICS.items() if metric.is_boolean]
UNSIGNED = [name for name, metric in METRICS.items() if not metric.is_signed]
OF_GAPS = "nan_euclidean", "nan_correlation", "gower"
P_OF = {"euclidean": 2, "sqeuclidean": 2, "cityblock": 1, "chebyshev": np.inf, "minkowski": 2}


def exponent_of(x, axis=-1):
    """The power of two that brings the largest finite value to about 1."""
    largest = np.abs(x).max(axis, keepdims=True, initial=0, where=np.isfinite(x))
    return np.frexp(largest)[1]


def rescaled(x):
    return np.ldexp(x, -exponent_of(x))


def p_norm(gaps, p, w=1):
    gaps = np.abs(gaps)
    if p == 0:
        return (w * np.sign(gaps)).sum(-1)
    scale = gaps.max(-1, initial=0) if p > 0 else gaps.min(-1)
    if np.isinf(p):
        return scale
    norm = scale * (w * (gaps / scale[..., None]) ** p).sum(-1) ** (1 / np.longdouble(p))
    return np.where((scale == 0) | np.isinf(scale), scale, norm)


def periodic_gaps(u, v, boxsize):
    box = np.broadcast_to(np.asarray(boxsize, np.longdouble), u.shape[-1:])
    u, v = (np.where(box > 0, np.fmod(x, box), x) for x in (u, v))  # which is exact
    u, v = (x - np.where(box > 0, np.rint(x / box), 0) * box for x in (u, v))
    is_across = (box > 0) & (np.abs(u - v) > box / 2)
    return np.where(is_across, box - np.abs(u) - np.abs(v), u - v)


def mahalanobis(gaps, VI):
    largest, small = np.abs(gaps).max(-1, initial=0), rescaled(gaps)
    root = np.ldexp(np.sqrt((small @ VI * small).sum(-1)), exponent_of(gaps)[..., 0])
    return np.where(np.isinf(largest), largest, root)


def angle(u, v, w):
    u, v = (x / np.sqrt((w * x * x).sum(-1, keepdims=True)) for x in map(rescaled, (u, v)))
    return (w * (u - v) ** 2).sum(-1) / 2


def centred(x, w):
    x = rescaled(x)
    x = x - x[..., :1]
    return x - (w * x).sum(-1, keepdims=True) / w.sum(-1, keepdims=True)


def nan_correlation(u, v, w):
    u, v, w = np.broadcast_arrays(u, v, w)
    present = ~(np.isnan(u) | np.isnan(v))
    order = np.argsort(~present, axis=-1, kind="stable")  # so that `centred` starts from a value
    u, v, w = (np.take_along_axis(np.where(present, x, 0), order, -1) for x in (u, v, w))
    return angle(centred(u, w) * (w > 0), centred(v, w) * (w > 0), w)


def braycurtis(u, v, w):
    """Scaled by a power of two, since the sums could overflow where long double is float64."""
    u, v = np.split(rescaled(np.concatenate(np.broadcast_arrays(u, v), -1)), 2, -1)
    return (w * np.abs(u - v)).sum(-1) / (w * np.abs(u + v)).sum(-1)


def jensenshannon(u, v):
    is_negative = (u < 0).any(-1) | (v < 0).any(-1)
    u, v = (x / np.abs(x).sum(-1, keepdims=True) for x in map(rescaled, (u, v)))
    ratio = (u - v) / (u + v)
    left = np.where((u == 0) | (ratio == -1), 0 * v, u * np.log1p(ratio))
    right = np.where((v == 0) | (ratio == 1), 0 * u, v * np.log1p(-ratio))
    distance = np.sqrt(np.maximum((left + right).sum(-1), 0) / 2)
    return np.where(is_negative & ~np.isnan(u + v).any(-1), np.inf, distance)


def haversine(u, v):
    (lat_u, lon_u), (lat_v, lon_v) = np.moveaxis(u, -1, 0), np.moveaxis(v, -1, 0)
    across = np.cos(lat_u) * np.cos(lat_v) * np.sin((lon_u - lon_v) / 2) ** 2
    opposite = np.cos(lat_u) * np.cos(lat_v) * np.cos((lon_u - lon_v) / 2) ** 2
    near = np.sin((lat_u - lat_v) / 2) ** 2 + across
    far = np.sin((lat_u + lat_v) / 2) ** 2 + opposite
    return 2 * np.arctan2(np.sqrt(np.abs(near)), np.sqrt(np.abs(far)))


def boolean(metric, u, v, w):
    if metric != "dice":
        u, v = (u != 0) * 1, (v != 0) * 1
    tt, tf, ft, ff = ((w * x * y).sum(-1) for x in (u, 1 - u) for y in (v, 1 - v))
    return {
        "dice": (tf + ft) / (2 * tt + tf + ft),
        "jaccard": np.where(tt + tf + ft == 0, 0, (tf + ft) / (tt + tf + ft)),
        "rogerstanimoto": 2 * (tf + ft) / (tt + ff + 2 * (tf + ft)),
        "russellrao": (tf + ft + ff) / w.sum(),
        "sokalsneath": 2 * (tf + ft) / (tt + 2 * (tf + ft)),
        "yule": np.where(tf * ft == 0, 0, 2 * tf * ft / (tt * ff + tf * ft)),
    }[metric]


def gower(u, v, w, ranges, categorical=False):
    ranges = np.asarray(ranges, np.longdouble)
    shares = np.where(np.logical_or(categorical, ranges == 0), u != v, np.abs(u - v) / ranges)
    counts = ~(np.isnan(u) | np.isnan(v)) & (w > 0)
    return np.where(counts, w * shares, 0).sum(-1) / (w * counts).sum(-1)


@np.errstate(all="ignore")
def rowdist(u, v, metric="euclidean", *, p=None, w=None, V=None, VI=None, boxsize=None, **table):
    """The distances between rows of `u` and `v`, which broadcast."""
    u, v = np.asarray(u, np.longdouble), np.asarray(v, np.longdouble)
    w = np.ones(u.shape[-1], np.longdouble) if w is None else np.asarray(w, np.longdouble)
    if metric == "gower":
        return gower(u, v, w, **table)
    gaps = u - v if boxsize is None else periodic_gaps(u, v, boxsize)
    u, v, gaps, w = (x.compress(w > 0, axis=-1) for x in (u, v, gaps, w))
    if metric in P_OF:
        norm = p_norm(gaps, P_OF[metric] if p is None else p, w)
        return norm**2 if metric == "sqeuclidean" else norm
    if metric in BOOLEAN:
        return boolean(metric, u, v, w)
    size, present = np.abs(u) + np.abs(v), ~(np.isnan(u) | np.isnan(v))
    return {
        "seuclidean": lambda: p_norm(gaps, 2, 1 / np.asarray(V, np.longdouble)),
        "mahalanobis": lambda: mahalanobis(gaps, np.asarray(VI, np.longdouble)),
        "nan_euclidean": lambda: (
            p_norm(np.where(present, gaps, 0), 2) * np.sqrt(w.sum() / present.sum(-1))
        ),
        "cosine": lambda: angle(u, v, w),
        "correlation": lambda: angle(centred(u, w), centred(v, w), w),
        "nan_correlation": lambda: nan_correlation(u, v, w),
        "negative_dot": lambda: -(w * (u * v)).sum(-1),
        "braycurtis": lambda: braycurtis(u, v, w),
        "canberra": lambda: (w * np.where(size == 0, 0, np.abs(gaps) / size)).sum(-1),
        "jensenshannon": lambda: jensenshannon(u, v),
        "haversine": lambda: haversine(u, v),
        "hamming": lambda: (w * (u != v)).sum(-1) / w.sum(),
    }[metric]()


def cdist(XA, XB, metric="euclidean", **params):
    rows = [rowdist(u, XB, metric, **params) for u in np.asarray(XA)]
    return np.reshape(rows, (len(XA), len(XB)))


def pdist(X, metric="euclidean", **params):
    return cdist(X, X, metric, **params)[np.triu_indices(len(X), 1)]


@np.errstate(all="ignore")
def error_bound(exact, dtype, metric="euclidean", VI=None, sizes=None, **_):
    """An inner product whose terms have both signs needs the sum of their `sizes`."""
    tol = TOLERANCE[dtype]
    if metric in ("cosine", "correlation", "nan_correlation"):
        return tol * np.sqrt(exact) + tol**2
    if metric in ("jensenshannon", "haversine"):
        return tol
    if metric == "mahalanobis":
        scale = np.sqrt(np.diagonal(VI))
        return tol * exact * np.linalg.cond((VI / scale / scale[:, None]).astype(float))
    return tol * np.abs(exact if sizes is None else sizes)


def assert_accurate(actual, exact, metric="euclidean", **params):
    """Check the documented bound, wherever the answer is zero, not finite, or a normal number."""
    assert actual.shape == exact.shape
    bound, info = error_bound(exact, actual.dtype, metric, **params), np.finfo(actual.dtype)
    with np.errstate(all="ignore"):
        is_right = (np.abs(actual - exact) <= bound) & np.isfinite(exact)
        is_right |= (actual == exact.astype(actual.dtype)) | (np.isnan(actual) & np.isnan(exact))
        is_subnormal = (exact != 0) & (abs(exact) < info.tiny)
        is_right |= is_subnormal & (actual * np.sign(exact) >= 0) & (abs(actual) <= 2 * info.tiny)
    wrong = np.argwhere(~is_right)
    assert not len(wrong), (
        f"{len(wrong)} of {actual.size} wrong; at {wrong[0]}, "
        f"{actual[tuple(wrong[0])]!r} should be {exact[tuple(wrong[0])]!r}"
    )


def rows_for(metric, rng, n, d, dtype=np.float64):
    """Ordinary data for a metric, with some zeros. Haversine always gets two columns."""
    if metric == "haversine":
        return (rng.uniform(-1, 1, (n, 2)) * [np.pi / 2, np.pi]).astype(dtype)
    if metric in BOOLEAN:
        return (rng.random((n, d)) < 0.4).astype(dtype)
    if metric == "hamming":
        return rng.integers(0, 3, (n, d)).astype(dtype)
    X = rng.standard_normal((n, d)) * (rng.random((n, d)) < 0.8)
    if metric in OF_GAPS:
        X[rng.random((n, d)) < 0.2] = np.nan
    return with_signs_for(metric, X).astype(dtype)


def with_signs_for(metric, X):
    """Rows of one sign each give inner products of both signs, with an error relative to those."""
    if metric == "negative_dot":
        return np.copysign(X, X[:, :1])
    return np.abs(X) if metric == "jensenshannon" else X


def params_for(metric, rng, d, weighted=False):
    """Parameters for a metric: those it needs, and weights with a zero if it takes them."""
    if metric == "seuclidean":
        return {"V": rng.uniform(0.1, 10, d)}
    if metric == "mahalanobis":
        factor = np.eye(d) + rng.standard_normal((d, d)) / (4 * np.sqrt(d))
        return {"VI": factor @ factor.T}
    params = {"p": 2.5} if metric == "minkowski" else {}
    if metric == "gower":
        params = {"ranges": rng.uniform(0.1, 10, d), "categorical": np.arange(d) % 3 == 1}
    if weighted and "w" in METRICS[metric].parameters:
        params["w"] = rng.uniform(0.1, 10, d)
        params["w"][d // 2] *= d < 3
    return params


HARD_KINDS = ["offset", "near-duplicates", "clusters", "huge", "tiny", "mixed scales", "constant"]


def hard_rows(kind, rng, n, d, dtype):
    """Data on which the obvious formulas cancel, overflow, underflow or drift."""
    info = np.finfo(dtype)
    X = rng.standard_normal((n, d))
    if kind == "offset":
        X = X + 1e-3 / info.eps
    elif kind == "near-duplicates":
        nudge = info.eps * 10.0 ** rng.uniform(0, 5, (n // 2, 1))
        X[1::2] = X[: n // 2 * 2 : 2] * (1 + nudge * X[1::2])
    elif kind == "clusters":
        X = 100 + X[rng.integers(0, min(n, 3), n)] + 0.01 * X
    elif kind == "huge":
        X = X * (float(info.max) ** 0.9)
    elif kind == "tiny":
        X = X * (float(info.tiny) ** 0.8)
    elif kind == "mixed scales":
        X = X * float(info.max) ** rng.uniform(-0.8, 0.8, (n, 1))
    elif kind == "constant":  # equal terms, whose rounding errors all point one way
        X = X[:, :1] * (1 + 0.1 * (np.arange(d) % 2))
    return X.astype(dtype)
