"""Draws hard rows, the ways in which people hold them, and metrics to go with them."""

from typing import Any, NamedTuple

import numpy as np
import reference
import scipy.sparse as sp

from mathops._distance.metrics import METRICS

FLOATS = [np.float32, np.float64]
EDGES = [2, 3, 7, 8, 9, 15, 16, 17, 23, 24, 25, 31, 32, 33, 63, 64, 65, 127, 128, 129, 255, 257]
P_NORMS = [name for name, metric in METRICS.items() if metric.is_p_norm]


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def size(rng, low, high):
    """Draw a size up to `high`, as often as not beside the edge of a vector or a block."""
    edges = [edge for edge in [low, *EDGES] if low <= edge <= high]
    return pick(rng, edges) if rng.random() < 0.5 else int(rng.integers(low, high + 1))


def workers(rng):
    return pick(rng, [None, 1, 2, 3])


def pattern(rng, n, d, eps):
    """Rows of moderate size, with ties, copies or structure."""
    X = rng.standard_normal((n, d))
    few = X[rng.integers(min(n, rng.integers(1, 9)), size=n)]
    return pick(
        rng,
        [
            lambda: X,
            lambda: rng.random((n, d)),
            lambda: rng.integers(-2, 3, (n, d)) * 1.0,
            lambda: rng.integers(0, 2, (n, d)) * 1.0,
            lambda: rng.integers(-5, 6, (n, d)) / 10,  # ties that depend on the last bits
            lambda: X[rng.zipf(1.5, n) % n],
            lambda: few * (1 + eps * 10 ** rng.uniform(0, 4) * X),
            lambda: few + 10 ** rng.uniform(-4, -1) * X,
            lambda: X[:, :2] @ rng.standard_normal((min(d, 2), d)),
            lambda: np.cumsum(np.abs(X), axis=0)[:: pick(rng, [1, -1])],
            lambda: X / np.linalg.norm(X, axis=1, keepdims=True),
            lambda: X * (rng.random((n, d)) < 0.2),
            lambda: rng.standard_cauchy((n, d)),
        ],
    )()


