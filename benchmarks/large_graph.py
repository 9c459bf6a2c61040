"""Time the exact 15-neighbour graph of a million cell-like rows, and pynndescent's approximate one.

pip install pynndescent
python benchmarks/large_graph.py
"""

import resource
import time

import numpy as np

import mathops

SHAPE, K = (1_000_000, 50), 15


def main() -> None:
    from neighbors import cell_like

    X = cell_like(*SHAPE)
    start = time.perf_counter()
    _, exact = mathops.kneighbors(X, k=K)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9  # Linux counts KiB
    print(f"mathops: {seconds:.1f} s; the process has peaked at {peak:.2f} GB", flush=True)

    from pynndescent import NNDescent

    NNDescent(X[:8000].copy(), n_neighbors=K + 1, n_jobs=-1)  # which compiles it
    start = time.perf_counter()
    found, _ = NNDescent(X, n_neighbors=K + 1, n_jobs=-1).neighbor_graph  # with each row itself
    seconds = time.perf_counter() - start
    recall = np.mean([(found == column[:, np.newaxis]).any(axis=1) for column in exact.T])
    print(f"pynndescent: {seconds:.1f} s, finding {recall:.1%} of the neighbours")


if __name__ == "__main__":
    main()
