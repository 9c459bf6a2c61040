"""Labelled input gives the result of the clean arrays: columns by name, and values in one unit."""

import pickle

import astropy.units as u
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from astropy.table import Column
from entry_points import ALL, SEARCHING, TRANSFORMER, TWO_SETS, each, lazy, transformer
from numpy.testing import assert_allclose, assert_array_equal

import mathops

NAMES, OTHER_ORDER = ["age", "kg", "^.*$"], ["^.*$", "age", "kg"]
A = np.array([[20.0, 90, 1], [40, 70, 2], [60, 50, 7], [33, 44, 5]])
B = np.array([[25.0, 80, 3], [41, 72, 2], [10, 30, 9], [70, 71, 4]])
W = np.array([1.0, 0.25, 9])
VI = np.array([[2, 0.5, 0], [0.5, 1, -0.3], [0, -0.3, 5]])
FRAMES = [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch]


def frame(X, order=NAMES, kind=pd.DataFrame):
    return kind({name: X[:, NAMES.index(name)] for name in order})


@each(TWO_SETS)
def test_frames_in_another_order(call):
    for first, second in zip(FRAMES, [*FRAMES[1:], FRAMES[0]], strict=True):
        assert_allclose(call(frame(A, kind=first), frame(B, OTHER_ORDER, second)), call(A, B))


@each(ALL | TRANSFORMER)
@pytest.mark.parametrize(
    "names", [["lon", "lat"], ["to_Longitude", "to_LAT"], ["lat_lon__lon", "lat_lon__lat"]]
)
def test_haversine_refuses_a_frame_with_the_longitude_first(call, names):
    places = [pd.DataFrame(np.radians(X[:, :2]), columns=names) for X in (A, B)]
    with pytest.raises(ValueError, match="takes the latitude first"):
        call(*places, metric="haversine")
    call(*places, metric="euclidean")


def test_haversine_reads_only_the_words_in_which_the_names_differ():
    X = np.radians(A[:, :2])
    for names in ["lat_lon__lat", "lat_lon__lon"], ["lat_lng_0", "lat_lng_1"], ["along", "plat"]:
        found = mathops.pdist(pd.DataFrame(X, columns=names), "haversine")
        assert_allclose(found, mathops.pdist(X, "haversine"))
    with pytest.raises(ValueError, match="takes the latitude first"):
        mathops.pdist(pd.DataFrame(X, columns=["decimalLongitude", "decimalLatitude"]), "haversine")


@each(TWO_SETS)
def test_haversine_takes_the_longitude_first_only_if_names_reorder_it(call):
    a, b = (pd.DataFrame(np.radians(X[:, :2]), columns=["lat", "lon"]) for X in (A, B))
    turned_a, turned_b = a[["lon", "lat"]], b[["lon", "lat"]]
    right, wrong = (turned_a, b), (a, turned_b)
    if call not in SEARCHING.values():
        right, wrong = wrong, right
    assert_allclose(call(*right, metric="haversine"), call(a.values, b.values, metric="haversine"))
    for sets in wrong, (turned_a, b.values), (a.values, turned_b):
        with pytest.raises(ValueError, match="takes the latitude first"):
            call(*sets, metric="haversine")


@each(TWO_SETS)
def test_plain_weights_follow_the_first_frame_or_the_candidates(call):
    found = call(frame(A), frame(B, OTHER_ORDER), w=W)
    assert_allclose(found, call(A, B, w=W[[1, 2, 0]] if call in SEARCHING.values() else W))


@each(ALL | TRANSFORMER)
@pytest.mark.parametrize(
    "metric, name", [(None, "w"), ("seuclidean", "V"), ("gower", "ranges"), (None, "boxsize")]
)
def test_labelled_parameters(call, metric, name):
    labelled = {name: pd.Series(W, NAMES)[OTHER_ORDER]}
    found = call(frame(A), frame(B, kind=pl.DataFrame), metric=metric, **labelled)
    assert_allclose(found, call(A, B, metric=metric, **{name: W}))


