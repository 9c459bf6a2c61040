"""A kept index: building it, and queries one at a time."""

import mathops

from . import data

# Each kind's rows, and the arguments of its metric.
KINDS = {
    "points": (lambda: data.uniform(200_000), {}),
    "embeddings": (lambda: data.embeddings(50_000, 256), {"metric": "cosine"}),
    "sparse": (lambda: data.sparse_rows(50_000, 20_000, 20), {"metric": "cosine"}),
    "fingerprints": (
        lambda: data.fingerprints(50_000),
        {"metric": "tanimoto", "packed_bits": data.FINGERPRINT_BITS},
    ),
}


class Build:
    params = (list(KINDS),)
    param_names = ("rows",)

    def setup(self, rows: str) -> None:
        make, self.options = KINDS[rows]
        self.X = make()

    def time_build(self, rows: str) -> None:
        mathops.NeighborIndex(self.X, **self.options)

    def peakmem_build(self, rows: str) -> None:
        self.time_build(rows)

    def track_bytes(self, rows: str) -> int:
        return mathops.NeighborIndex(self.X, **self.options).nbytes

    track_bytes.unit = "bytes"


class OneQuery:
    params = (list(KINDS),)
    param_names = ("rows",)

    def setup(self, rows: str) -> None:
        make, options = KINDS[rows]
        X = make()
        self.index, self.query = mathops.NeighborIndex(X, **options), X[:1]
        self.radius = self.index.kneighbors(self.query, k=10)[0].max()

    def time_kneighbors(self, rows: str) -> None:
        self.index.kneighbors(self.query, k=10)

    def time_radius_neighbors(self, rows: str) -> None:
        self.index.radius_neighbors(self.query, radius=self.radius)
