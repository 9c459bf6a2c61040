"""Times each family on a GPU, beside torch and CuPy: ``python benchmarks/gpu.py``.

The data are already on the GPU, and each time is the best of several calls after a first
one that compiles. It needs the extra "cuda". Without torch, its rows are left out.
"""

import functools
import importlib.util
import math
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

import mathops

REPEATS = 5


class Case(NamedTuple):
    name: str
    ours: Callable[[], Any]
    peers: dict[str, Callable[[], Any]]
    bytes_read: int = 0  # for a case that memory bandwidth should limit


def normal(cupy: Any, *shape: int) -> Any:
    return cupy.asarray(np.random.default_rng(0).standard_normal(shape, np.float32))


def integers(cupy: Any, bound: int, size: int) -> Any:
    return cupy.asarray(np.random.default_rng(0).integers(0, bound, size))


def distance_cases(cupy: Any, torch: Any) -> Iterator[Case]:
    X = normal(cupy, 20_000, 128)
    T = torch and torch.from_dlpack(X)

    def unit(rows: Any) -> Any:
        return torch.nn.functional.normalize(rows)

    def dot_form() -> Any:
        norms = (X * X).sum(axis=1)
        return cupy.sqrt(cupy.maximum(norms[:, None] + norms - 2 * (X @ X.T), 0))

    yield Case(
        "pdist, 20,000 x 128 float32",
        lambda: mathops.pdist(X),
        {"torch.pdist": lambda: torch.pdist(T), "CuPy, square dot form": dot_form},
    )
    yield Case(
        "cdist, 10,000 x 10,000 x 128 float32",
        lambda: mathops.cdist(X[:10_000], X[10_000:]),
        {
            "torch.cdist, dot form": lambda: torch.cdist(T[:10_000], T[10_000:]),
            "torch.cdist, differences": lambda: torch.cdist(
                T[:10_000], T[10_000:], compute_mode="donot_use_mm_for_euclid_dist"
            ),
        },
    )
    yield Case(
        "cdist cosine, 10,000 x 10,000 x 128 float32",
        lambda: mathops.cdist(X[:10_000], X[10_000:], "cosine"),
        {"torch, dot form": lambda: 1 - unit(T[:10_000]) @ unit(T[10_000:]).T},
    )
    yield Case(
        "cdist cityblock, 10,000 x 10,000 x 128 float32",
        lambda: mathops.cdist(X[:10_000], X[10_000:], "cityblock"),
        {"torch.cdist": lambda: torch.cdist(T[:10_000], T[10_000:], p=1)},
    )
    x, y = normal(cupy, 2, 1_000_000, 128)
    tensors = torch and (torch.from_dlpack(x), torch.from_dlpack(y))
    yield Case(
        "pairwise_distance, 1,000,000 x 128 float32",
        lambda: mathops.pairwise_distance(x, y),
        {
            "torch.pairwise_distance": lambda: torch.pairwise_distance(*tensors),
            "cupy.linalg.norm": lambda: cupy.linalg.norm(x - y + 1e-6, axis=1),
        },
        x.nbytes + y.nbytes,
    )


def neighbor_cases(cupy: Any, torch: Any) -> Iterator[Case]:
    X = normal(cupy, 200_000, 128)
    T = torch and torch.from_dlpack(X)

    def cdist_and_topk(queries: int, k: int) -> list[Any]:
        blocks = T[:queries].split(2048)  # all the distances at once would take 8 GB
        return [torch.cdist(block, T).topk(k, largest=False) for block in blocks]

    for queries, k in (1, 10), (10_000, 10), (10_000, 1000):
        yield Case(
            f"kneighbors, k={k}, {queries:,} x 200,000 x 128 float32",
            functools.partial(mathops.kneighbors, X[:queries], X, k=k),
            {"torch.cdist, dot form, topk": functools.partial(cdist_and_topk, queries, k)},
        )


def closeness_cases(cupy: Any, torch: Any) -> Iterator[Case]:
    a = normal(cupy, 2**28)
    b = a.copy()
    tensors = torch and (torch.from_dlpack(a), torch.from_dlpack(b))
    yield Case(
        "allclose, 2^28 float32",
        lambda: mathops.allclose(a, b),
        {
            "torch.allclose": lambda: torch.allclose(*tensors),
            "cupy.allclose": lambda: bool(cupy.allclose(a, b)),
        },
        a.nbytes + b.nbytes,
    )


def unique_cases(cupy: Any, torch: Any) -> Iterator[Case]:
    keys = integers(cupy, 1_000_000, 50_000_000)
    tensor = torch and torch.from_dlpack(keys)
    extras = {"return_inverse": True, "return_counts": True}
    yield Case(
        "unique with inverse and counts, 50,000,000 int64",
        lambda: mathops.unique(keys, **extras),
        {
            "torch.unique": lambda: torch.unique(tensor, **extras),
            "cupy.unique": lambda: cupy.unique(keys, **extras),
        },
    )