@each(ALL | TRANSFORMER)
def test_labelled_matrix(call):
    labelled = pd.DataFrame(VI, NAMES, NAMES)
    moved = labelled.loc[OTHER_ORDER, OTHER_ORDER]
    for given in (
        labelled.loc[OTHER_ORDER, NAMES[::-1]],
        moved.reset_index(drop=True),
        pl.DataFrame(moved.to_dict("list")),
    ):
        found = call(frame(A), frame(B), metric="mahalanobis", VI=given)
        assert_allclose(found, call(A, B, metric="mahalanobis", VI=VI))


def test_labelled_mask_and_the_weights_of_a_function():
    mask = pd.Series([True, False, False], NAMES)
    found = mathops.pdist(frame(A), "gower", categorical=mask[OTHER_ORDER])
    assert_array_equal(found, mathops.pdist(A, "gower", categorical=mask.to_numpy()))
    weights = pd.Series(W, NAMES)[OTHER_ORDER]
    found = mathops.pdist(frame(A), lambda u, v, w: abs(u - v) @ np.asarray(w), w=weights)
    assert_allclose(found, mathops.pdist(A, "cityblock", w=W))


def test_rows_as_series():
    row = frame(B, OTHER_ORDER).iloc[0]
    assert_array_equal(mathops.rowdist(frame(A), row), mathops.rowdist(A, B[0]))
    assert mathops.rowdist(frame(A).iloc[1], row) == mathops.rowdist(A[1], B[0])
    assert_array_equal(mathops.pairwise_distance(frame(A), row), mathops.pairwise_distance(A, B[0]))
    rows = [frame(B).iloc[1], row]
    assert_array_equal(mathops.pdist(rows), mathops.pdist(B[:2]))
    index = pickle.loads(pickle.dumps(mathops.NeighborIndex(frame(B))))
    assert index.kneighbors(rows[::-1], k=1)[0].tolist() == [[0], [0]]


def test_labels_of_rows_are_not_matched():
    vectors = pd.Series(list(A), list("wxyz"))
    assert_array_equal(mathops.rowdist(vectors, vectors[::-1]), mathops.rowdist(A, A[::-1]))
    assert_array_equal(mathops.rowdist(frame(A), frame(A)[::-1]), mathops.rowdist(A, A[::-1]))


@each(TWO_SETS)
def test_a_shared_name_elsewhere_is_refused(call):
    with pytest.raises(ValueError, match=r"'(age|kg)' is column . of .* only one has .*'cm'"):
        call(frame(A), pd.DataFrame(B, columns=["kg", "age", "cm"]))


@pytest.mark.parametrize(
    "first, second",
    [
        ([0, 1, 2], [2, 0, 1]),
        (["a", "a", "b"], ["b", "a", "a"]),
        (["a", "b", "c"], ["x", "y", "c"]),
    ],
)
def test_otherwise_position_decides(first, second):
    found = mathops.cdist(pd.DataFrame(A, columns=first), pd.DataFrame(B, columns=second))
    assert_array_equal(found, mathops.cdist(A, B))


def test_closeness_by_name():
    changed = A.copy()
    changed[2, 1] += 3
    for kind in FRAMES:
        other = frame(changed, OTHER_ORDER, kind)
        assert mathops.allclose(frame(A), frame(A, OTHER_ORDER, kind))
        assert lazy("allclose", frame(A), frame(A, OTHER_ORDER, kind))
        assert_array_equal(mathops.isclose(frame(A), other), changed == A)
        assert mathops.mismatch(frame(A), other).worst_index == (2, 1)
        assert mathops.allclose(frame(A), other, atol=pd.Series([0, 3, 0], NAMES)[OTHER_ORDER])
    assert mathops.allclose(frame(A).iloc[0], frame(A, OTHER_ORDER).iloc[0])
    with pytest.raises(ValueError, match="'age' is column 0 of a but column 1 of b"):
        mathops.allclose(frame(A), pd.DataFrame(A, columns=["cm", "age", "kg"]))


@each(TWO_SETS | {"pairwise_distance": mathops.pairwise_distance})
def test_rows_in_two_units(call):
    for first in A * u.km, list(A * u.km), Column(A, unit="km"):
        with pytest.raises(ValueError, match=r"is in km but .* in m; convert"):
            call(first, B * u.m)
    for sets in (A * u.m, B * u.m), (A, B * u.m), (A * u.m, B):
        assert_array_equal(call(*sets), call(A, B))


