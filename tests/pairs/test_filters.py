"""Labels and first limits, which every producer must honour, against a masked matrix."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from search_checks import neighbors_at, paired_matrix, probe, read_search
from ways import PRODUCERS

from mathops._neighbors.cpu.nearest import find_nearest
from mathops._pairs.search import Labels


def clusters_for(way, rng, count):
    """Return rows that suit a producer, their options, and each row's cluster."""
    clusters = rng.integers(6, size=count)
    if way == "bit slices":
        X = (rng.random((6, 90)) < 0.2)[clusters] ^ (rng.random((count, 90)) < 0.05)
        return X, {"metric": "jaccard"}, clusters
    X = 5 * rng.standard_normal((6, 12))[clusters] + rng.standard_normal((count, 12))
    X[:40], X[40], X[41, 0] = X[rng.integers(2, size=40)], np.nan, np.inf
    if way == "inverted index":
        X = sp.csr_array(np.where(rng.random(X.shape) < 0.2, X, 0))
    return X, {}, clusters


@pytest.mark.parametrize("k", [1, 7, 60])
@pytest.mark.parametrize("has_radii", [False, True])
@pytest.mark.parametrize("way", PRODUCERS)
def test_nearest_with_another_label(target, eager_threads, rng, way, has_radii, k):
    X, options, labels = clusters_for(way, rng, 330)
    labels[::50] = 6
    matrix = paired_matrix(X, X, **options)
    matrix[labels[:, np.newaxis] == labels] = np.nan
    radii = None
    if has_radii:  # each falls on a distance
        radii = np.nan_to_num(
            np.sort(matrix)[np.arange(330), rng.integers(2 * k, size=330)], nan=1, posinf=np.inf
        )
        matrix[matrix > radii[:, np.newaxis]] = np.nan
    expected = neighbors_at(matrix, np.argsort(matrix, axis=1, kind="stable")[:, :k])

    search = read_search(X, workers=3, **options)._replace(
        labels=Labels(labels, labels), radii=radii
    )
    for queries in np.arange(330), np.arange(3, 330, 7):
        found = np.empty((len(queries), k)), np.empty((len(queries), k), np.intp)
        find_nearest(
            search if len(queries) == 330 else search.take(queries), *found, [PRODUCERS[way]]
        )
        assert_array_equal(found, [part[queries] for part in expected])


@pytest.mark.parametrize("way", ["tree", "screen"])
def test_nodes_and_cells_of_a_querys_own_label_are_skipped(rng, way):
    X = rng.standard_normal((3000, 8))
    X[2900:] += 100
    labels = (np.arange(3000) >= 2900).astype(np.int64)
    tested = probe(PRODUCERS[way], X, labels=Labels(labels, labels))[:, 1]
    assert np.median(tested) < 500
