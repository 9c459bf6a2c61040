"""The Dask functions on Dask's threads, for chunks of unsuitable sizes."""

import numpy as np

try:
    import dask
    import dask.array as da

    import mathops.dask
except ImportError:

    def setup(*params: str) -> None:
        raise NotImplementedError  # which asv takes for a skip


# The rows, the columns, and the rows of a chunk.
INPUTS = {
    "one chunk": (30_000, 32, 30_000),
    "1,000 chunks": (30_000, 32, 30),
    "points in 20 chunks": (400_000, 3, 20_000),
}


class DaskNeighbors:
    params = (list(INPUTS),)
    param_names = ("rows",)

    def setup(self, rows: str) -> None:
        count, width, chunk = INPUTS[rows]
        self.X = da.from_array(np.random.default_rng(0).random((count, width)), (chunk, -1))

    def time_kneighbors(self, rows: str) -> None:
        dask.compute(*mathops.dask.kneighbors(self.X, k=5))

    def peakmem_kneighbors(self, rows: str) -> None:
        dask.compute(*mathops.dask.kneighbors(self.X, k=5))

    def time_radius_neighbors(self, rows: str) -> None:
        radius = 0.02 if self.X.shape[1] == 3 else 1.3
        mathops.dask.radius_neighbors(self.X, radius=radius).compute()

    def track_tasks(self, rows: str) -> int:
        return len(mathops.dask.kneighbors(self.X, k=5)[0].dask)


class DaskDistances:
    def setup(self) -> None:
        X = np.random.default_rng(0).random((100_000, 128), "f4")
        self.few = da.from_array(X[:10_000], (100, -1))
        with dask.config.set({"array.chunk-size": "8MiB"}):
            self.thin = mathops.dask.pdist(da.from_array(X)).blocks[:16]

    def time_pdist(self) -> None:
        mathops.dask.pdist(self.few).max().compute()

    def time_cdist(self) -> None:
        mathops.dask.cdist(self.few, self.few).max().compute()

    def time_pdist_chunks_of_few_rows(self) -> None:
        self.thin.max().compute()

    def peakmem_pdist_chunks_of_few_rows(self) -> None:
        self.thin.max().compute()
