"""The types and shapes of the distance functions' results."""

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.spatial.distance as scipy_distance
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from numpy.testing import assert_allclose, assert_array_equal

from mathops import cdist, pdist, rowdist
from mathops._distance.metrics import METRICS


class TestTypes:
    @pytest.mark.parametrize(
        "first, second, expected",
        [
            ("f2", "f2", "f2"),
            ("f4", "f4", "f4"),
            (">f4", ">f4", "f4"),
            ("f2", "f4", "f4"),
            ("f4", "f8", "f8"),
            ("u1", "u1", "f8"),
            ("?", "?", "f8"),
            ("i8", "f4", "f8"),
            ("i1", "f4", "f4"),
            ("O", "f8", "f8"),
            ("g", "f4", "g"),
        ],
    )
    def test_result_type(self, first, second, expected):
        result = cdist(np.array([[1, 0]], first), np.array([[0, 1]], second), "cityblock")
        assert (result.dtype, result.tolist()) == (np.dtype(expected), [[2]])

    def test_float16_is_rounded_once(self, rng):
        X = (rng.standard_normal((60, 9)) * 10.0 ** rng.uniform(-8, 4.2, (60, 1))).astype(
            np.float16
        )
        with np.errstate(over="ignore"):
            expected = pdist(X.astype(np.float32)).astype(np.float16)
        assert_array_equal(pdist(X), expected)

    def test_rounding_to_float16_is_numpys(self):
        halves = np.arange(0x7C01, dtype=np.uint16).view(np.float16).astype(float)
        middles = np.append((halves[:-2] + halves[1:-1]) / 2, 65520)
        values = np.concatenate(
            [halves, middles, np.nextafter(middles, 0), np.nextafter(middles, 1e9)]
        )
        values = values[(values < 65520) | np.isinf(values)]  # the others are an error
        out = rowdist(values[:, None], [0], "cityblock", out=np.empty(len(values), np.float16))
        assert_array_equal(out, values.astype(np.float16))

    def test_dtype_sets_the_arithmetic(self, rng):
        X = rng.standard_normal((9, 5)).astype(np.float32)
        assert_allclose(pdist(X, dtype=np.float64), scipy_distance.pdist(X), rtol=1e-14)
        assert pdist([[1.0], [1 + 1e-12]], dtype=np.float32)[0] == 0

    def test_out_never_narrows_the_arithmetic(self, rng):
        assert pdist([[1.7e9], [1.7e9 + 3]], out=np.empty(1, np.float32))[0] == 3
        X = rng.standard_normal((9, 5)).astype(np.float32)
        assert_allclose(pdist(X, out=np.empty(36)), scipy_distance.pdist(X), rtol=1e-14)

    def test_unusual_out(self, rng, tmp_path):
        X = rng.standard_normal((40, 5))
        unaligned = np.zeros(780 * 8 + 1, np.uint8)[1:].view(np.float64)
        on_disk = np.memmap(tmp_path / "distances", np.float64, "w+", shape=780)
        for out in [unaligned, np.empty(780, ">f8"), on_disk]:
            assert pdist(X, out=out) is out
            assert_array_equal(out, pdist(X))
        on_disk.flush()
        assert_array_equal(np.fromfile(tmp_path / "distances"), pdist(X))


class TestShapes:
    @pytest.mark.parametrize("metric", ["euclidean", "cosine", "seuclidean", "jaccard"])
    @pytest.mark.parametrize("shape", [(3, 2, 7, 4), (2, 33, 9), (400, 3, 2), (2, 1100, 25)])
    def test_batches(self, eager_threads, rng, metric, shape):
        X = rng.standard_normal(shape) * (rng.random(shape) < 0.8 if metric == "jaccard" else 1)
        actual = pdist(X, metric, workers=3)
        for index in np.ndindex(shape[:-2]):
            assert_array_equal(actual[index], pdist(X[index], metric))

    @pytest.mark.parametrize("m, n", [(5, 14), (40, 3)])
    def test_cdist_broadcasts_batches(self, rng, m, n):
        A, B = rng.standard_normal((3, 1, m, 4)), rng.standard_normal((2, n, 4))
        expected = np.linalg.norm(A[..., None, :] - B[:, None], axis=-1)
        assert_allclose(cdist(A, B), expected, rtol=1e-14)

    @given(
        hnp.mutually_broadcastable_shapes(num_shapes=2, min_side=0, max_side=4), st.integers(1, 12)
    )
    def test_rowdist_broadcasts(self, shapes, d):
        rng = np.random.default_rng(d)
        x, y = (rng.standard_normal((*shape, d)) for shape in shapes.input_shapes)
        actual = rowdist(x, y)
        assert actual.shape == shapes.result_shape
        assert_allclose(actual, np.linalg.norm(x - y, axis=-1), rtol=1e-14)

    def test_rowdist_estimates_for_each_batch(self, rng):
        x, y = rng.standard_normal((2, 3, 8, 4))
        expected = [scipy_distance.cdist(*sets, "se").diagonal() for sets in zip(x, y, strict=True)]
        assert_allclose(rowdist(x, y, "seuclidean"), expected, rtol=1e-13)

    @pytest.mark.parametrize("metric", ["euclidean", "cosine", "mahalanobis", "yule", max])
    def test_no_pairs(self, metric):
        assert pdist(np.ones((1, 3)), metric).shape == pdist(np.ones((0, 3)), metric).shape == (0,)
        assert pdist(np.ones((0, 4, 3)), metric).shape == (0, 6)
        assert cdist(np.ones((0, 3)), np.ones((2, 3)), metric).shape == (0, 2)

    @pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
    @pytest.mark.parametrize("metric", sorted(set(METRICS) - {"haversine"}))
    def test_no_columns(self, metric, storage):
        undefined = "braycurtis correlation cosine dice gower hamming jensenshannon nan_euclidean"
        undefined += " nan_correlation rogerstanimoto russellrao sokalsneath"
        is_nan = metric in undefined.split()
        assert_array_equal(pdist(storage(np.ones((14, 0))), metric), np.nan if is_nan else 0)
