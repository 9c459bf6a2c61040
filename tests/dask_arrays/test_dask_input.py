"""When the lazy functions read their input, and ids that are equal in different forms."""

import datetime
import os
import re
import subprocess
import sys
import types
import uuid
from pathlib import Path

import numpy as np
import pytest
from numpy import nan
from numpy.testing import assert_equal

import mathops

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
cloudpickle = pytest.importorskip("cloudpickle")
lazy = pytest.importorskip("mathops.dask")

POINTS = np.array([[0.0, 0], [3, 4], [6, 8]])
CALLS = {
    "pdist": lambda module, X: module.pdist(X),
    "cdist": lambda module, X: module.cdist(X, X),
    "kneighbors": lambda module, X: module.kneighbors(X, k=1)[1],
    "radius_neighbors": lambda module, X: module.radius_neighbors(X, radius=5),
    "allclose": lambda module, X: module.allclose(X, POINTS),
    "unique": lambda module, X: module.unique(X),
    "pairs": lambda module, X: module.positive_negative_pair(X, [1, 3, 2], column=0).positive,
}


class Stored:
    """Is read by slices, as an h5py dataset is, and counts the reads."""

    def __init__(self, values):
        self.values, self.shape, self.dtype, self.ndim = values, values.shape, values.dtype, 2
        self.reads = 0

    def __getitem__(self, key):
        self.reads += 1
        return self.values[key]

    def __array__(self, dtype=None, copy=None):
        return self[...]


def dense(result):
    return result.toarray() if hasattr(result, "toarray") else result


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_stored_arrays_stay_unread(call):
    stored = Stored(POINTS)
    result = call(lazy, stored)
    assert stored.reads == 0
    assert_equal(dense(result.compute()), dense(call(mathops, POINTS)))


@pytest.mark.parametrize("wrap", ["zarr", "xarray", "chunked xarray"])
def test_zarr_and_xarray_are_read_at_compute(tmp_path, wrap):
    zarr, xarray = pytest.importorskip("zarr"), pytest.importorskip("xarray")
    options = {"shape": POINTS.shape, "dtype": "f8", "dimension_names": ["row", "column"]}
    X = stored = zarr.create_group(tmp_path).create_array("X", **options)
    if wrap != "zarr":
        chunks = {} if "chunked" in wrap else None
        X = xarray.open_zarr(tmp_path, chunks=chunks, consolidated=False)["X"]
    result = lazy.pdist(X)
    stored[...] = POINTS
    assert result.compute().tolist() == [5, 10, 5]


def test_the_mask_of_a_stored_array_counts():
    stored = Stored(np.ma.masked_equal([[0.0, 0], [3, -999], [6, 8]], -999))
    assert lazy.allclose(stored, POINTS).compute()
    with pytest.raises(ValueError, match="masked"):
        lazy.pdist(stored).compute()


def test_a_dask_frame_is_refused_with_the_cure():
    pd, dd = pytest.importorskip("pandas"), pytest.importorskip("dask.dataframe")
    frame = dd.from_pandas(pd.DataFrame(POINTS), npartitions=2)
    with pytest.raises(TypeError, match=r"X\.to_dask_array\(lengths=True\)"):
        lazy.pdist(frame)
    assert lazy.pdist(frame.to_dask_array(lengths=True)).compute().tolist() == [5, 10, 5]


def test_parameters_are_read_once_and_at_the_call():
    X, reads = da.from_array(POINTS, (1, 2)), []
    for w in np.ones(2), [1, 1]:
        result = lazy.pdist(X, w=w)
        w[0] = 0
        assert result.compute().tolist() == [5, 10, 5]

    def noted(block):
        reads.append(block)
        return block

    V = da.ones(2).map_blocks(noted, meta=np.empty(0))
    assert lazy.cdist(X, X, "seuclidean", V=V).compute()[0].tolist() == [0, 5, 10]
    assert len(reads) == 1


def test_parameters_are_not_copied_into_each_task():
    X, VI = da.ones((8, 100), chunks=(1, -1)), np.eye(100)
    tasks = lazy.cdist(X, X, "mahalanobis", VI=VI).dask.values()
    assert sum(len(cloudpickle.dumps(task)) > VI.nbytes for task in tasks) == 1


def zones():
    noon = datetime.datetime(2020, 1, 1, 12, tzinfo=datetime.UTC)
    return [noon.astimezone(datetime.timezone(datetime.timedelta(hours=h))) for h in range(4)]


@pytest.mark.parametrize(
    "ids",
    [
        np.array([0.0, -0.0] * 2),
        np.array([1, True, np.int8(1), np.uint64(1)], object),
        np.array(zones()),
        np.array([uuid.UUID(int=5) for _ in range(4)]),
        np.array(["2020-01-01"] * 4, "M8[D]"),
    ],
    ids=["zeros", "integers", "zones", "uuids", "dates"],
)
def test_equal_ids_are_one_query(ids):
    columns = (da.from_array(x, 1) for x in (np.arange(4), np.arange(4), ids))
    assert lazy.positive_negative_pair(*columns).compute().positive == 6