def test_units_inside_other_holders():
    with pytest.raises(ValueError, match=r"X\[0\] is in m but X\[1\] in km"):
        mathops.pdist([A[0] * u.m, A[1] * u.km])
    with pytest.raises(ValueError, match="a is in m but b in km"):
        mathops.mismatch([A[0] * u.m], [A[0] * u.km])
    assert mathops.allclose(1000 * A * u.m, A * u.km, atol=0 * u.m)
    da = pytest.importorskip("dask.array")
    with pytest.raises(ValueError, match="XA is in m but XB in km"):
        lazy("cdist", da.from_array(A * u.m, 2), B * u.km)
    table = pd.DataFrame(A, columns=["unit", "units", "_meta"])
    assert_array_equal(mathops.cdist(table, B * u.km), mathops.cdist(A, B))


@each(ALL | TRANSFORMER)
@pytest.mark.parametrize(
    "metric, name, values, power",
    [
        (None, "boxsize", 50, 1),
        ("gower", "ranges", W, 1),
        ("seuclidean", "V", W, 2),
        ("mahalanobis", "VI", VI, -2),
    ],
)
def test_parameters_with_units(call, metric, name, values, power):
    found = call(A * u.m, B * u.m, metric=metric, **{name: values * u.m**power})
    assert_allclose(found, call(A, B, metric=metric, **{name: values}))
    with pytest.raises(ValueError, match=f"{name} is in .*km.*, but must be in the unit"):
        call(A * u.m, B * u.m, metric=metric, **{name: values * u.km**power})


def stored_index(X, **options):
    return pickle.loads(pickle.dumps(mathops.NeighborIndex(X, **options)))


REACHES = {
    "function": lambda X, r, **o: mathops.radius_neighbors(X, radius=r, **o).nnz,
    "radii": lambda X, r, **o: mathops.radius_neighbors(X, radius=r * np.ones(4), **o).nnz,
    "index": lambda X, r, **o: stored_index(X, **o).radius_neighbors(radius=r).nnz,
    "dask": lambda X, r, **o: lazy("radius_neighbors", X, radius=r, **o).nnz,
    "dask radii": lambda X, r, **o: lazy("radius_neighbors", X, radius=r * np.ones(4), **o).nnz,
    "bins": lambda X, r, **o: mathops.distance_histogram(X, bins=r * np.arange(2), **o)[0],
    "bandwidth": lambda X, r, **o: mathops.kernel_sums(X, bandwidth=r, **o).sum(),
    "transformer": lambda X, r, **o: (
        transformer("RadiusNeighborsTransformer", settings={"radius": r}, **o).fit_transform(X).nnz
    ),
}


@each(REACHES)
def test_radii_and_edges(call):
    assert call(A * u.m, 30 * u.m) == call(A * u.m, 30) == call(A, 30) > call(A, 1)
    with pytest.raises(ValueError, match="is in km, but must be in the unit m,"):
        call(A * u.m, 0.03 * u.km)
    with pytest.raises(ValueError, match="is in km, but the rows have no unit"):
        call(A, 0.03 * u.km)
    places, options = A[:, :2] / 100, {"metric": "haversine"}
    assert call(places, 0.3 * u.rad, **options) == call(places * u.rad, 0.3, **options)
    with pytest.raises(ValueError, match="is in deg, but must be in the unit rad"):
        call(places, 17 * u.deg, **options)


@each(ALL | TRANSFORMER)
def test_haversine_takes_only_radians(call):
    with pytest.raises(ValueError, match="haversine in radians, is in deg"):
        call(A[:, :2] / 100, B[:, :2] / 100 * u.deg, metric="haversine")


def test_what_is_fitted_remembers_its_unit():
    step = transformer("KNeighborsTransformer", settings={"n_neighbors": 1}).fit(B * u.m)
    with pytest.raises(ValueError, match="X is in km, but must be in the unit m"):
        step.transform(A * u.km)
    with pytest.raises(ValueError, match="XA is in km but the index in m"):
        stored_index(B * u.m).kneighbors(A[:1] * u.km, k=1)
