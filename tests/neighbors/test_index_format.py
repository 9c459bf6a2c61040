"""The stored form of an index: old ones open, and damaged ones are refused."""

import pickle
import pickletools
from pathlib import Path

import numpy as np
import pandas as pd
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
    for part in {"indices": [0, 0.5, 2, 3]}, {"indices": [1, 1, 2, 3], "indptr": [0, 2, 2, 3, 4]}:
        yield sparse | {"rows": sparse["rows"] | part}
    for field in {"version": True}, {"metric": 3}, {"columns": "abcd"}, {"columns": ["a"]}:
        yield dense | field
    yield dense | {"categories": []}
    wide = NeighborIndex(np.eye(4, dtype=np.longdouble)).__getstate__()
    if isinstance(wide["rows"], dict):
        yield wide | {"rows": wide["rows"] | {"exponent": wide["rows"]["exponent"][0]}}
    yield from damaged_tables()


def damaged_tables():
    sizes = pd.Categorical(["S", "L", "S"], ["S", "M", "L"], ordered=True)
    frame = pd.DataFrame({"age": [1.0, 2, 3], "town": ["x", "y", "z"], "size": sizes})
    table = NeighborIndex(frame, "gower").__getstate__()
    load(table)
    for towns in ["x", "y"], ["w", "x", "y", "z"], ["x", "y", "x"], ["x", None, "z"], [["x"]] * 3:
        yield table | {"categories": [np.array(towns, object)]}
    for levels in {2: np.array(["S", "M"])}, {1: table["levels"][2]}, {3: table["levels"][2]}:
        yield table | {"levels": levels}
    for column, code in (1, 0.5), (1, -1), (1, 1), (2, 0.5):
        rows = table["rows"].copy()
        rows[0, column] = code
        yield table | {"rows": rows}
    for params in {}, {"categorical": np.array([0, 1, 0])}, {"categorical": np.ones(3, bool)}:
        yield table | {"params": params}
    yield table | {"metric": "euclidean"}


def test_damaged_states_are_refused():
    for state in damaged_states():
        with pytest.raises(ValueError, match="the stored NeighborIndex is damaged"):
            load(state)


def test_an_index_of_one_column_of_vectors():
    index = NeighborIndex(pd.DataFrame({"embedding": list(np.tri(3))}))
    assert_array_equal(pickle.loads(pickle.dumps(index)).kneighbors(k=1), index.kneighbors(k=1))


def test_tanimoto_stays_strict():
    index = pickle.loads(pickle.dumps(NeighborIndex(np.eye(2), "tanimoto")))
    with pytest.raises(ValueError, match="only 0 and 1"):
        index.kneighbors([[2, 0]], k=1)


MISREAD = pickle.loads((RELEASED / "06b3159-indexes.pickle").read_bytes())
NOW_REFUSED = {
    "degrees": "radians",
    "dice counts": r"outside \[0, 1\]",
    "sparse dice counts": r"outside \[0, 1\]",
    "unpacked bytes": "packed_bits",
    "missing answers": "row 0 of X has NaN",
    "large integers": "offset",
}


@pytest.mark.parametrize("kind", MISREAD)
def test_rows_that_an_earlier_release_misread(kind):
    data, distances, indices = MISREAD[kind]
    index = pickle.loads(pickle.dumps(pickle.loads(data)))
    rows = index.__getstate__()["rows"]
    assert index.shape[0] == 3
    if kind not in NOW_REFUSED:  # its state says how it was read, and cannot say more
        assert_allclose(index.kneighbors(k=2), (distances, indices))
        return
    for queries in None, sp.eye_array(1, 3) if isinstance(rows, dict) else np.zeros_like(rows[:1]):
        with pytest.raises(ValueError, match=NOW_REFUSED[kind]):
            index.kneighbors(queries, k=1)
        with pytest.raises(ValueError, match=NOW_REFUSED[kind]):
            index.radius_neighbors(queries, radius=1)