@pytest.mark.parametrize(
    "values",
    [
        np.array(["b", None, "a", nan, "c", "a"] * 20, object),
        np.array(["b", nan, "a", nan, "c", "a"] * 20, np.dtypes.StringDType(na_object=nan)),
        np.array([(1, nan), (0, 2), (1, nan), (2, 1), (1, 3)] * 24, "i4,f8"),
        np.array([3, nan, 1, nan, nan, nan] * 20),
    ],
    ids=["objects", "strings", "records", "floats"],
)
def test_gaps_are_merged_across_ranges_of_values(values):
    with dask.config.set({"array.chunk-size": "200B"}):
        counts = lazy.unique(da.from_array(values, 7), return_counts=True)[1]
    assert counts.npartitions > 2
    assert_equal(counts.compute(), mathops.unique(values, return_counts=True)[1])


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_blocks_on_a_gpu_are_refused_before_compute(call, monkeypatch):
    class OnGpu(np.ndarray):
        pass

    monkeypatch.setitem(sys.modules, "cupy", types.SimpleNamespace(ndarray=OnGpu))
    blocks = da.from_array(POINTS).map_blocks(pytest.fail, meta=POINTS[:0, :0].view(OnGpu))
    for X in blocks, POINTS.view(OnGpu):
        with pytest.raises(ValueError, match=r"cupy data on a GPU.*to_backend\('numpy'\)"):
            call(lazy, X)


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@pytest.mark.parametrize("wrap", [np.array, da.from_array, Stored])
def test_equal_calls_get_equal_names(call, wrap):
    first, second, other = (set(call(lazy, wrap(X)).dask) for X in (POINTS, +POINTS, POINTS + 1))
    assert first == second
    assert not any(str(key).startswith(("mathops", "('mathops")) for key in first & other)


def test_texts_that_dask_would_name_alike():
    xarray = pytest.importorskip("xarray")
    texts = [np.array(words, object) for words in (["a-b", "c"], ["a", "b-c"], [b"a", b"b-c"])]
    for wrap in np.asarray, xarray.DataArray:
        found = dask.compute(*(lazy.unique(wrap(x)) for x in texts))
        assert [x.tolist() for x in found] == [x.tolist() for x in texts]
    rows = [1, 2], [1, 2]
    starts = [mathops.positive_negative_pair(*rows, x, per_query=True) for x in texts[:2]]
    calls = [
        lazy.positive_negative_pair(*rows, ["z"] * 2, per_query=True, accumulate=start)
        for start in starts
    ]
    assert [x.query_id[0] for x in dask.compute(*calls)] == ["a-b", "a"]


def test_query_planning_is_refused_with_the_cure():
    code = """
import dask, sys
exec(sys.argv[1])
from test_dask_input import CALLS, POINTS, lazy
for call in CALLS.values():
    try:
        call(lazy, POINTS).compute()
    except NotImplementedError as error:
        print(error)
"""

    def run(cure):
        environment = os.environ | {"DASK_ARRAY__QUERY_PLANNING": "True"}
        command = [sys.executable, "-c", code, cure]
        return subprocess.check_output(
            command, env=environment, cwd=Path(__file__).parent, text=True
        )

    cures = re.findall(r"call (dask\.config\.set\(.*?\))", run(""))
    assert len(cures) == len(CALLS)
    assert run(cures[0]) == ""


def test_different_calls_can_be_computed_together():
    def results(module):
        X, label = np.array([[0.0, 1], [3, 4], [6, 9], [0, 1]]), [1, 3, 2, 0]
        metrics = [1, 2, *(lambda u, v, c=c: c * abs(u - v).max() for c in (1, 2))]
        pair_options = [{}, {"column": -1}, {"weight": [1, 2, 3, 4]}, {"accumulate": (1, 2, 3)}]
        pair_options += [{"query_id": [0, 0, 1, 1]}, {"event": [False, False, True, True]}]
        return [
            *(module.pdist(X, metric) for metric in metrics),
            *(module.pdist(X, **options) for options in [{"w": [1, 2]}, {"dtype": "f4"}]),
            *(module.cdist(X, XB) for XB in (X, X[::-1])),
            *(module.kneighbors(X, k=k, include_self=own)[1] for k in (1, 2) for own in (0, 1)),
            module.kneighbors(X, X, k=2)[1],
            *(module.radius_neighbors(X, radius=r) for r in (5, 6, [5] * 4, [0, 5, 6, 0])),
            module.radius_neighbors(X, radius=5, include_self=True),
            *(module.allclose(X, X + 1, atol=atol) for atol in (0, 2, [0, 2], [2, 2])),
            *(module.allclose(nan, nan, equal_nan=equal) for equal in (False, True)),
            *(module.unique([nan, nan], equal_nan=equal) for equal in (False, True)),
            module.unique(X, return_counts=True)[1],
            *(
                module.positive_negative_pair(X, label, **{"column": 0} | o).positive
                for o in pair_options
            ),
        ]

    for found, expected in zip(dask.compute(*results(lazy)), results(mathops), strict=True):
        assert_equal(dense(found), dense(expected))
        assert getattr(found, "nnz", 0) == getattr(expected, "nnz", 0)
