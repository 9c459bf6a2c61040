"""The transformers and the manual's graphs, against scikit-learn on the raw data."""

import numpy as np
import pandas as pd
import pytest
import reference
import scipy.sparse as sp
from memory import peak_bytes, resize_is_traced_twice
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import base, cluster, manifold, model_selection, neighbors, pipeline
from sklearn.utils.estimator_checks import check_estimator

import mathops
from mathops._distance.metrics import METRICS
from mathops.sklearn import KNeighborsTransformer, RadiusNeighborsTransformer

TRANSFORMERS = [KNeighborsTransformer, RadiusNeighborsTransformer]
GIVEN = {"metric": "precomputed"}


@pytest.fixture
def X(rng):
    """Three clusters that touch."""
    return rng.standard_normal((150, 4)) + 2.5 * np.eye(4)[np.arange(150) % 3]


@pytest.mark.parametrize("transformer", TRANSFORMERS)
def test_scikit_learns_checks(transformer):
    results = check_estimator(transformer(), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 30


def assert_same_graph(ours, theirs):
    assert (type(ours), ours.dtype, ours.shape) == (type(theirs), theirs.dtype, theirs.shape)
    assert_array_equal(ours.indptr, theirs.indptr)
    assert_array_equal(ours.sorted_indices().indices, theirs.sorted_indices().indices)
    assert_allclose(ours.data, theirs.data, atol=1e-6)  # so they are in the same order too


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
@pytest.mark.parametrize("transformer", TRANSFORMERS)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"p": 3},
        {"metric": "manhattan"},
        {"metric": "infinity"},
        {"metric": "cosine"},
        {"metric_params": {"w": np.arange(1.0, 5)}},
        {"metric": lambda u, v: np.abs(u - v).max()},
    ],
)
def test_graphs_are_scikit_learns(X, transformer, mode, options):
    ours = transformer(mode=mode, **options)
    theirs = getattr(neighbors, transformer.__name__)(mode=mode, **options)
    assert_same_graph(ours.fit_transform(X[:60]), theirs.fit_transform(X[:60]))
    assert_same_graph(ours.transform(X[60:90]), theirs.transform(X[60:90]))
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())


