"""Every public way to give rows and a metric, each as a function of two sets.

A function of one set gets the second. Each returns an array that depends on all its distances.
"""

import numpy as np
import pytest

import mathops


def lazy(name, *sets, **options):
    dask = pytest.importorskip("dask")
    function = getattr(pytest.importorskip("mathops.dask"), name)
    return dask.compute(function(*sets, **options), scheduler="sync")[0]


def transformer(name, metric=None, settings=None, **params):
    kind = getattr(pytest.importorskip("mathops.sklearn"), name)
    return kind(metric=metric or "euclidean", metric_params=params, **settings)


def by_index(A, B, **options):
    return mathops.NeighborIndex(B, **options).kneighbors(A, k=2)[0]


STORING = {
    "cdist": mathops.cdist,
    "cdist, planned": lambda A, B, **options: mathops.cdist(A, B, workers=2, **options),
    "rowdist": mathops.rowdist,
    "dask.cdist": lambda A, B, **options: lazy("cdist", A, B, **options),
}
SEARCHING = {
    "kneighbors": lambda A, B, **options: mathops.kneighbors(A, B, k=2, **options)[0],
    "radius_neighbors": lambda A, B, **options: mathops.radius_neighbors(
        A, B, radius=np.inf, **options
    ).toarray(),
    "NeighborIndex": by_index,
    "dask.kneighbors": lambda A, B, **options: lazy("kneighbors", A, B, k=2, **options)[0],
    "dask.radius_neighbors": lambda A, B, **options: lazy(
        "radius_neighbors", A, B, radius=np.inf, **options
    ).toarray(),
}
HISTOGRAM = {
    "distance_histogram": lambda A, B, **options: mathops.distance_histogram(
        A, B, bins=np.geomspace(1e-3, 1e3, 500), **options
    )
}
PDIST = {
    "pdist": lambda A, B, **options: mathops.pdist(B, **options),
    "dask.pdist": lambda A, B, **options: lazy("pdist", B, **options),
}
CLUSTERING = {
    "linkage": lambda A, B, **options: mathops.linkage(B, "average", **options),
    "silhouette_samples": lambda A, B, **options: mathops.silhouette_samples(
        B, np.arange(np.shape(B)[0]) % 2, **options
    ),
}
TRANSFORMER = {
    "KNeighborsTransformer": lambda A, B, **options: (
        transformer("KNeighborsTransformer", settings={"n_neighbors": 1}, **options)
        .fit_transform(B)
        .toarray()
    )
}
TWO_SETS = STORING | SEARCHING | HISTOGRAM
ONE_SET = PDIST | CLUSTERING
ALL = TWO_SETS | ONE_SET


def each(calls):
    return pytest.mark.parametrize("call", calls.values(), ids=calls)
