"""The engine's seams: the registry, the table's defaults, `Rows` and the scheduler."""

import numpy as np
import pytest
import reference
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from reference import params_for, rows_for

import mathops
from mathops._distance import metrics
from mathops._distance.cpu import prepare
from mathops._distance.cpu.engine import Kernel
from mathops._distance.cpu.spec import Form, KernelSpec
from mathops._distance.reading import read_pairs
from mathops._distance.rows import Rows
from mathops._distance.run import store_distances

FLOAT64 = np.dtype(np.float64)


@pytest.mark.parametrize(
    "fields, message",
    [
        ({"core": "squares"}, "no core 'squares'"),
        ({"core": "canberra", "half_box": np.ones(1)}, "no core 'canberra'"),
        ({"core": "quadratic"}, "no core 'quadratic'"),
        ({"core": "minimum"}, "'minimum' that can redo"),
        ({"core": "square", "value": "root"}, "no value 'root'"),
        ({"core": "square", "value": "root", "form": Form("deferred")}, "no value 'root'"),
        ({"core": "square", "form": Form("counts")}, "'norm' in the form 'counts'"),
    ],
)
def test_what_the_registry_lacks_is_an_error(fields, message):
    with pytest.raises(ValueError, match=message):
        Kernel(KernelSpec(FLOAT64, **fields))


def test_unknown_preparation():
    with pytest.raises(ValueError, match="no preparation 'units'"):
        prepare.prepare(Kernel(KernelSpec(FLOAT64, "square")), "units", np.ones((2, 2)), 1)


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("count", [4, 60])
def test_a_new_line_in_the_table_is_followed(monkeypatch, rng, storage, count):
    chord = metrics.Metric("chord", "", "power", preparation="unit", parameters=(), p=2.0)
    monkeypatch.setitem(metrics._BY_ANY_NAME, "chord", chord)
    X = rng.random((count, 12))
    expected = np.sqrt(2 * reference.pdist(X, "cosine"))
    assert_allclose(mathops.pdist(storage(X), "chord"), expected, rtol=1e-13)


@pytest.mark.parametrize("metric", ["correlation", "jaccard", "jensenshannon"])
def test_rows_are_prepared_once(monkeypatch, rng, metric):
    X, prepared = rows_for(metric, rng, 30, 20), []
    for name in ("prepare", "pack_bits"):
        step = getattr(prepare, name)
        monkeypatch.setattr(
            prepare, name, lambda *args, step=step: prepared.append(len(args[-2])) or step(*args)
        )
    pairs = read_pairs("matrix", {"X": X}, metric, {}, None, None)
    for count in (1, 2):
        out = np.empty((count, 30))
        store_distances(pairs.with_sides(Rows(X[:count]), pairs.b), out, None, None)
        assert_allclose(out, reference.cdist(X[:count], X, metric), atol=1e-7)
    assert prepared == [1, 30, 2]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("metric", metrics.METRICS)
def test_paired_rows_do_not_depend_on_the_others(rng, metric, storage, dtype):
    X = rows_for(metric, rng, 24, 19, dtype)
    X[4:8] = np.abs(X[4:8].round())
    X[8:12] = np.abs(X[8:12])
    X[12] *= 1e-20
    X[14, 0] = 1.5
    params = params_for(metric, rng, X.shape[1], weighted=dtype is np.float32)
    together = mathops.rowdist(storage(X[::2]), storage(X[1::2]), metric, **params)
    alone = [
        mathops.rowdist(storage(a), storage(b), metric, **params)
        for a, b in X.reshape(12, 2, 1, -1)
    ]
    assert_array_equal(together, np.ravel(alone))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("width", [9, 15, 16, 17, 64, 65, 128, 129, 256, 257, 1030])
def test_one_row_against_many_has_the_bits_of_paired_rows(target, rng, width, dtype):
    """The row loop then takes four pairs at a time."""
    B = rng.standard_normal((11, width)).astype(dtype)
    B[5, -1], B[6, 0] = np.nan, np.inf
    row, w = B[:1] + 1, rng.random(width)
    cases = [("minkowski", {"p": p}) for p in (1, 2, 3, np.inf, -np.inf)]
    for metric, params in [*cases, ("euclidean", {"w": w}), ("cosine", {}), ("hamming", {"w": w})]:
        paired = mathops.rowdist(row.repeat(len(B), axis=0), B, metric, **params)
        assert_array_equal(mathops.rowdist(row, B, metric, **params), paired)


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cityblock"])
@pytest.mark.parametrize("size", [3, 4, 5, 32, 33, 70])
def test_pairs_that_are_redone_together(target, fast_forms, rng, metric, size):
    X = rng.standard_normal((size + 200, 40))
    X[:size] = 5 + 1e-6 * X[:size]
    X[1], X[:size, 0] = X[0], 0
    X[2] = X[0] + 1e-170 * np.eye(40)[0]  # its square underflows, so this one is redone alone
    i, j = np.indices((size, size)).reshape(2, -1)
    found = mathops.cdist(X, X, metric)
    assert fast_forms & {"overlap of dot", "overlap of minimum"}
    assert_array_equal(found[i, j], mathops.rowdist(X[i], X[j], metric))