@np.errstate(all="ignore")
def rows(rng, n, d, dtype, is_tame=False):
    """Unless they are tame, rows may hold NaN and infinity, and their distances may overflow."""
    info = np.finfo(np.float64 if dtype is np.longdouble else dtype)
    X = pattern(rng, n, d, float(info.eps))
    if rng.random() < 0.2:
        X = np.where(rng.random((n, 1)) < 0.5, X, pattern(rng, n, d, float(info.eps)))
    if rng.random() < 0.2:
        X[:, rng.random(d) < 0.6] += pick(rng, [3, 2024, 1e-3 / float(info.eps)])
    if rng.random() < 0.4:
        shape = pick(rng, [(), (), (n, 1), (d,)])
        reach = pick(rng, [0.02, 0.3] if is_tame else [0.02, 0.5, 1.05])
        X = X * 2.0 ** np.round(info.maxexp * rng.uniform(-reach, min(reach, 0.99), shape))
    X = X.astype(dtype)
    odd = [0, 0, -0.0, -9999]
    if not is_tame:
        odd += [np.nan, np.inf, -np.inf, info.max, -info.max, info.tiny, info.smallest_subnormal]
    for _ in range(pick(rng, [0, 0, 1, 3, n // 4])):
        X[rng.integers(n), pick(rng, [rng.integers(d), slice(None)])] = pick(rng, odd)
    return X


def bits(rng, n, d):
    """Rows that differ a little from a few others, with copies, and empty and full rows."""
    density = pick(rng, [0.02, 0.2, 0.5, 0.9])
    parents = rng.random((n // 8 + 1, d)) < density * 2 * rng.random((n // 8 + 1, 1))
    X = parents[rng.integers(len(parents), size=n)]
    X ^= rng.random((n, d)) < density * 0.2 * rng.integers(2, size=(n, 1))
    for _ in range(pick(rng, [0, 1, n // 4])):
        X[rng.integers(n)] = rng.random() < 0.3
    return X


def words(rng, n, d):
    """Which entries sparse rows store: some columns are far commoner than the rest."""
    rate = pick(rng, [0.5, 2, 6]) / np.arange(1, d + 1) ** pick(rng, [0.7, 1, 2])
    return rng.random((n, d)) < rng.permutation(rate) * rng.random((n, 1))


def dense(rng, X):
    """Hold the values in any layout, read-only."""
    unaligned = np.zeros(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    unaligned[...] = X
    held = pick(
        rng,
        [
            X.copy(),
            X.copy(),
            X.copy(order="F"),
            X[::-1].copy()[::-1],
            X.repeat(2, axis=-1)[..., ::2],
            X.repeat(3, axis=0)[::3],
            X.astype(X.dtype.newbyteorder()),
            unaligned,
        ],
    )
    held.flags.writeable = False
    return held


def stored(X):
    """-0.0 stands for a stored zero, which is part of a row: it may change a sum's order."""
    return (X != 0) | np.signbit(X)


def sparse(rng, X, is_stored=None):
    """Hold the values in any order, read-only, with duplicates that add nothing."""
    is_stored = stored(X) if is_stored is None else is_stored
    (i, j), data = np.nonzero(is_stored), X[is_stored]
    if rng.random() < 0.5:
        twice = rng.random(len(data)) < 0.1
        order = rng.permutation(len(data) + twice.sum())
        i, j = (np.append(x, x[twice])[order] for x in (i, j))
        data = np.append(data, np.zeros_like(data[twice]))[order]
    form, index_type = pick(rng, ["csr", "csr", "csc", "coo"]), pick(rng, [np.int32, np.int64])
    make = getattr(sp, f"{form}_{pick(rng, ['array', 'matrix'])}")
    if form == "coo":
        held = make((data, (i.astype(index_type), j.astype(index_type))), X.shape)
        arrays = held.data, *held.coords
    else:
        major, minor = (i, j) if form == "csr" else (j, i)
        order = np.argsort(major, kind="stable")
        indptr = major[order].searchsorted(np.arange(X.shape[form == "csc"] + 1))
        held = make((data[order], *(x.astype(index_type) for x in (minor[order], indptr))), X.shape)
        arrays = held.data, held.indices, held.indptr
    for array in arrays:
        array.flags.writeable = False
    return held


class Case(NamedTuple):
    """Plain rows, and a metric with all its parameters."""

    X: Any
    metric: str
    params: dict
    is_sparse: bool = False
    is_packed: bool = False

    @property
    def dtype(self):
        """That in which distances are computed."""
        return np.promote_types(self.X.dtype, "f4") if self.X.dtype.kind == "f" else np.dtype(float)

    @property
    def options(self):
        packing = {"packed_bits": self.X.shape[1]} if self.is_packed else {}
        return {"metric": self.metric, **self.params, **packing}

    def held(self, rng, X):
        if self.is_sparse:
            return sparse(rng, X)
        return dense(rng, np.packbits(X, axis=1) if self.is_packed else X)

    def exact(self, A, B):
        return reference.cdist(A, B, self.metric, **self.params)

    def error_bound(self, exact):
        """The manual's bound, and what rounding to a subnormal number may add."""
        bound = reference.error_bound(exact, self.dtype, self.metric, **self.params)
        return bound + 2 * np.finfo(self.dtype).tiny

    def __repr__(self):
        shown = {name: x if np.isscalar(x) else "..." for name, x in self.options.items()}
        return f"<{'sparse ' * self.is_sparse}{self.X.dtype} {self.X.shape}, {shown}>"


def case(
    rng, n, d, metric, *, dtype=None, is_sparse=False, is_tame=False, may_vary=True, cancels=False
):
    """With `may_vary`, a p-norm may get a box and minkowski any p.

    An inner product that `cancels` is not within `Case.error_bound`.
    """
    dtype, d = dtype or pick(rng, FLOATS), 2 if metric == "haversine" else d
    params = reference.params_for(metric, rng, d, weighted=rng.random() < 0.25)
    X = rows(rng, n, d, dtype, is_tame)
    if metric in reference.BOOLEAN or (metric == "hamming" and rng.random() < 0.5):
        X = bits(rng, n, d).astype(pick(rng, [bool, bool, np.uint8, dtype]))
    elif metric == "haversine":
        X = places(rng, n).astype(dtype)
    elif metric in ("canberra", "braycurtis"):  # see the manual's page on accuracy
        X[abs(X) < np.finfo(dtype).tiny * 2 ** np.finfo(dtype).nmant] = 0
    elif metric == "jensenshannon" or (metric == "negative_dot" and not cancels):
        X = reference.with_signs_for(metric, X)
    elif metric in reference.OF_GAPS and rng.random() < 0.7:
        X[:, is_tame:][rng.random((n, d - is_tame)) < 0.2] = np.nan
    if metric == "gower" and np.finfo(np.longdouble).maxexp == 1024:  # the reference would overflow
        X[np.isfinite(X) & (abs(X) > np.finfo(np.promote_types(dtype, "f4")).max / 2**12)] /= 2**12
    if is_sparse and metric != "haversine":
        X = np.where(words(rng, n, d), X, X.dtype.type(0))
        X[rng.random((n, d)) < pick(rng, [0, 0.02])] = -0.0
    if metric == "minkowski":
        params["p"] = pick(rng, [1.2, 2.5, 3, 4, 50, np.inf]) if may_vary else 2
    if may_vary and "boxsize" in METRICS[metric].parameters and rng.random() < 0.25:
        params["boxsize"] = pick(rng, [1, 4, 0.3, rng.choice([0, 1, 2.5], d)])
        X = rows(rng, n, d, dtype, True).clip(-99, 99) * (X != 0) if is_tame else X
    is_packed = X.dtype == bool and not (is_sparse or params) and rng.random() < 0.6
    drawn = Case(X, metric, params, is_sparse, is_packed)
    print(drawn)  # pytest shows it if the test fails
    return drawn


def places(rng, n):
    """Latitudes and longitudes: anywhere, on a grid with the poles and the date line, or close."""
    X = rng.uniform(-1, 1, (n, 2))
    grid = np.round(X * 4) / 4
    near = (grid[rng.integers(min(n, 3), size=n)] + X * 10 ** rng.uniform(-9, -2)).clip(-1, 1)
    return pick(rng, [X, grid, near]) * [np.pi / 2, np.pi]
