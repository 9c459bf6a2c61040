"""Whole jobs other than searches: clustering, histograms, tables, text, survival and attention."""

from functools import partial
from operator import attrgetter, itemgetter
from typing import Any

import numpy as np
import scipy.cluster.hierarchy
from numpy.typing import NDArray
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist

import mathops
from benchmarks import data

from .case import Case, Cases, Way, identical, within

BINS = 100


def heights(tree: NDArray[Any]) -> NDArray[Any]:
    return tree[:, 2]


def linkage(method: str, count: int) -> Case:
    import fastcluster
    import quitefastmst

    X = data.cells(count, 32, "float64")[0]
    peers = {
        "SciPy": Way(lambda: scipy.cluster.hierarchy.linkage(X, method), heights),
        "fastcluster": Way(lambda: fastcluster.linkage(X, method), heights),
    }
    if method in ("single", "ward"):
        peers["fastcluster vector"] = Way(lambda: fastcluster.linkage_vector(X, method), heights)
    if method == "single":
        peers["quitefastmst"] = Way(lambda: quitefastmst.mst_euclid(X), itemgetter(0))
    ours = Way(lambda: mathops.linkage(X, method), heights)
    return Case(f"{method.title()} linkage, {count:,} x 32", ours, peers, within(1e-10))


def linkage_of_points(count: int) -> Case:
    import quitefastmst

    X = data.clumps(count)
    peers = {"quitefastmst": Way(lambda: quitefastmst.mst_euclid(X), itemgetter(0))}
    ours = Way(lambda: mathops.linkage(X, "single"), heights)
    return Case(f"Single linkage, {count:,} clumped points in 3-D", ours, peers, within(1e-10))


def dbscan(count: int) -> Case:
    import sklearn.cluster

    X, eps = data.clumps(count), 0.002
    theirs = sklearn.cluster.DBSCAN(eps, min_samples=10, n_jobs=-1)
    ours = Way(lambda: mathops.dbscan(X, eps, min_samples=10).labels)
    peers = {"scikit-learn": Way(lambda: theirs.fit_predict(X))}
    return Case(f"DBSCAN, {count:,} clumped points in 3-D", ours, peers, identical)


def hdbscan(count: int) -> Case:
    import quitefastmst

    X = data.clumps(count)
    peers = {"quitefastmst, tree only": Way(lambda: quitefastmst.mst_euclid(X, M=9), itemgetter(0))}
    ours = Way(lambda: mathops.hdbscan(X, min_cluster_size=10).linkage, heights)
    return Case(f"HDBSCAN, {count:,} clumped points in 3-D", ours, peers, within(1e-10))


def silhouettes(count: int) -> Case:
    import sklearn.metrics

    X, labels = data.cells(count, 50)
    peers = {"scikit-learn": Way(lambda: sklearn.metrics.silhouette_samples(X, labels))}
    ours = Way(lambda: mathops.silhouette_samples(X, labels))
    return Case(f"Silhouettes, {count:,} x 50", ours, peers, within(1e-4))


def histogram(count: int) -> Case:
    X, limits = data.uniform(count), (0, np.sqrt(3))
    peers = {"SciPy pdist": Way(lambda: np.histogram(pdist(X), BINS, limits)[0])}
    ours = Way(lambda: mathops.distance_histogram(X, bins=np.linspace(*limits, BINS + 1)))
    return Case(f"Histogram of all distances, {count:,} points", ours, peers, identical)


