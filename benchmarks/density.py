"""DBSCAN and HDBSCAN, on rows for each producer."""

from typing import Any

import numpy as np

import mathops

from . import data


def crowds(count: int, width: int) -> Any:
    """Twelve far blobs, each with thousands of rows within reach of each other."""
    rng = np.random.default_rng(0)
    centres = rng.uniform(0, 1000, (12, width))
    return rng.normal(centres[rng.integers(12, size=count)], 1 / np.sqrt(width))


# Each gives the rows, an `eps` and the metric.
ROWS = {
    "points": lambda: (data.clumps(200_000), 0.002, {}),
    "places": lambda: (data.places(200_000), 0.002, {"metric": "haversine"}),
    "crowds": lambda: (crowds(200_000, 2), 2, {}),
    "crowds in 20 columns": lambda: (crowds(50_000, 20), 1.5, {}),
    "wide": lambda: (data.cells(30_000, 50)[0], 8, {}),
    "sparse": lambda: (data.name_trigrams(30_000), 0.4, {"metric": "cosine"}),
    "bits": lambda: (data.fingerprints(30_000), 0.4, {"metric": "tanimoto", "packed_bits": 2048}),
}


class Density:
    params = (list(ROWS), [5, 50])
    param_names = ("rows", "min_samples")

    def setup(self, rows: str, min_samples: int) -> None:
        self.X, self.eps, self.options = ROWS[rows]()

    def time_dbscan(self, rows: str, min_samples: int) -> None:
        mathops.dbscan(self.X, self.eps, min_samples=min_samples, **self.options)

    def peakmem_dbscan(self, rows: str, min_samples: int) -> None:
        self.time_dbscan(rows, min_samples)

    def time_hdbscan(self, rows: str, min_samples: int) -> None:
        mathops.hdbscan(self.X, min_cluster_size=min_samples, **self.options)

    def peakmem_hdbscan(self, rows: str, min_samples: int) -> None:
        self.time_hdbscan(rows, min_samples)
