"""unique, beside NumPy and pandas, on inputs that reach each of its algorithms."""

import time

import numpy as np

import mathops

LIBRARIES = {"mathops": mathops, "numpy": np}
SIZE = 500_000
INPUTS = {
    "tiny": lambda rng: rng.integers(0, 5, 10),
    "sorted": lambda rng: np.arange(SIZE) // 3,
    "labels": lambda rng: rng.integers(0, 1000, SIZE),
    "few keys": lambda rng: rng.choice(rng.integers(0, 2**62, 1000), SIZE),
    "distinct": lambda rng: rng.standard_normal(SIZE),
    "skewed": lambda rng: rng.zipf(1.2, SIZE),
    "mostly zero": lambda rng: rng.random(SIZE) * (rng.random(SIZE) < 0.1),
    "strings": lambda rng: rng.choice(rng.integers(0, 2**62, 10_000).astype("U19"), SIZE // 5),
    "narrow rows": lambda rng: rng.integers(0, 60, (SIZE // 5, 3)),
    "wide rows": lambda rng: rng.choice(rng.standard_normal((10_000, 8)), SIZE // 10),
}


class Unique:
    param_names = ("library", "input")
    params = (list(LIBRARIES), list(INPUTS))

    def setup(self, library, name):
        self.unique = LIBRARIES[library].unique
        self.x = INPUTS[name](np.random.default_rng(0))

    def first_appearance(self, library):
        if library == "mathops":
            return mathops.unique(self.x, axis=0, sorted=False)
        return self.x[np.sort(np.unique(self.x, return_index=True, axis=0)[1])]

    def time_values(self, *_):
        self.unique(self.x, axis=0)

    def time_inverse_and_counts(self, *_):
        self.unique(self.x, return_inverse=True, return_counts=True, axis=0)

    def time_first_appearance(self, library, _):
        self.first_appearance(library)

    def peakmem_inverse_and_counts(self, *_):
        self.unique(self.x, return_inverse=True, return_counts=True, axis=0)


class Text:
    param_names = ("library", "storage", "distinct")
    params = (list(LIBRARIES), ["object", "T"], [100, SIZE // 10, 10 * SIZE])

    def setup(self, library, storage, distinct):
        ids = np.random.default_rng(0).integers(0, distinct, SIZE // 2)
        self.unique, self.x = LIBRARIES[library].unique, ("user " + ids.astype("T")).astype(storage)

    def time_inverse(self, *_):
        self.unique(self.x, return_inverse=True)

    def peakmem_inverse(self, *_):
        self.unique(self.x, return_inverse=True)


class TextOnManyThreads:
    """The threads' total time and the memory should be about those of one."""

    param_names = ("workers", "distinct")
    params = ([1, 2, 16], [100, SIZE // 5, 40 * SIZE])
    timer = time.process_time

    def setup(self, _, distinct):
        import pyarrow

        ids = np.random.default_rng(0).integers(0, distinct, 4 * SIZE)
        self.column = pyarrow.array(ids).cast("string")

    def time_inverse(self, workers, _):
        mathops.unique(self.column, return_inverse=True, workers=workers)

    def peakmem_inverse(self, *params):
        self.time_inverse(*params)


class TextList:
    param_names = ("longest",)
    params = ([8, 5000],)

    def setup(self, longest):
        ids = np.random.default_rng(0).integers(0, SIZE // 10, SIZE // 10)
        self.items = [*map(str, ids.tolist()), "x" * longest]

    def time_values(self, _):
        mathops.unique(self.items)

    def peakmem_values(self, _):
        mathops.unique(self.items)


class NestedColumn:
    def setup(self):
        import pyarrow

        rows = np.random.default_rng(0).integers(0, 9, (SIZE // 100, 4)).tolist()
        self.column = pyarrow.array([row[: row[0]] for row in rows])

    def time_counts(self):
        mathops.unique(self.column, return_counts=True)


class TextColumn:
    param_names = ("library", "dtype")
    params = (["mathops", "pandas"], ["string[pyarrow]", "category"])

    def setup(self, library, dtype):
        import pandas

        ids = np.random.default_rng(0).integers(0, SIZE // 10, SIZE)
        self.column = ("user " + pandas.Series(ids).astype("string[pyarrow]")).astype(dtype)

    def time_inverse(self, library, _):
        if library == "mathops":
            mathops.unique(self.column, return_inverse=True)
        else:
            self.column.factorize(sort=True)

    def peakmem_inverse(self, *params):
        self.time_inverse(*params)
