"""A kept index: building it, and queries one at a time."""

import numpy as np
import scipy.sparse

import mathops


class Index:
    params = (["points", "embeddings", "sparse"],)
    param_names = ("rows",)

    def setup(self, rows: str) -> None:
        rng = np.random.default_rng(0)
        self.metric = "euclidean" if rows == "points" else "cosine"
        if rows == "sparse":
            self.X = scipy.sparse.random_array((50_000, 20_000), density=1e-3, rng=rng).tocsr()
        else:
            self.X = rng.standard_normal((200_000, 3) if rows == "points" else (50_000, 256), "f4")
        self.index, self.query = mathops.NeighborIndex(self.X, self.metric), self.X[:1]

    def time_build(self, rows: str) -> None:
        mathops.NeighborIndex(self.X, self.metric)

    def time_one_query(self, rows: str) -> None:
        self.index.kneighbors(self.query, k=10)

    def track_bytes(self, rows: str) -> int:
        return self.index.nbytes
