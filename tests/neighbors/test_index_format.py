"""The stored form of an index: old ones open, and damaged ones are refused."""

import pickle
import pickletools
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from mathops import NeighborIndex
from mathops._neighbors.index_format import FIELDS, VERSION

RELEASED = Path(__file__).parents[1] / "released"
STORED = {
    f"{version}-{kind}": entry
    for version in range(1, VERSION + 1)
    for kind, entry in pickle.loads(
        (RELEASED / f"index-format-{version}.pickle").read_bytes()
    ).items()
}


@pytest.mark.parametrize("kind", STORED)
def test_stored_indexes_open(kind):
    data, distances, indices = STORED[kind]
    found = pickle.loads(data).kneighbors(k=3)
    recorded_type = np.float16 if kind == "1-float16" else float
    assert_allclose(found[0].astype(recorded_type).astype(float), distances, rtol=1e-5)
    assert_array_equal(found[1], indices)


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
def test_a_pickle_holds_only_the_rows_and_public_names(rng, storage):
    X = rng.random((5000, 3))
    data = pickle.dumps(NeighborIndex(storage(X)))
    assert len(data) < (1 if storage is np.asarray else 1.8) * X.nbytes + 1000
    words = {text for _, text, _ in pickletools.genops(data) if isinstance(text, str)}
    assert {word for word in words if "mathops" in word or "scipy" in word} == {"mathops"}


def test_long_double_is_stored_exactly_and_in_portable_types():
    info = np.finfo(np.longdouble)
    X = np.array([[0, 1 + info.eps, info.max, info.smallest_subnormal, -np.inf, np.nan]], "g").T
    index = NeighborIndex(X, "cityblock", w=X[1])
    state = index.__getstate__()
    assert state["rows"]["fraction"].dtype == state["params"]["w"]["fraction"].dtype == np.float64
    assert_array_equal(pickle.loads(pickle.dumps(index)).kneighbors(k=5), index.kneighbors(k=5))


def load(state):
    NeighborIndex.__new__(NeighborIndex).__setstate__(state)


def test_a_newer_version_is_named():
    with pytest.raises(ValueError, match=f"version {VERSION + 1}.*upgrade"):
        load({"version": VERSION + 1})


def damaged_states():
    dense = NeighborIndex(np.eye(4), w=np.ones(4)).__getstate__()
    sparse = NeighborIndex(sp.eye_array(4)).__getstate__()
    yield from [None, (), {}]
    for field in FIELDS:
        yield {name: value for name, value in dense.items() if name != field}
        yield dense | {field: "?" if field != "unit" else 3}
    for rows in np.eye(4)[:3], np.ones(16), np.full((4, 4), "a"), None:
        yield dense | {"rows": rows}
    yield dense | {"params": {"w": np.ones(3)}}
    yield dense | {"metric": None}
    yield dense | {"dtype": "int8"}
    for name, part in sparse["rows"].items():
        yield sparse | {"rows": sparse["rows"] | {name: part[:-1]}}
    for part in {"indices": [0, 1, 2, 99]}, {"indices": [0, -1, 2, 3]}, {"indptr": [0, 9, 2, 3, 4]}:
        yield sparse | {"rows": sparse["rows"] | part}


def test_damaged_states_are_refused():
    for state in damaged_states():
        with pytest.raises(ValueError, match="the stored NeighborIndex is damaged"):
            load(state)
