"""Sparse activations and attention, beside what NumPy can do on the stored values."""

from typing import Any

import numpy as np
import scipy.sparse

import mathops

ENTRIES = 2_000_000


def random_matrix(per_row: int, dtype: str) -> Any:
    rng = np.random.default_rng(0)
    shape = ENTRIES // per_row, max(100_000, 4 * per_row)
    coords = tuple(rng.integers(0, length, ENTRIES, np.int32) for length in shape)
    return scipy.sparse.csr_array((rng.standard_normal(ENTRIES, dtype), coords), shape=shape)


def numpy_softmax(x: Any, axis: int, is_log: bool) -> Any:
    result = x.copy() if axis == 1 else x.tocsc()
    sizes = np.diff(result.indptr)
    starts, sizes = result.indptr[:-1][sizes > 0], sizes[sizes > 0]
    shifted = result.data - np.maximum.reduceat(result.data, starts).repeat(sizes)
    powers = np.exp(shifted)
    sums = np.add.reduceat(powers, starts)
    result.data = shifted - np.log(sums).repeat(sizes) if is_log else powers / sums.repeat(sizes)
    return result.tocsr()


class Softmax:
    params = (["mathops", "numpy"], [4, 50, 500_000], [0, 1], ["float32", "float64"])
    param_names = ("library", "per_row", "axis", "dtype")

    def setup(self, library: str, per_row: int, axis: int, dtype: str) -> None:
        self.x = random_matrix(per_row, dtype)

    def time_softmax(self, library: str, per_row: int, axis: int, dtype: str) -> None:
        if library == "mathops":
            mathops.sparse.softmax(self.x, axis)
        else:
            numpy_softmax(self.x, axis, is_log=False)

    def time_log_softmax(self, library: str, per_row: int, axis: int, dtype: str) -> None:
        if library == "mathops":
            mathops.sparse.log_softmax(self.x, axis)
        else:
            numpy_softmax(self.x, axis, is_log=True)

    def peakmem_softmax(self, library: str, per_row: int, axis: int, dtype: str) -> None:
        self.time_softmax(library, per_row, axis, dtype)


class Rectifiers:
    params = (["mathops", "numpy"], ["relu", "relu6", "leaky_relu"])
    param_names = ("library", "function")

    def setup(self, library: str, function: str) -> None:
        self.x = random_matrix(50, "float32")
        self.on_values = {
            "relu": lambda values: np.maximum(values, 0),
            "relu6": lambda values: np.clip(values, 0, 6),
            "leaky_relu": lambda values: np.maximum(values, 0.01 * values),
        }[function]

    def time_rectify(self, library: str, function: str) -> None:
        x = self.x
        if library == "mathops":
            getattr(mathops.sparse, function)(x)
        else:
            parts = self.on_values(x.data), x.indices.copy(), x.indptr.copy()
            scipy.sparse.csr_array(parts, shape=x.shape)

    def peakmem_rectify(self, library: str, function: str) -> None:
        self.time_rectify(library, function)


class MaskedMatmul:
    params = (["mathops", "numpy"], [8, 32], ["K.T", "contiguous"])
    param_names = ("library", "width", "y")

    def setup(self, library: str, width: int, y: str) -> None:
        self.mask, rng = random_matrix(20, "float32"), np.random.default_rng(0)
        self.x, keys = (rng.standard_normal((n, width), np.float32) for n in self.mask.shape)
        self.y = keys.T if y == "K.T" else keys.T.copy()

    def time_product(self, library: str, width: int, y: str) -> None:
        if library == "mathops":
            mathops.sparse.masked_matmul(self.x, self.y, self.mask)
        else:
            left = self.x.repeat(np.diff(self.mask.indptr), axis=0)
            np.einsum("ij,ij->i", left, self.y.T[self.mask.indices])

    def peakmem_product(self, library: str, width: int, y: str) -> None:
        self.time_product(library, width, y)


class TopK:
    params = ([50, 500_000], [5, 25], [0, 1])
    param_names = ("per_row", "k", "axis")

    def setup(self, per_row: int, k: int, axis: int) -> None:
        self.x = random_matrix(per_row, "float32")

    def time_topk(self, per_row: int, k: int, axis: int) -> None:
        mathops.sparse.topk(self.x, k, axis)

    def peakmem_topk(self, per_row: int, k: int, axis: int) -> None:
        self.time_topk(per_row, k, axis)