def sparse_cases(cupy: Any, torch: Any) -> Iterator[Case]:
    import cupyx.scipy.sparse

    rows, length = 1_000_000, 32
    row_of, columns = divmod(cupy.arange(rows * length), length)
    data = normal(cupy, rows * length)
    indptr = cupy.arange(rows + 1) * length
    x = cupyx.scipy.sparse.csr_matrix((data, columns * 1000, indptr), shape=(rows, length * 1000))
    coo = None
    if torch:
        coords = torch.from_dlpack(cupy.stack([row_of, columns * 1000]))
        coo = torch.sparse_coo_tensor(coords, torch.from_dlpack(data), x.shape).coalesce()

    def unshifted() -> Any:
        powers = cupy.exp(data)
        return powers / cupy.bincount(row_of, powers)[row_of]

    yield Case(
        "sparse softmax, 1,000,000 rows of 32 float32",
        lambda: mathops.sparse.softmax(x),
        {
            "torch.sparse.softmax": lambda: torch.sparse.softmax(coo, 1),
            "CuPy, bincount with no shift": unshifted,
        },
    )


def ranking_cases(cupy: Any, torch: Any) -> Iterator[Case]:
    queries, size = 20_000, 100
    score = normal(cupy, queries * size)
    label = integers(cupy, 5, queries * size)
    query = cupy.arange(queries * size) // size
    tensors = torch and (torch.from_dlpack(score), torch.from_dlpack(label))

    def all_pairs(score: Any, label: Any) -> list[int]:
        """Neither library has this operator. Broadcasting needs queries of one size."""
        left, right = score.reshape(queries, size, 1), score.reshape(queries, 1, size)
        better = label.reshape(queries, size, 1) > label.reshape(queries, 1, size)
        return [int((better & kind).sum()) for kind in (left > right, left < right, left == right)]

    yield Case(
        "positive_negative_pair, 20,000 queries of 100",
        lambda: mathops.positive_negative_pair(score, label, query),
        {
            "torch, broadcasting": lambda: all_pairs(*tensors),
            "CuPy, broadcasting": lambda: all_pairs(score, label),
        },
    )
    yield Case(
        "positive_negative_pair, one query of 2,000,000",
        lambda: mathops.positive_negative_pair(score, label),
        {},
    )


FAMILIES = (
    distance_cases,
    neighbor_cases,
    closeness_cases,
    unique_cases,
    sparse_cases,
    ranking_cases,
)


def best_seconds(cupy: Any, function: Callable[[], Any]) -> float:
    function()
    best = math.inf
    for _ in range(REPEATS):
        cupy.cuda.Device().synchronize()
        start = time.perf_counter()
        function()
        cupy.cuda.Device().synchronize()
        best = min(best, time.perf_counter() - start)
    return best


def report(cupy: Any, torch: Any, case: Case) -> None:
    ours = best_seconds(cupy, case.ours)
    print(f"\n{case.name}\n  {'mathops':30}{ours * 1e3:10.3f} ms")
    if case.bytes_read:
        card = cupy.cuda.Device().attributes  # in kHz and bits, with two transfers to a cycle
        peak = 2 * card["MemoryClockRate"] * 1e3 * card["GlobalMemoryBusWidth"] / 8
        rate = case.bytes_read / ours
        print(f"  {'':30}{rate / 1e9:10.0f} GB/s, {rate / peak:.0%} of the card's bandwidth")
    for name, function in case.peers.items():
        if torch is None and name.startswith("torch"):
            continue
        try:
            theirs = best_seconds(cupy, function)
        except (ImportError, MemoryError, RuntimeError) as error:  # such as no cuBLAS for CuPy
            print(f"  {name:30}failed: {error}")
        else:
            print(f"  {name:30}{theirs * 1e3:10.3f} ms, {theirs / ours:.1f}x as long")


def main() -> None:
    import cupy

    mathops.show_config()
    if not cupy.cuda.is_available():
        raise SystemExit("This benchmark needs a GPU.")
    torch = importlib.import_module("torch") if importlib.util.find_spec("torch") else None
    if torch is not None and not torch.cuda.is_available():
        torch = None
    print(f"CuPy {cupy.__version__}; torch {torch.__version__ if torch else 'with CUDA not found'}")
    for cases in FAMILIES:
        for case in cases(cupy, torch):
            report(cupy, torch, case)
        cupy.get_default_memory_pool().free_all_blocks()
        if torch is not None:
            torch.cuda.empty_cache()


if __name__ == "__main__":
    main()