@pytest.mark.parametrize("fitted", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("queried", [np.asarray, sp.csr_matrix])
def test_rows_of_zeros_are_at_a_cosine_distance_of_one(X, fitted, queried):
    X[::9] = 0
    ours = RadiusNeighborsTransformer(radius=1.2, metric="cosine")
    theirs = neighbors.RadiusNeighborsTransformer(radius=1.2, metric="cosine")
    assert_same_graph(ours.fit_transform(fitted(X)), theirs.fit(X).transform(X.copy()))
    assert_same_graph(ours.transform(queried(X[:20])), theirs.transform(X[:20]))


def assert_graph_of(metric, X, **params):
    fitted = KNeighborsTransformer(metric=metric, metric_params=params)
    right = np.sort(mathops.cdist(X, X, metric, **params))[:, :6]
    assert_allclose(fitted.fit_transform(X).data.reshape(right.shape), right, atol=1e-12)
    assert_allclose(fitted.transform(X[:9]).data.reshape(9, 6), right[:9], atol=1e-12)


@pytest.mark.parametrize("metric", sorted(set(METRICS) - {"dice"}))
def test_every_metric(rng, metric):
    assert_graph_of(metric, rng.random((30, 2)), **reference.params_for(metric, rng, 2))


@pytest.mark.parametrize("metric", ["dice", "jaccard", "hamming"])
def test_packed_bits(rng, metric):
    assert_graph_of(metric, rng.integers(256, size=(30, 8), dtype=np.uint8), packed_bits=64)


def test_a_table_with_text_and_gaps(rng):
    table = pd.DataFrame({"size": rng.random(30), "kind": rng.choice(["a", "b", "c"], 30)})
    table.loc[3, "size"] = np.nan
    assert_graph_of("gower", table)
    assert_graph_of("gower", table.to_numpy().tolist(), categorical=[False, True])


def test_large_integers_stay_apart(rng):
    table = pd.DataFrame({"hash": 2**60 + rng.integers(9, size=30), "half": np.arange(30) % 2 / 2})
    assert_graph_of("hamming", table)


def through(transformer, estimator, X):
    return pipeline.make_pipeline(transformer, estimator).fit(X)[-1]


def assert_same_embedding(ours, theirs):
    assert_allclose(mathops.pdist(ours), mathops.pdist(theirs), atol=1e-6)


def test_isomap(X):
    graph, options = KNeighborsTransformer(n_neighbors=8), {"eigen_solver": "dense"}
    ours = through(graph, manifold.Isomap(n_neighbors=8, **GIVEN, **options), X)
    assert_same_embedding(
        ours.embedding_, manifold.Isomap(n_neighbors=8, **options).fit_transform(X)
    )


def test_tsne(X):
    options = {"perplexity": 5, "init": "random", "random_state": 0, "max_iter": 250, "n_jobs": 1}
    X = np.round(X * 2**10)  # squared distances that float32 holds, so that no rounding can differ
    ours = through(KNeighborsTransformer(n_neighbors=16), manifold.TSNE(**GIVEN, **options), X[:60])
    assert_allclose(ours.embedding_, manifold.TSNE(**options).fit_transform(X[:60]))


def test_spectral_clustering(X):
    options = {"n_clusters": 3, "n_neighbors": 10, "random_state": 0}
    given = cluster.SpectralClustering(affinity="precomputed_nearest_neighbors", **options)
    ours = through(KNeighborsTransformer(n_neighbors=10), given, X)
    theirs = cluster.SpectralClustering(affinity="nearest_neighbors", **options).fit(X)
    assert_array_equal(ours.labels_, theirs.labels_)


def test_dbscan(X):
    X[1] = X[0]
    ours = through(RadiusNeighborsTransformer(radius=1.1), cluster.DBSCAN(1.1, **GIVEN), X)
    assert_array_equal(ours.labels_, cluster.DBSCAN(1.1).fit_predict(X))
    assert len(set(ours.labels_)) > 2


def test_radius_classifier(X):
    labels, kind = np.arange(len(X)) % 3, neighbors.RadiusNeighborsClassifier
    ours = pipeline.make_pipeline(RadiusNeighborsTransformer(radius=2), kind(2, **GIVEN))
    assert_array_equal(ours.fit(X, labels).predict(X), kind(2).fit(X, labels).predict(X))


def test_local_outlier_factor(X):
    ours = through(KNeighborsTransformer(n_neighbors=20), neighbors.LocalOutlierFactor(**GIVEN), X)
    theirs = neighbors.LocalOutlierFactor().fit(X)
    assert_allclose(ours.negative_outlier_factor_, theirs.negative_outlier_factor_)


def test_grid_search(X):
    y, grid = np.arange(len(X)) % 3, {"vote__n_neighbors": [1, 9]}

    def scores(*steps):
        search = model_selection.GridSearchCV(pipeline.Pipeline(steps), grid, cv=2)
        return search.fit(X, y).cv_results_["mean_test_score"]

    graph = "graph", base.clone(KNeighborsTransformer(n_neighbors=9))
    ours = scores(graph, ("vote", neighbors.KNeighborsClassifier(**GIVEN)))
    assert_array_equal(ours, scores(("vote", neighbors.KNeighborsClassifier())))


def test_joblib(X, tmp_path):
    import joblib

    fitted = KNeighborsTransformer().fit(X)
    joblib.dump(fitted, tmp_path / "graph")
    assert_same_graph(joblib.load(tmp_path / "graph", "r").transform(X), fitted.transform(X))


def test_bad_parameters(X):
    for transformer, message in [
        (KNeighborsTransformer(mode="weights"), "mode must"),
        (KNeighborsTransformer(n_neighbors=0), "n_neighbors must"),
        (KNeighborsTransformer(n_neighbors=150), "needs 151 fitted rows"),
        (RadiusNeighborsTransformer(radius=-1), "radius must"),
        (RadiusNeighborsTransformer(algorithm="fastest"), "algorithm must"),
        (KNeighborsTransformer(leaf_size=0), "leaf_size must"),
        (KNeighborsTransformer(n_jobs=0), "n_jobs must"),
    ]:
        with pytest.raises(ValueError, match=message):
            transformer.fit_transform(X)


class TestGraphsOfTheFunctions:
    """The manual's recipe for ``metric="precomputed"``, without the transformers."""

    @pytest.fixture
    def graph(self, X):
        graph = mathops.radius_neighbors(X, radius=4, include_self=True)
        return neighbors.sort_graph_by_row_values(graph, warn_when_not_sorted=False)

    def test_nearest_neighbors(self, X, graph):
        ours = neighbors.NearestNeighbors(**GIVEN).fit(graph).kneighbors()
        assert_allclose(ours, neighbors.NearestNeighbors().fit(X).kneighbors())

    def test_local_outlier_factor(self, X, graph):
        ours = neighbors.LocalOutlierFactor(5, **GIVEN).fit(graph).negative_outlier_factor_
        assert_allclose(ours, neighbors.LocalOutlierFactor(5).fit(X).negative_outlier_factor_)

    def test_isomap(self, X, graph):
        options = {"n_neighbors": 8, "eigen_solver": "dense"}
        ours = manifold.Isomap(**GIVEN, **options).fit_transform(graph)
        assert_same_embedding(ours, manifold.Isomap(**options).fit_transform(X))


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
def test_a_distance_of_nan_is_no_entry(mode):
    X = [[1, 2, 4], [5, 5, 5], [1, 3, 4]]
    step = KNeighborsTransformer(mode=mode, n_neighbors=2, metric="correlation")
    for graph in step.fit_transform(X), step.transform(X):
        assert (graph.indptr.tolist(), graph.indices.tolist()) == ([0, 2, 2, 4], [0, 2, 2, 0])


@pytest.mark.parametrize("transformer", TRANSFORMERS)
def test_scikit_learns_tuning_arguments(X, transformer):
    theirs = getattr(neighbors, transformer.__name__)(algorithm="kd_tree", leaf_size=5, n_jobs=-999)
    ours = base.clone(transformer(**theirs.get_params()))
    assert ours.get_params() == theirs.get_params()
    assert_same_graph(ours.fit_transform(X), theirs.fit_transform(X))


def test_a_number_as_the_metric(X):
    graph = KNeighborsTransformer(metric=3).fit_transform(X)
    assert_same_graph(graph, KNeighborsTransformer(p=3).fit_transform(X))


def test_no_matrix_where_scipy_would_warn_of_one(monkeypatch, X):
    monkeypatch.setattr("scipy.__version__", "2.0.0")
    assert type(KNeighborsTransformer().fit_transform(X)) is sp.csr_array


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_graph_is_not_held_twice(rng, dtype, mode):
    A, B = rng.random((20_001, 2), dtype), rng.random((31, 2), dtype)
    right = np.argsort(mathops.rowdist(A[:, np.newaxis], B), kind="stable")

    def check(step, is_sorted):
        step, graphs = step.set_params(mode=mode, n_jobs=1).fit(B), []
        peak = peak_bytes(lambda: graphs.append(step.transform(A)))
        if resize_is_traced_twice() and isinstance(step, KNeighborsTransformer):
            peak -= graphs[0].indices.nbytes  # they were narrowed in place
        assert peak < 1.6 * 12 * graphs[0].nnz
        found = graphs[0].indices.reshape(len(A), -1)
        assert_array_equal(found, (right if is_sorted else np.sort(right))[:, : found.shape[1]])

    check(KNeighborsTransformer(n_neighbors=30), is_sorted=True)
    check(RadiusNeighborsTransformer(radius=2), is_sorted=mode == "distance")