def periodic_histogram(count: int) -> Case:
    import vesin

    (X, side), reach = data.atoms(count), 4.0
    edges = np.linspace(0, reach, BINS + 1)

    def by_cells() -> NDArray[Any]:
        pair_list = vesin.NeighborList(cutoff=reach, full_list=False)
        (distances,) = pair_list.compute(X, side * np.eye(3), True, "d", copy=False)
        return np.histogram(distances, BINS, (0, reach))[0]

    def by_tree() -> NDArray[Any]:
        """Count the ordered pairs up to each edge."""
        tree = KDTree(X, boxsize=side)
        return tree.count_neighbors(tree, edges)

    peers = {
        "SciPy KDTree": Way(by_tree, lambda totals: np.diff(totals) / 2),
        "vesin": Way(by_cells),
    }
    ours = Way(lambda: mathops.distance_histogram(X, bins=edges, boxsize=side))
    return Case(f"Radial distribution, {count:,} atoms in a periodic box", ours, peers, identical)


def coreset(count: int) -> Case:
    X, picks = data.cells(count, 50, "float64")[0], count // 25

    def by_numpy() -> list[Any]:
        squares, least, found = np.square(X).sum(axis=1), np.full(count, np.inf), [0]
        while len(found) < picks:
            least = np.minimum(least, squares + squares[found[-1]] - 2 * (X @ X[found[-1]]))
            found.append(int(least.argmax()))
        return found

    ours = Way(lambda: mathops.farthest_points(X, picks), itemgetter(1))
    title = f"{picks:,} farthest points of {count:,} x 50"
    return Case(title, ours, {"NumPy": Way(by_numpy)}, identical)


def gaussian_sums(count: int) -> Case:
    import torch

    A, B = np.split(data.cells(2 * count, 3, "float64")[0], 2)

    def by_torch() -> Any:
        parts, others = torch.from_numpy(A).split(64), torch.from_numpy(B)
        return torch.cat([torch.cdist(a, others).square_().mul_(-0.5).exp_().sum(1) for a in parts])

    title = f"Gaussian kernel sums, {count:,} by {count:,} points in 3-D"
    ours = Way(lambda: mathops.kernel_sums(A, B))
    return Case(title, ours, {"torch": Way(by_torch)}, within(1e-8))


def correlation_with_gaps(count: int) -> Case:
    import pandas as pd

    X = data.cells(count, 200, "float64")[0]
    X[np.random.default_rng(0).random(X.shape) < 0.1] = np.nan
    upper = np.triu_indices(count, 1)
    theirs = Way(pd.DataFrame(X.T).corr, lambda found: 1 - found.to_numpy()[upper])
    title = f"Correlations with missing values, {count:,} x 200"
    ours = Way(lambda: mathops.pdist(X, "nan_correlation"))
    return Case(title, ours, {"pandas": theirs}, within(1e-10))


def mixed_table(count: int) -> Case:
    """Gower's distance is cityblock on numbers scaled to [0, 1] and on halved one-hot columns."""
    import pandas
    import torch

    table = data.customers(count)

    def encoded() -> NDArray[Any]:
        numbers = table.select_dtypes("number")
        scaled = numbers / (numbers.max() - numbers.min())
        one_hot = pandas.get_dummies(table.select_dtypes("category"), dtype=float)
        return np.ascontiguousarray(np.hstack([scaled, one_hot / 2]) / table.shape[1])

    peers = {
        "SciPy pdist": Way(lambda: pdist(encoded(), "cityblock")),
        "torch.pdist": Way(lambda: torch.pdist(torch.from_numpy(encoded()), 1)),
    }
    ours = Way(lambda: mathops.pdist(table, "gower"))
    return Case(f"Gower's distances, {count:,} x 20 mixed columns", ours, peers, within(1e-12))


