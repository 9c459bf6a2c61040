"""Time mathops beside its peers, and write the manual's performance table and chart.

    pip install --group peers
    python benchmarks/compare.py

Run it with nothing else running. Each figure is the best of several runs.
"""

import csv
import importlib.metadata
import platform
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
import scipy.spatial
import scipy.spatial.distance as scipy_distance
import scipy.stats

import mathops
from mathops._base.runtime import COMPILER, target_name
from mathops._base.threads import available_threads

OUTPUT = Path(__file__).parents[1] / "doc" / "performance"
PACKAGES = ["numpy", "scipy", "scikit-learn", "torch", "faiss-cpu", "numkong", "pandas"]

Call = Callable[[], Any]
# A title, the call to mathops, and the peers' calls, starting with the usual choice.
Case = tuple[str, Call, dict[str, Call]]


def normal(shape: Any, dtype: str = "float64") -> np.ndarray:
    return np.random.default_rng(0).standard_normal(shape).astype(dtype)


def sparse_rows(rows: int, columns: int, per_row: int, dtype: str) -> Any:
    options = {"density": per_row / columns, "format": "csr", "dtype": dtype}
    return scipy.sparse.random_array((rows, columns), rng=np.random.default_rng(0), **options)


def pdist_case(title: str, X: np.ndarray, metric: str, p: float | None = None) -> Case:
    import numkong
    import torch
    from sklearn.metrics import pairwise_distances

    options, tensor = {"p": p} if metric == "minkowski" else {}, torch.from_numpy(X)
    peers: dict[str, Call] = {"SciPy": lambda: scipy_distance.pdist(X, metric, **options)}
    if p is not None:
        peers["torch.pdist"] = lambda: torch.pdist(tensor, p)
    if metric == "euclidean":
        peers["torch.cdist"] = lambda: torch.cdist(tensor, tensor)
    if metric in ("euclidean", "cosine"):
        peers["scikit-learn"] = lambda: pairwise_distances(X, metric=metric)
    if metric == "jaccard":
        peers["NumKong"] = lambda: numkong.jaccards_symmetric(np.packbits(X, axis=1), dtype="uint1")
    return f"pdist, {title}", lambda: mathops.pdist(X, metric, **options), peers


def distance_cases() -> Iterator[Case]:
    import numkong
    import torch
    from sklearn.metrics import pairwise_distances

    yield pdist_case("Euclidean, 4,000 x 128", normal((4000, 128)), "euclidean", 2)
    yield pdist_case("Euclidean, 8,000 x 3", normal((8000, 3)), "euclidean", 2)
    yield pdist_case("Euclidean, 20 x 3", normal((20, 3)), "euclidean", 2)
    yield pdist_case("cityblock, 4,000 x 128", normal((4000, 128)), "cityblock", 1)
    yield pdist_case("p = 1.7, 1,500 x 32", normal((1500, 32)), "minkowski", 1.7)
    yield pdist_case("cosine, 2,500 x 768 float32", normal((2500, 768), "float32"), "cosine")
    yield pdist_case("Jaccard, 1,000 x 2,048 bits", normal((1000, 2048)) > 1.6, "jaccard")
    yield pdist_case("Mahalanobis, 2,000 x 32", normal((2000, 32)), "mahalanobis")
    yield pdist_case("Mahalanobis, 20 x 3", normal((20, 3)), "mahalanobis")

    S = sparse_rows(5000, 20_000, 80, "float64")
    peers = {"scikit-learn": lambda: pairwise_distances(S, metric="cosine")}
    yield "pdist, cosine, 5,000 sparse rows of 80", lambda: mathops.pdist(S, "cosine"), peers

    x, y = normal((2, 300_000, 128), "float32")
    tensors = torch.from_numpy(x), torch.from_numpy(y)
    peers = {
        "NumPy": lambda: np.linalg.norm(x - y + 1e-6, axis=-1),
        "torch": lambda: torch.pairwise_distance(*tensors),
        "NumKong": lambda: numkong.euclidean(x, y),
    }
    yield "pairwise_distance, 300,000 x 128 float32", lambda: mathops.pairwise_distance(x, y), peers


def neighbor_case(title: str, queries: np.ndarray, points: np.ndarray) -> Case:
    import faiss
    from sklearn.neighbors import NearestNeighbors

    search = NearestNeighbors(n_neighbors=10, n_jobs=-1)
    peers: dict[str, Call] = {"scikit-learn": lambda: search.fit(points).kneighbors(queries)}
    if points.dtype == np.float32:
        peers["FAISS"] = lambda: faiss.knn(queries, points, 10)
    else:
        peers["KDTree"] = lambda: scipy.spatial.KDTree(points).query(queries, 10, workers=-1)
    return f"kneighbors, {title}", lambda: mathops.kneighbors(queries, points, k=10), peers


