"""Record the installed mathops' signatures and pickles, for ``tests/package/test_release.py``.

python tools/record_release.py COMMIT
"""

import inspect
import json
import pickle
import pkgutil
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

import mathops
import mathops.dask
import mathops.sklearn

FOLDER = Path(__file__).parents[1] / "tests" / "released"
MODULES = [mathops, mathops.sparse, mathops.dask, mathops.sklearn]
METHODS = ["mathops.NeighborIndex.kneighbors", "mathops.NeighborIndex.radius_neighbors"]


def parameters_of(function: Any) -> list[tuple[str, str, str | None]]:
    return [
        (p.name, p.kind.name, None if p.default is p.empty else repr(p.default))
        for p in inspect.signature(function).parameters.values()
    ]


def fitted_transformers() -> dict[str, Any]:
    """Pickle some fitted transformers, each with queries and the graph that it gives them."""
    rows = np.random.default_rng(0).standard_normal((12, 3))
    nearest = mathops.sklearn.KNeighborsTransformer
    within = mathops.sklearn.RadiusNeighborsTransformer
    kinds = {
        "nearest": (nearest(n_neighbors=2, p=3, n_jobs=1), rows),
        "within": (within(radius=1.5, mode="connectivity"), rows),
        "zero rows": (nearest(n_neighbors=2, metric="cosine"), rows.clip(0)),
        "sparse": (within(radius=0.4, metric="cosine"), scipy.sparse.csr_array(rows.clip(0))),
        "frame": (nearest(n_neighbors=2), pd.DataFrame(rows, columns=list("abc"))),
    }
    stored = {}
    for kind, (step, X) in kinds.items():
        queries = X.toarray() if scipy.sparse.issparse(X) else np.asarray(X)
        graph = step.fit(X).transform(X).toarray()
        stored[kind] = pickle.dumps(step, 4), queries.tolist(), graph.tolist()
    return stored


def fitted_clusterers() -> dict[str, Any]:
    """Pickle some fitted clusterers, each with its rows and its fitted attributes."""
    rows = np.random.default_rng(0).standard_normal((24, 2)) + 9 * (np.arange(24) % 2)[:, None]
    gaps = np.vstack([rows, [[np.nan, 0], [np.inf, 0]]])
    kinds = {
        "dbscan": (mathops.sklearn.DBSCAN(1.5, metric="minkowski", p=3), rows),
        "frame": (mathops.sklearn.DBSCAN(1.0), pd.DataFrame(rows, columns=list("ab"))),
        "hdbscan": (mathops.sklearn.HDBSCAN(3, store_centers="both"), gaps),
    }
    stored = {}
    for kind, (model, X) in kinds.items():
        names = [name for name in vars(model.fit(X)) if name.endswith("_")]
        fitted = {name: np.asarray(getattr(model, name)).tolist() for name in names}
        cut = model.dbscan_clustering(1.0).tolist() if kind == "hdbscan" else None
        stored[kind] = pickle.dumps(model, 4), np.asarray(X).tolist(), fitted, cut
    results = mathops.dbscan(rows, 1.5), mathops.hdbscan(rows)
    return {"estimators": stored, "rows": rows.tolist(), "results": pickle.dumps(results, 4)}


def record(commit: str) -> None:
    names = [f"{module.__name__}.{name}" for module in MODULES for name in module.__all__]
    lines = [
        f' "{name}": {json.dumps(parameters_of(found))}'
        for name in names + METHODS
        if callable(found := pkgutil.resolve_name(name))
    ]
    (FOLDER / f"{commit}-signatures.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")

    count = mathops.positive_negative_pair
    results = {
        "mismatch": mathops.mismatch([[1.0, 2], [3, 5]], [[1, 2], [4, 5]]),
        "total": count([1, 3, 2], [1, 2, 3]),
        "weighted": count([1, 2], [1, 2], weight=[1, 2]),
        "per_query": count([1, 2, 2, 1], [1, 2, 1, 2], ["a", "a", "b", "b"], per_query=True),
    }
    (FOLDER / f"{commit}-results.pickle").write_bytes(pickle.dumps(results, protocol=4))
    (FOLDER / f"{commit}-transformers.pickle").write_bytes(pickle.dumps(fitted_transformers(), 4))
    (FOLDER / f"{commit}-clusterers.pickle").write_bytes(pickle.dumps(fitted_clusterers(), 4))


if __name__ == "__main__":
    record(sys.argv[1])
