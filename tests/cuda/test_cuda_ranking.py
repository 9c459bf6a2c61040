"""`positive_negative_pair` on the GPU path, against a double loop."""

import numpy as np
import pandas as pd
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal
from ranking.test_ranking import all_pairs, counts

from mathops import positive_negative_pair

SCORES = [-inf, -1.5, -0.0, 0.0, 1e-45, 1, inf]


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("is_shuffled", [False, True])
def test_small_and_large_queries(rng, simulated, is_shuffled, is_weighted):
    sizes = [1, 19, 6, 7, 2] if simulated else [1, 2500, 1024, 1025, 2]
    ids = np.array([-(2**63), -1, 0, 7, 2**63 - 1])
    query = rng.permutation(ids.repeat(sizes)) if is_shuffled else ids.repeat(sizes)
    score, label = np.float32(rng.choice(SCORES, len(query))), rng.integers(-1, 3, len(query))
    weight = rng.integers(-4, 9, len(query)) / 4 if is_weighted else None
    expected = np.transpose(
        [
            all_pairs(score[rows], label[rows], weight[rows] if is_weighted else None)
            for rows in query == ids[:, np.newaxis]
        ]
    )
    options = {"weight": weight, "device": "cuda"}
    found = positive_negative_pair(score, label, query, per_query=True, **options)
    assert_array_equal(counts(found), expected, strict=True)
    assert_array_equal(found.query_id, ids, strict=True)
    total = counts(positive_negative_pair(score, label, query, **options))
    assert total == tuple(expected.sum(axis=1))
    assert {type(count) for count in total} == {float if is_weighted else int}


def test_one_query_of_exact_integers(rng):
    score = np.uint64(2**63) + rng.integers(0, 9, 21).astype(np.uint64)
    label = np.float16(rng.random(21))
    assert counts(positive_negative_pair(score, label, device="cuda")) == all_pairs(score, label)


@pytest.mark.parametrize("per_query", [False, True])
def test_text_ids_and_no_rows(per_query):
    for rows in ([1, 9, 2, 8], [0, 0, 1, 1], list("baba")), ([], []):
        found = positive_negative_pair(*rows, per_query=per_query, device="cuda")
        assert found == positive_negative_pair(*rows, per_query=per_query)


def test_grades_and_refusals_on_the_host():
    grades = pd.Categorical(["low", "mid", "high"], ["low", "mid", "high"], ordered=True)
    assert counts(positive_negative_pair([1, 2, 3], grades, device="cuda")) == (3, 0, 0)
    with pytest.raises(ValueError, match="pass column="):
        positive_negative_pair(np.eye(2), [0, 1], device="cuda")
    with pytest.raises(ValueError, match="event="):
        positive_negative_pair([1, 2], [0, 1], [True, False], device="cuda")


def test_resident(cupy):
    score = cupy.asarray([[nan, 0.5], [0, 0.9], [0, 0.1], [0, 0.3]])
    label, query = cupy.asarray([[0], [1], [1], [1]]), cupy.asarray([5, 5, 5, 2])
    options = {"weight": cupy.asarray([1, 3, 1, 1]), "column": -1}
    found = positive_negative_pair(score, label, query, accumulate=(10, 20, 30), **options)
    assert counts(found) == (12, 21, 30)
    found = positive_negative_pair(score, label, query * 1.0, per_query=True, **options)
    assert (found.query_id.tolist(), found.positive.tolist()) == ([2, 5], [0, 2])
    with pytest.raises(ValueError, match="score is NaN in row 0"):
        positive_negative_pair(score, label, column=0)
    with pytest.raises(ValueError, match="pass column="):
        positive_negative_pair(score, label)
    with pytest.raises(ValueError, match="event="):
        positive_negative_pair(score, label, query > 3, column=1)
    with pytest.raises(TypeError, match=r"query_id must hold integers.*2\.5 in row 0"):
        positive_negative_pair(score, label, query * 0.5, column=1)
    with pytest.raises(ValueError, match="label must have shape"):
        positive_negative_pair(score, label[:2], column=1)


@pytest.mark.parametrize("queries", [1, 700, 100_000])
def test_large(real_gpu, rng, queries):
    size = 1_000_003
    rows = rng.random(size).round(5), rng.integers(0, 5, size), rng.integers(0, queries, size)
    assert positive_negative_pair(*rows, device="cuda") == positive_negative_pair(*rows)
    weight = rng.random(size)
    found = positive_negative_pair(*rows, weight=weight, device="cuda")
    assert_allclose(counts(found), counts(positive_negative_pair(*rows, weight=weight)), rtol=1e-12)
