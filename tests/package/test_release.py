"""What each release offered still works: its signatures, and the objects that users pickled.

``tests/released/`` has some files for each release, named by its commit. They are written
once, by ``tools/record_release.py``, and never changed.
"""

import inspect
import json
import pickle
import pkgutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mathops

RELEASED = Path(__file__).parents[1] / "released"
SIGNATURES = {
    f"{path.stem}-{name}": (name, parameters)
    for path in sorted(RELEASED.glob("*.json"))
    for name, parameters in json.loads(path.read_text()).items()
}


# The old and the new value of each default that was corrected, with a step in the changelog.
CORRECTED_DEFAULTS = {("positive_negative_pair", "column"): ("0", "None")}


def find(name):
    for extra in "dask", "sklearn":
        if name.startswith(f"mathops.{extra}."):
            pytest.importorskip(extra)
    return pkgutil.resolve_name(name)


def breaks(function, released):
    """List the parameters through which a call written for the release could now fail."""
    now = inspect.signature(function).parameters
    broken = []
    for position, (name, kind, default) in enumerate(released):
        old, new = CORRECTED_DEFAULTS.get((function.__name__, name), (None, None))
        default = new if default == old else default
        if (
            name not in now
            or default not in (None, repr(now[name].default))
            or (
                kind == "POSITIONAL_OR_KEYWORD"
                and (list(now).index(name) != position or now[name].kind.name != kind)
            )
        ):
            broken.append(name)
    for name in now.keys() - {name for name, _, _ in released}:
        if now[name].default is inspect.Parameter.empty and "VAR" not in now[name].kind.name:
            broken.append(name)
    return broken


@pytest.mark.parametrize("name, released", SIGNATURES.values(), ids=SIGNATURES)
def test_signature(name, released):
    assert breaks(find(name), released) == []


@pytest.mark.parametrize(
    "changed",
    [
        lambda y=1, x=0: None,
        lambda x: None,
        lambda x, y=2: None,
        lambda x, *, y=1: None,
        lambda x, y=1, *, z: None,
    ],
)
def test_a_changed_signature_is_noticed(changed):
    released = [("x", "POSITIONAL_OR_KEYWORD", None), ("y", "POSITIONAL_OR_KEYWORD", "1")]
    assert not breaks(lambda x, y=1, z=0: None, released)
    assert breaks(changed, released)


@pytest.mark.parametrize("path", sorted(RELEASED.glob("*-results.pickle")), ids=lambda p: p.stem)
def test_pickled_results(path):
    stored = pickle.loads(path.read_bytes())
    assert stored["mismatch"] == mathops.Mismatch(1, 4, (1, 0), 1.0, 0.25)

    total = stored["total"] + mathops.positive_negative_pair([1, 2], [1, 2])
    assert (total.positive, total.negative, total.neutral) == (3, 1, 0)
    assert stored["weighted"].positive == 1.5

    per_query = stored["per_query"]
    assert type(per_query) is mathops.PairCounts
    assert per_query.query_id.tolist() == ["a", "b"]
    assert_array_equal((per_query + per_query).positive, np.array([2, 0]), strict=True)


TRANSFORMERS = {
    f"{path.stem}-{kind}": entry
    for path in sorted(RELEASED.glob("*-transformers.pickle"))
    for kind, entry in pickle.loads(path.read_bytes()).items()
}


@pytest.mark.parametrize("data, queries, graph", TRANSFORMERS.values(), ids=TRANSFORMERS)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_pickled_transformers(data, queries, graph):
    step = pickle.loads(data)
    if hasattr(step, "feature_names_in_"):
        queries = pytest.importorskip("pandas").DataFrame(queries, columns=step.feature_names_in_)
    assert_allclose(step.transform(queries).toarray(), graph, atol=1e-12)
    refitted = find("sklearn.clone")(step).fit(queries)
    assert_allclose(refitted.transform(queries).toarray(), graph, atol=1e-12)


@pytest.mark.parametrize("module", ["mathops", "mathops.sparse", "mathops.dask", "mathops.sklearn"])
def test_public_names_report_a_public_module(module):
    """Pickles and task graphs store this name, so it must not follow the private layout."""
    for name in find(f"{module}.__all__"):
        if callable(public := find(f"{module}.{name}")):
            assert public.__module__ == module
            assert pickle.loads(pickle.dumps(public)) is public
