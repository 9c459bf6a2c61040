"""Reading frames and lists. `allclose` is so fast that its time is the reader's."""

import importlib

import numpy as np

import mathops


class Frames:
    params = (["pandas", "polars", "pyarrow"], ["floats", "flags", "nulls", "wide"])
    param_names = ("library", "columns")

    def setup(self, library, columns):
        try:
            module = importlib.import_module(library)
        except ImportError:
            raise NotImplementedError from None  # which asv takes for a skip
        x = np.random.default_rng(0).random(300_000)
        data = {
            "floats": lambda: {"a": x, "b": x},
            "flags": lambda: {"a": x, "b": x < 0.5},
            "nulls": lambda: {"a": x, "b": [None, 1, 2] * 100_000},
            "wide": lambda: {str(i): column for i, column in enumerate(x.reshape(3000, -1))},
        }[columns]()
        self.frame = module.table(data) if library == "pyarrow" else module.DataFrame(data)
        if library == "pandas" and columns == "nulls":
            self.frame = self.frame.convert_dtypes()

    def time_allclose(self, library, columns):
        mathops.allclose(self.frame, self.frame, equal_nan=True)


class Lists:
    def setup(self):
        self.rows = np.random.default_rng(0).random((10_000, 10)).tolist()

    def time_allclose(self):
        mathops.allclose(self.rows, self.rows)
