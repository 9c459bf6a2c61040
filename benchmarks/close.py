"""allclose, isclose and mismatch, beside NumPy."""

import numpy as np
import scipy.sparse

import mathops

LIBRARIES = {"mathops": mathops, "numpy": np}


def report_by_numpy(a, b):
    gap, size = abs(a - b), abs(b)
    excess = gap - (1e-8 + 1e-5 * size)
    far = excess > 0
    return far.sum(), excess.argmax(), gap[far].max(), (gap[far] / size[far]).max()


class Dense:
    param_names = ("library", "dtype", "layout")
    params = (list(LIBRARIES), ["float32", "float64", "complex128"], ["alike", "crosswise"])

    def setup(self, library, dtype, layout):
        self.library = LIBRARIES[library]
        self.mismatch = mathops.mismatch if library == "mathops" else report_by_numpy
        self.a = np.random.default_rng(0).standard_normal((1500, 1500)).astype(dtype)
        self.b = np.array(self.a * (1 + 1e-6), order="C" if layout == "alike" else "F")
        self.wrong = self.b.copy(order="K")
        self.wrong[::10, ::10] += 1

    def time_allclose(self, *_):
        self.library.allclose(self.a, self.b)

    def time_allclose_early_mismatch(self, *_):
        self.library.allclose(self.a, self.wrong)

    def time_isclose(self, *_):
        self.library.isclose(self.a, self.wrong)

    def time_mismatch(self, *_):
        self.mismatch(self.a, self.wrong)

    def peakmem_allclose(self, *_):
        self.library.allclose(self.a, self.b)

    def peakmem_isclose(self, *_):
        self.library.isclose(self.a, self.wrong)

    def peakmem_mismatch(self, *_):
        self.mismatch(self.a, self.wrong)


class Tiny:
    param_names = ("library",)
    params = (list(LIBRARIES),)

    def setup(self, library):
        self.library, self.a = LIBRARIES[library], np.arange(10.0)

    def time_allclose(self, _):
        self.library.allclose(self.a, self.a)


class Sparse:
    """NumPy has to densify."""

    param_names = ("library",)
    params = (list(LIBRARIES),)

    def setup(self, library):
        self.a = scipy.sparse.random_array((2000, 2000), density=0.01, format="csr", rng=0)
        self.b = self.a.tocsc()

    def compare(self, library):
        if library == "mathops":
            return mathops.allclose(self.a, self.b)
        return np.allclose(self.a.toarray(), self.b.toarray())

    def time_allclose(self, library):
        self.compare(library)

    def peakmem_allclose(self, library):
        self.compare(library)
