"""The estimators `DBSCAN` and `HDBSCAN`, against scikit-learn's own, and their pickles."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import scipy.spatial.distance as sd
from naive_density import assert_hdbscan_tree
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import base, cluster
from sklearn.metrics import adjusted_rand_score, pairwise_distances
from sklearn.utils.estimator_checks import check_estimator

import mathops
from mathops.sklearn import DBSCAN, HDBSCAN, _clusterers

STORED = sorted((Path(__file__).parents[1] / "released").glob("*clusterers*.pickle"))


@pytest.fixture
def X(rng):
    """Three clusters, in different directions."""
    return rng.standard_normal((120, 3)) + 8 * np.eye(3)[np.arange(120) % 3]


def dense(x):
    return x.toarray() if sp.issparse(x) else x


@pytest.mark.parametrize("kind", [DBSCAN, HDBSCAN])
def test_scikit_learns_checks_and_arguments(kind):
    results = check_estimator(kind(), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 30
    ours, theirs = kind().get_params(), getattr(cluster, kind.__name__)().get_params()
    assert ours | {"copy": None} == theirs | {"copy": None}


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array, sp.coo_matrix])
@pytest.mark.parametrize(
    "options",
    [
        {"eps": 1},
        {"eps": 1, "p": 1, "algorithm": "brute", "leaf_size": 3, "n_jobs": -99},
        {"eps": 1.5, "metric": "minkowski", "p": 1},
        {"eps": 0.005, "metric": "cosine"},
        {"eps": 1, "metric": "cosine", "min_samples": 100},
        {"eps": 1e-3},
    ],
    ids=str,
)
def test_dbscan_is_scikit_learns(rng, X, storage, options):
    X[:7], weights = 0, rng.integers(3, size=len(X))
    weights[:7] = 0
    ours = DBSCAN(**options).fit(storage(X), sample_weight=weights)
    theirs = cluster.DBSCAN(**options).fit(storage(X), sample_weight=weights)
    assert_array_equal(ours.labels_, theirs.labels_)
    assert_array_equal(ours.core_sample_indices_, theirs.core_sample_indices_)
    assert_array_equal(dense(ours.components_), dense(theirs.components_), strict=True)


def test_precomputed(X):
    distances = pairwise_distances(X)
    assert_array_equal(
        HDBSCAN(metric="precomputed").fit_predict(distances), HDBSCAN().fit_predict(X)
    )
    np.fill_diagonal(distances, 0.5)
    assert_array_equal(
        DBSCAN(1, metric="precomputed").fit_predict(distances), DBSCAN(1).fit_predict(X)
    )
    assert (distances.diagonal() == 0.5).all()


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("metric, zero_rows", [("euclidean", 0), ("cosine", 6), ("cosine", 20)])
def test_hdbscan_is_scikit_learns(X, storage, metric, zero_rows):
    """With one sample no merges tie, but for the rows of zeros."""
    X[:zero_rows] = 0
    options = {"min_cluster_size": 25, "min_samples": 1, "metric": metric, "store_centers": "both"}
    ours, theirs = HDBSCAN(**options).fit(storage(X)), cluster.HDBSCAN(copy=True, **options).fit(X)
    rest = slice(zero_rows, None)
    assert adjusted_rand_score(ours.labels_[rest], theirs.labels_[rest]) == 1
    assert_allclose(ours.probabilities_[rest], theirs.probabilities_[rest])
    if not zero_rows:
        assert_allclose(ours.centroids_[ours.labels_], theirs.centroids_[theirs.labels_])
        assert_array_equal(ours.medoids_[ours.labels_], theirs.medoids_[theirs.labels_])
    for cut in np.array([0.002, 0.9, 1.1]):
        found, right = ours.dbscan_clustering(cut, 3), theirs.dbscan_clustering(cut, 3)
        assert adjusted_rand_score(found, right) == 1
        assert_array_equal(found < 0, right < 0)


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array, pd.DataFrame])
def test_hdbscan_labels_rows_that_are_not_finite(X, storage):
    clean = HDBSCAN(store_centers="both").fit(X[4:])
    X[:4, :2] = [np.inf, 0], [0, np.nan], [np.nan, np.inf], [np.inf, -np.inf]
    model = HDBSCAN(store_centers="both").fit(storage(X))
    assert_array_equal(model.labels_, [-2, -3, -3, -2, *clean.labels_])
    assert_allclose(model.probabilities_, [0, np.nan, np.nan, 0, *clean.probabilities_])
    assert_array_equal(model.dbscan_clustering(1), [-2, -3, -3, -2, *clean.dbscan_clustering(1)])
    assert_allclose(model.centroids_, clean.centroids_)
    assert_array_equal(model.medoids_, clean.medoids_)


def test_metrics_for_missing_values_keep_their_rows(X):
    X[0, 1], X[1, 0] = np.nan, np.inf
    labels = HDBSCAN(10, metric="nan_euclidean").fit_predict(X)
    assert labels[:2].tolist() == [labels[3], -2]
    table = pd.DataFrame({"age": [20, 21, 22, 60, None, 61], "town": list("aaabbb")})
    for model in DBSCAN(0.1, min_samples=3, metric="gower"), HDBSCAN(3, metric="gower"):
        assert model.fit_predict(table).tolist() == [0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    "zero_rows, min_samples, is_padded",
    [(1, 1, False), (2, 9, False), (50, 51, False), (9, 90, True), (119, 2, True)],
)
def test_rows_of_zeros_gain_columns_only_where_they_move_core_distances(
    rng, monkeypatch, storage, zero_rows, min_samples, is_padded
):
    X = rng.standard_normal((120, 3)) + 8 * np.eye(3)[np.arange(120) % 3] - 8 / 3
    X[rng.permutation(120)[:zero_rows]], widths = 0, []
    monkeypatch.setattr(
        _clusterers,
        "hdbscan",
        lambda rows, **options: widths.append(rows.shape[1]) or mathops.hdbscan(rows, **options),
    )
    model = HDBSCAN(5, min_samples, metric="cosine", store_centers="medoid").fit(storage(X))
    distances = pairwise_distances(X, metric="cosine")
    assert_hdbscan_tree(model._linkage, distances, min_samples, atol=1e-14)
    assert (max(widths) > 3) == is_padded
    assert is_padded or (model.labels_[~X.any(axis=1)] == -1).all()


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis", "nan_euclidean"])
def test_centres_are_those_of_the_clusters_own_distances(X, metric):
    """The last column is constant in each cluster, which so has no variances of its own."""
    X = np.c_[X, np.arange(len(X)) % 3]
    X[::7, 0] += np.nan if metric == "nan_euclidean" else 0
    model = HDBSCAN(20, 3, metric=metric, store_centers="both").fit(X)
    distances = sd.squareform(mathops.pdist(X, metric))
    assert len(model.medoids_) == 3
    for label, (centroid, medoid) in enumerate(zip(model.centroids_, model.medoids_, strict=True)):
        members = np.flatnonzero(model.labels_ == label)
        rows, weights = X[members], model.probabilities_[members]
        assert_allclose(centroid, np.ma.average(np.ma.masked_invalid(rows), 0, weights))
        assert_array_equal(medoid, rows[(distances[np.ix_(members, members)] @ weights).argmin()])


def test_packed_rows_have_no_centres():
    model = HDBSCAN(metric="hamming", metric_params={"packed_bits": 72}, store_centers="both")
    with pytest.raises(ValueError, match="unpackbits"):
        model.fit(np.eye(9, dtype=np.uint8))


def test_no_clusters_have_no_centres(X):
    model = HDBSCAN(len(X), store_centers="both").fit(X)
    assert model.centroids_.shape == model.medoids_.shape == (0, 3)


def test_an_error_says_how_it_counts_rows(X):
    X[0, 0], X[9] = np.nan, 1
    with pytest.raises(ValueError, match=r"(?s)row 8 is constant.*do not count the rows"):
        HDBSCAN(metric="correlation").fit(X)


@pytest.mark.parametrize(
    "model, message",
    [
        (DBSCAN(metric="precomputed"), "no sparse precomputed graph"),
        (HDBSCAN(metric="precomputed"), "no sparse precomputed graph"),
        (HDBSCAN(alpha=2), "alpha must be 1"),
        (HDBSCAN(store_centers="mean"), "store_centers must be"),
        (HDBSCAN(store_centers="both", metric="gower"), "store_centers needs rows of numbers"),
        (DBSCAN(algorithm="grid"), "algorithm must be"),
        (DBSCAN(eps=-1), "eps must be"),
        (HDBSCAN(n_jobs=0), "n_jobs must not be 0"),
    ],
    ids=str,
)
def test_refused(model, message):
    with pytest.raises((TypeError, ValueError), match=message):
        model.fit(sp.eye_array(9, format="csr"))


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.stem)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_stored_ones_open_whole(path):
    stored = pickle.loads(path.read_bytes())
    for data, rows, fitted, cut in stored["estimators"].values():
        model = pickle.loads(data)
        for name, value in fitted.items():
            assert_array_equal(getattr(model, name), value)
        assert cut is None or model.dbscan_clustering(1.0).tolist() == cut
        assert base.clone(model).fit_predict(rows).tolist() == fitted["labels_"]
    results = mathops.dbscan(stored["rows"], 1.5), mathops.hdbscan(stored["rows"])
    for old, new in zip(pickle.loads(stored["results"]), results, strict=True):
        assert type(old) is type(new)
        assert_array_equal(old.labels, new.labels)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_the_state_is_that_of_its_version():
    """If this fails, raise the version and add a fixture, as the module's docstring says."""
    path = STORED[0].with_name(f"clusterers-format-{_clusterers.VERSION}.pickle")
    for data, rows, _, _ in pickle.loads(path.read_bytes())["estimators"].values():
        old = pickle.loads(data)
        new = base.clone(old).fit(
            pd.DataFrame(rows, columns=getattr(old, "feature_names_in_", None))
        )
        assert vars(new).keys() == vars(old).keys()
        assert pickle.dumps(new).count(b"mathops.") == 1  # its own class


def test_a_later_format_is_refused(X, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(_clusterers, "VERSION", _clusterers.VERSION + 1)
        data = pickle.dumps(HDBSCAN().fit(X))
    with pytest.raises(ValueError, match="upgrade mathops"):
        pickle.loads(data)
