"""`packed_bits` gives what the unpacked rows give."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import distance as scipy_distance

from mathops import cdist, kneighbors, pdist, radius_neighbors, rowdist
from mathops._distance.metrics import METRICS

NAMES = [name for name, metric in METRICS.items() if "packed_bits" in metric.parameters]


@pytest.mark.parametrize("width", [1, 7, 64, 166, 512, 1031])
@pytest.mark.parametrize("metric", NAMES)
def test_distances_are_scipys(metric, width, rng, target):
    bits = rng.random((70, width)) < rng.random((70, 1))
    bits[0], bits[1] = False, True
    packed, options = np.packbits(bits, axis=1), {"metric": metric, "packed_bits": width}
    matrix = cdist(packed, packed, **options)
    assert_allclose(matrix, scipy_distance.cdist(bits, bits, metric), rtol=1e-15)
    assert_array_equal(pdist(packed, **options), matrix[np.triu_indices(70, 1)])
    assert_array_equal(rowdist(packed, packed[::-1], **options), matrix[:, ::-1].diagonal())
    assert_array_equal(rowdist(packed, packed[5], **options), matrix[5])


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.longdouble])
@pytest.mark.parametrize("metric", ["hamming", "tanimoto", "dice"])
def test_result_types_and_searches(metric, dtype, rng):
    bits = rng.random((90, 100)) < 0.3
    packed, plain = np.packbits(bits, axis=1), {"metric": metric, "dtype": dtype}
    options = {**plain, "packed_bits": 100}
    assert_array_equal(pdist(packed, **options), pdist(bits, **plain), strict=True)
    assert_array_equal(kneighbors(packed, k=3, **options), kneighbors(bits, k=3, **plain))
    graph = radius_neighbors(packed, radius=0.75, **options)
    assert graph.nnz
    assert (graph != radius_neighbors(bits, radius=0.75, **plain)).nnz == 0


def test_any_memory_layout_and_batches(rng):
    bits = rng.random((3, 20, 128)) < 0.5
    packed = np.packbits(bits, axis=-1)
    unaligned = np.frombuffer(b"\0" + packed.tobytes(), np.uint8, offset=1).reshape(packed.shape)
    for rows in packed, unaligned, np.asfortranarray(packed), packed.repeat(2, -1)[..., ::2]:
        assert_array_equal(pdist(rows, "jaccard", packed_bits=128), pdist(bits, "jaccard"))
    assert cdist(packed[0, :0], packed[0], "jaccard", packed_bits=128).shape == (0, 20)
    assert_array_equal(pdist(packed[0, :3, :0], "jaccard", packed_bits=0), [0, 0, 0])


def test_dask(rng):
    da = pytest.importorskip("dask.array")
    import mathops.dask

    bits = rng.random((50, 77)) < 0.3
    lazy = da.from_array(np.packbits(bits, axis=1), chunks=(20, 4))
    options = {"metric": "tanimoto", "packed_bits": 77}
    assert_array_equal(mathops.dask.pdist(lazy, **options), pdist(bits, "jaccard"))
    indices = mathops.dask.kneighbors(lazy, k=2, **options)[1]
    assert_array_equal(indices, kneighbors(bits, k=2, metric="jaccard")[1])
    with pytest.raises(TypeError, match="uint8"):
        mathops.dask.pdist(lazy.astype(int), **options)


BYTES = np.full((3, 2), 0xF0, np.uint8)


@pytest.mark.parametrize(
    ("rows", "options", "error", "message"),
    [
        (BYTES.astype(np.int8), {}, TypeError, "uint8.*got int8"),
        (sp.csr_array(BYTES), {}, TypeError, "got a sparse matrix"),
        (BYTES, {"packed_bits": 17}, ValueError, "rows of 3 bytes"),
        (BYTES, {"packed_bits": 11}, ValueError, "padding bit"),
        (BYTES, {"packed_bits": True}, ValueError, "number of bits"),
        (BYTES, {"packed_bits": 16.0}, TypeError, "must be an integer"),
        (BYTES, {"w": np.ones(16)}, ValueError, "w does not combine"),
        (BYTES, {"metric": "cosine"}, TypeError, "does not take the parameter 'packed_bits'"),
    ],
)
def test_refusals(rows, options, error, message):
    with pytest.raises(error, match=message):
        pdist(rows, **{"metric": "jaccard", "packed_bits": 12, **options})


def test_without_it_a_byte_is_one_column():
    assert pdist(np.array([[3, 0], [1, 0]], np.uint8), "hamming", packed_bits=None) == 0.5