def softmax_by_numpy(S: Any) -> Any:
    result, lengths = S.copy(), np.diff(S.indptr)
    starts, lengths = S.indptr[:-1][lengths > 0], lengths[lengths > 0]
    result.data = np.exp(S.data - np.maximum.reduceat(S.data, starts).repeat(lengths))
    result.data /= np.add.reduceat(result.data, starts).repeat(lengths)
    return result


def other_cases() -> Iterator[Case]:
    import pandas
    import torch

    X = normal((52_000, 128), "float32")
    yield neighbor_case("2,000 in 50,000 x 128 float32", X[:2000], X[2000:])
    X = normal((300_000, 3))
    yield neighbor_case("100,000 in 200,000 x 3", X[:100_000], X[100_000:])

    a = normal(20_000_000)
    b = a * (1 + 1e-6)
    peers = {
        "NumPy": lambda: np.allclose(a, b),
        "torch": lambda: torch.allclose(torch.from_numpy(a), torch.from_numpy(b)),
    }
    yield "allclose, 20 million", lambda: mathops.allclose(a, b), peers

    rng = np.random.default_rng(0)
    keys = rng.choice(rng.integers(0, 2**62, 500_000), 5_000_000)
    peers = {
        "NumPy": lambda: np.unique(keys, return_inverse=True),
        "pandas": lambda: pandas.factorize(keys, sort=True),
        "torch": lambda: torch.unique(torch.from_numpy(keys), return_inverse=True),
    }
    yield (
        "unique with inverse, 500,000 of 5 million",
        lambda: mathops.unique(keys, False, True),
        peers,
    )

    S = sparse_rows(100_000, 100_000, 50, "float32")
    peers = {"NumPy": lambda: softmax_by_numpy(S)}
    yield "sparse softmax, 100,000 rows of 50 float32", lambda: mathops.sparse.softmax(S), peers

    score, label = normal((2, 2_000_000))
    peers = {"SciPy kendalltau": lambda: scipy.stats.kendalltau(score, label)}
    yield (
        "pair counts, one query of 2 million",
        lambda: mathops.positive_negative_pair(score, label),
        peers,
    )


def best_seconds(call: Call) -> float:
    time.sleep(0.2)  # lets the last library's threads stop spinning
    times: list[float] = []
    while len(times) < 2 or sum(times) < 0.6:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def describe_machine() -> str:
    cpu_info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", cpu_info.read_text() if cpu_info.exists() else "")
    versions = ", ".join(f"{package} {importlib.metadata.version(package)}" for package in PACKAGES)
    return (
        f"{name[1] if name else platform.machine()}, {available_threads()} threads, "
        f"CPU target ``{target_name()}``, {platform.system()}, {COMPILER}, "
        f"Python {platform.python_version()}; {versions}.\n"
    )


def rounded(value: float) -> str:
    return f"{float(f'{value:.2g}'):,g}"


def draw(titles: list[str], over_usual: list[float], over_fastest: list[float]) -> None:
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(figsize=(8.5, 1.2 + 0.3 * len(titles)), layout="constrained")
    axes.hlines(titles, over_fastest, over_usual, color="lightgrey", zorder=1)
    axes.scatter(over_usual, titles, s=70, color="#e69f00", label="over the usual choice")
    axes.scatter(over_fastest, titles, s=25, color="#0072b2", label="over the fastest peer")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlabel="speed-up of mathops (left of 1 is a loss)")
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.grid(axis="x", alpha=0.3)
    axes.invert_yaxis()
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    figure.savefig(OUTPUT / "speedups.png", dpi=100)


def main() -> None:
    table = [["Case", "mathops, ms", "Usual choice", "Speed-up", "Fastest peer", "Speed-up"]]
    titles, over_usual, over_fastest = [], [], []
    for cases in (distance_cases(), other_cases()):
        for title, ours, peers in cases:
            seconds = best_seconds(ours)
            leads = {name: best_seconds(call) / seconds for name, call in peers.items()}
            usual, fastest = next(iter(leads)), min(leads, key=leads.__getitem__)
            table.append([title, rounded(seconds * 1e3)])
            for name in (usual, fastest):
                table[-1] += [name, f"{rounded(leads[name])}x"]
            print(*table[-1], sep=" | ")
            titles.append(title)
            over_usual.append(leads[usual])
            over_fastest.append(leads[fastest])
    OUTPUT.mkdir(exist_ok=True)
    with (OUTPUT / "results.csv").open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(table)
    (OUTPUT / "machine.txt").write_text(describe_machine())
    draw(titles, over_usual, over_fastest)


if __name__ == "__main__":
    main()