def text_codes(dtype: str, kind: str, count: int) -> Case:
    """Number a column's texts in sorted order. Each library has them in its own storage."""
    import pandas
    import polars
    import pyarrow
    import pyarrow.compute

    rng, names = np.random.default_rng(0), data.names(count // 20)
    texts = [names[i] for i in data.by_rank(rng, len(names), count).tolist()]
    column = pandas.Series(texts, dtype=dtype)
    peers = {"pandas": Way(lambda: column.factorize(sort=True)[0])}

    def by_arrow(array: Any) -> Any:
        coded = array.dictionary_encode()
        places = pyarrow.compute.inverse_permutation(
            pyarrow.compute.sort_indices(coded.dictionary).cast("int64")
        )
        return places.take(coded.indices)

    def by_polars(series: Any) -> Any:
        return series.cast(polars.Enum(series.unique().sort())).to_physical()

    if dtype != "object":
        peers["pyarrow"] = Way(partial(by_arrow, pyarrow.array(texts)))
        peers["polars"] = Way(partial(by_polars, polars.Series(texts)))
    ours = Way(lambda: mathops.unique(column, return_inverse=True)[1])
    return Case(f"Sorted codes, {count:,} {kind}", ours, peers, identical)


def concordance(count: int) -> Case:
    from lifelines.utils import concordance_index

    risk, time, event = data.survival(count)
    days = np.ceil(time)
    peers = {"lifelines": Way(lambda: concordance_index(days, -risk, event))}
    ours = Way(lambda: mathops.positive_negative_pair(-risk, days, event=event).concordance)
    return Case(f"Harrell's C, {count:,} censored times", ours, peers, within(1e-12))


def edge_scores(count: int) -> Case:
    import torch

    mask = data.sparse_rows(count, count, 20, "float32")
    queries, keys = data.normal((2, count, 64), "float32")
    pattern = torch.sparse_csr_tensor(
        mask.indptr, mask.indices, mask.data, mask.shape, check_invariants=True
    )
    left, right = torch.from_numpy(queries), torch.from_numpy(keys).T

    def by_numpy() -> NDArray[Any]:
        return (keys[mask.indices.reshape(count, -1)] @ queries[:, :, np.newaxis]).ravel()

    peers = {
        "NumPy": Way(by_numpy),
        "torch": Way(lambda: torch.sparse.sampled_addmm(pattern, left, right, beta=0).values()),
    }
    ours = Way(lambda: mathops.sparse.masked_matmul(queries, keys.T, mask), attrgetter("data"))
    return Case(f"Edge scores, {count:,} x 64 with 20 edges each", ours, peers, within(1e-4))


def strongest_edges(count: int) -> Case:
    """The rows are equally long, so the peers can take their values for a dense table."""
    import torch

    S, k = data.sparse_rows(count, 1_000_000, 50), 5
    table = S.data.reshape(count, -1)

    def kept(places: Any) -> NDArray[Any]:
        return np.take_along_axis(table, np.sort(places), axis=1).ravel()

    peers = {
        "NumPy": Way(lambda: np.argpartition(table, -k)[:, -k:], kept),
        "torch": Way(lambda: torch.from_numpy(table).topk(k, sorted=False).indices.numpy(), kept),
    }
    ours = Way(lambda: mathops.sparse.topk(S, k), attrgetter("data"))
    return Case(f"Top {k} of 50, {count:,} sparse rows", ours, peers, identical)


CASES: Cases = {
    "linkage/single": (partial(linkage, "single"), 10_000),
    "linkage/points": (linkage_of_points, 200_000),
    "linkage/average": (partial(linkage, "average"), 10_000),
    "linkage/ward": (partial(linkage, "ward"), 10_000),
    "density/dbscan": (dbscan, 200_000),
    "density/hdbscan": (hdbscan, 200_000),
    "silhouette": (silhouettes, 20_000),
    "histogram/all": (histogram, 15_000),
    "histogram/periodic": (periodic_histogram, 50_000),
    "farthest": (coreset, 50_000),
    "sums": (gaussian_sums, 20_000),
    "correlation": (correlation_with_gaps, 3000),
    "gower": (mixed_table, 5000),
    "text/objects": (partial(text_codes, "object", "str objects"), 2_000_000),
    "text/arrow": (partial(text_codes, "string[pyarrow]", "Arrow strings"), 2_000_000),
    "censored": (concordance, 300_000),
    "attention/masked_matmul": (edge_scores, 100_000),
    "attention/topk": (strongest_edges, 100_000),
}
