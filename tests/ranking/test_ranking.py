"""Pair counts, against a plain double loop."""

import itertools
import math
import pickle
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

from mathops import PairCounts, positive_negative_pair

SMALL_AND_LARGE = [20, 400]  # one size for each kernel


def double_loop(score, label, query=None, weight=None):
    totals = [0, 0, 0]
    for i, j in itertools.combinations(range(len(score)), 2):
        if (query is None or query[i] == query[j]) and label[i] != label[j]:
            agrees = (score[i] > score[j]) == (label[i] > label[j])
            kind = 2 if score[i] == score[j] else 0 if agrees else 1
            totals[kind] += 1 if weight is None else (weight[i] + weight[j]) / 2
    return tuple(totals)


def all_pairs(score, label, weight=None):
    """The double loop for one query, in NumPy."""
    i, j = np.nonzero(label[:, None] > label)
    amounts = np.ones(len(i), int) if weight is None else (weight[i] + weight[j]) / 2
    kinds = score[i] > score[j], score[i] < score[j], score[i] == score[j]
    return tuple(amounts[kind].sum() for kind in kinds)


def counts(result):
    return result.positive, result.negative, result.neutral


@given(
    st.lists(
        st.tuples(
            st.sampled_from([-inf, -1.5, -0.0, 0.0, 5e-324, 1, 1e308, inf]),
            st.integers(-1, 2),
            st.sampled_from([-(2**63), 0, 7, 2**63 - 1]),
            st.integers(-4, 9),
        ),
        max_size=60,
    )
)
def test_matches_a_double_loop(rows):
    score, label, query, weight = ([row[i] for row in rows] for i in range(4))
    for options in itertools.product([None, query], [None, weight]):
        found = counts(positive_negative_pair(score, label, options[0], weight=options[1]))
        assert found == double_loop(score, label, *options)
        assert {type(count) for count in found} == {int if options[1] is None else float}


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(("scores", "labels"), [(3, 2), (10**9, 4), (5, 10**9), (200, 200)])
def test_queries_of_every_size(scores, labels, is_weighted, target, rng):
    sizes = [*range(1, 20), 40, 41, 80, 81, 160, 161, 320, 321, 511, 512, 513, 700]
    query = np.repeat(np.arange(len(sizes)), rng.permutation(sizes))
    score, label = rng.integers(0, scores, len(query)) / 4, rng.integers(0, labels, len(query))
    weight = rng.integers(-3, 9, len(query)) / 8 if is_weighted else None
    right = [
        all_pairs(score[rows], label[rows], None if weight is None else weight[rows])
        for rows in (query == number for number in range(len(sizes)))
    ]
    for order in (slice(None), rng.permutation(len(query))):
        rows = score[order], label[order], query[order]
        weights = None if weight is None else weight[order]
        found = positive_negative_pair(*rows, weight=weights, per_query=True)
        assert_array_equal(counts(found), np.transpose(right), strict=True)
        assert_array_equal(found.query_id, range(len(sizes)))
        assert counts(positive_negative_pair(*rows, weight=weights)) == tuple(np.sum(right, 0))


@pytest.mark.parametrize("workers", [1, 5])
@pytest.mark.parametrize(("scores", "labels"), [(1, 3), (3, 1), (2, 2), (300, 7), (7, 300)])
def test_ties_that_span_blocks(scores, labels, workers, eager_threads, rng):
    size = 150_000
    score, label = rng.integers(0, scores, size), rng.integers(0, labels, size)
    weight = rng.integers(-2, 9, size)
    cell = score * labels + label
    members, weights = np.bincount(cell), np.bincount(cell, weight)
    cell_score, cell_label = np.divmod(np.arange(len(members)), labels)
    i, j = np.nonzero(cell_label[:, None] > cell_label)
    kinds = [np.sign(cell_score[i] - cell_score[j]) == sign for sign in (1, -1, 0)]
    for given_weight, amounts in [
        (None, members[i] * members[j]),
        (weight, (weights[i] * members[j] + members[i] * weights[j]) / 2),
    ]:
        found = positive_negative_pair(score, label, weight=given_weight, workers=workers)
        assert counts(found) == tuple(amounts[kind].sum() for kind in kinds)


@pytest.mark.parametrize("size", [4095, 4096, 4097, 32_768, 300_001])
def test_one_large_query_agrees_with_kendall(size, target, rng):
    label, noise = rng.normal(size=(2, size))
    found, pairs = positive_negative_pair(label + noise, label), math.comb(size, 2)
    assert (found.positive + found.negative, found.neutral) == (pairs, 0)
    tau = scipy.stats.kendalltau(label + noise, label).statistic
    assert found.positive - found.negative == round(tau * pairs)


def test_same_bits_for_any_workers(eager_threads, rng):
    sizes = [*rng.integers(1, 30, 3000), *rng.integers(300, 5000, 10), 80_000]
    query = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    score, label, weight = rng.normal(size=(3, len(query)))
    for per_query in (False, True):
        options = {"weight": weight, "per_query": per_query}
        serial = positive_negative_pair(score, label.round(), query, workers=1, **options)
        for workers in (2, 3, 16):
            found = positive_negative_pair(score, label.round(), query, workers=workers, **options)
            assert found == serial


@pytest.mark.parametrize("size", SMALL_AND_LARGE)
def test_a_small_count_is_not_lost_beside_large_ones(size):
    label, weight = np.arange(size), np.full(size, 1e30)
    score = np.concatenate([[1, 0, 2, 2], label[4:]])
    weight[:4] = 0.1
    found = positive_negative_pair(score, label, weight=weight)
    assert (found.negative, found.neutral) == (0.1, 0.1)
    weight[-1] = inf
    assert counts(positive_negative_pair(score, label, weight=weight)) == (inf, 0.1, 0.1)


def test_weighted_sums_are_accurate(rng):
    x, weight = np.arange(10**6), rng.random(10**6)
    found = positive_negative_pair(x, x, weight=weight).positive
    assert_allclose(found, math.fsum(weight) * (len(x) - 1) / 2, rtol=2e-15)


@pytest.mark.parametrize("size", SMALL_AND_LARGE)
@pytest.mark.parametrize("dtype", [*"?bhilBHILefdg", ">i8", ">f4", ">f2"])
def test_every_type_is_compared_exactly(dtype, size, rng):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        choices = [False, True]
    elif dtype.kind == "f":
        info = np.finfo(dtype)
        choices = [-inf, info.min, -info.smallest_subnormal, 0, 1, 1 + info.eps, inf]
    else:
        info = np.iinfo(dtype)
        choices = [info.min, info.min + 1, info.max // 2, info.max // 2 + 1, info.max - 1, info.max]
    places = rng.integers(0, len(choices), (2, size))
    score, label = np.array(choices, dtype)[places]
    assert counts(positive_negative_pair(score, label)) == all_pairs(*places)


@pytest.mark.parametrize(
    "rising",
    [
        [-1, 2**63, 2**63 + 1],
        [0.5, 2**53, 2**53 + 1],
        [2**80, 2**80 + 1, 2**80 + 2],
        np.array([Fraction(1, 3), 1, 2.5], object),
    ],
)
def test_python_numbers_are_compared_exactly(rising):
    assert counts(positive_negative_pair(rising, rising)) == (3, 0, 0)


@pytest.mark.parametrize("size", SMALL_AND_LARGE)
def test_any_layout(size, rng):
    table = np.zeros(size, [("pad", "u1"), ("score", "f8", 3), ("rest", ">i4", 2), ("w", "f8")])
    table["score"], table["w"] = rng.integers(0, 9, (size, 3)), rng.integers(0, 5, size)
    table["rest"][:, 0] = rng.integers(0, 4, size)
    table.flags.writeable = False
    for rows in (table, table[::-1]):
        for score in (rows["score"], np.asfortranarray(rows["score"]), rows["score"].copy()):
            found = positive_negative_pair(
                score, rows["rest"][:, :1], rows["rest"][:, 1:], weight=rows["w"], column=-2
            )
            assert counts(found) == all_pairs(score[:, 1], rows["rest"][:, 0], rows["w"])


@pytest.mark.parametrize(
    "ids",
    [
        np.array(["b", "ab"]),
        np.array([b"b", b"ab"]),
        np.array(["b", "ab"], object),
        np.array(["b", "ab"], np.dtypes.StringDType()),
        np.array([2**63, 1], np.uint64),
        np.array([2**70 + 1, 2**70], object),
        np.array([3.0, -2.0]),
    ],
)
def test_kinds_of_query_id(ids):
    found = positive_negative_pair([1, 9, 2, 8], [0, 0, 1, 1], ids[[0, 1, 0, 1]], per_query=True)
    assert found.query_id.tolist() == ids[::-1].tolist()
    assert_array_equal(counts(found), [[0, 1], [1, 0], [0, 0]])
    assert_array_equal(counts(found + found), [[0, 2], [2, 0], [0, 0]])


def test_no_rows_and_no_ids():
    assert positive_negative_pair([], [], []) == PairCounts(0, 0, 0)
    nothing = positive_negative_pair([], [], [], per_query=True)
    assert nothing.positive.shape == nothing.query_id.shape == nothing.ratio.shape == (0,)
    found = positive_negative_pair([1, 2], [1, 2], per_query=True)
    assert (found.query_id.tolist(), found.positive.tolist()) == ([0], [1])
    named = positive_negative_pair([1, 2], [1, 2], ["a", "a"], per_query=True)
    assert nothing + named == named + nothing == named


@pytest.mark.parametrize("per_query", [False, True])
def test_batches_add_up(per_query, rng):
    score, label, query = rng.integers(0, 9, (3, 200))
    batches = [(score[r], label[r], query[r]) for r in (query % 3 == i for i in range(3))]
    running = None
    for batch in batches:
        before = pickle.dumps(running)
        previous = running
        running = positive_negative_pair(*batch, accumulate=running, per_query=per_query)
        assert pickle.loads(before) == previous
    assert running == positive_negative_pair(score, label, query, per_query=per_query)
    assert running == sum(positive_negative_pair(*b, per_query=per_query) for b in batches)


@pytest.mark.parametrize(
    ("start", "right"),
    [
        ((2**70, 0, 1), (2**70 + 1, 0, 1)),
        (np.array([2**63 - 1, 0, 1]), (2**63, 0, 1)),
        (np.array([[0.5], [1], [2]], np.float32), (1.5, 1, 2)),
    ],
)
def test_accumulate_takes_three_numbers(start, right):
    assert counts(positive_negative_pair([1, 2], [1, 2], accumulate=start)) == right


def test_ratio_and_concordance():
    fields = np.array([[6, 2, 0, 0], [2, 0, 0, 0], [2, 0, 3, 0]])
    ratios, concordances = [3, inf, nan, nan], [0.7, 1, 0.5, nan]
    by_query = PairCounts(*fields, np.arange(4))
    totals = [PairCounts(*column) for column in fields.T.tolist()]
    assert_array_equal([by_query.ratio, [total.ratio for total in totals]], [ratios] * 2)
    assert_array_equal([by_query.concordance, [t.concordance for t in totals]], [concordances] * 2)


def test_merging_keeps_ids_exact_and_apart():
    def result(ids):
        return positive_negative_pair([1, 2], [1, 2], np.repeat(ids, 2), per_query=True)

    assert (result(np.uint64(2**63 + 1)) + result(-1)).query_id.tolist() == [-1, 2**63 + 1]
    assert (result(np.uint64(2**60 + 1)) + result(2**60)).query_id.tolist() == [2**60, 2**60 + 1]
    with pytest.raises(TypeError, match="integers and strings"):
        result(1) + result("1")
    with pytest.raises(TypeError, match="total"):
        result(1) + PairCounts(0, 0, 0)
    with pytest.raises(TypeError, match="total"):
        PairCounts(0, 0, 0) + result(1)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"label": [1, 2]}, ValueError, r"label must have shape \(3,\).*got \(2,\)"),
        ({"query_id": [1] * 4}, ValueError, "query_id must have shape"),
        ({"weight": np.ones((3, 2))}, ValueError, "weight must have shape"),
        ({"score": 1.0}, ValueError, "score must have shape"),
        ({"column": 1}, ValueError, r"column must be in \[-1, 1\)"),
        ({"score": np.ones((3, 2)), "column": -3}, ValueError, r"column must be in \[-2, 2\)"),
        ({"column": 0.0}, TypeError, "column must be an integer"),
        ({"score": [1, nan, nan]}, ValueError, "score is NaN in row 1"),
        ({"label": [1, 2, nan]}, ValueError, "label is NaN in row 2"),
        ({"weight": [nan, 2, 3]}, ValueError, "weight is NaN in row 0"),
        ({"query_id": [1, nan, 3]}, ValueError, "query_id is NaN in row 1"),
        ({"query_id": ["a", nan, "b"]}, ValueError, "query_id is NaN in row 1"),
        ({"query_id": [1, 2.5, 3]}, TypeError, "got 2.5 in row 1"),
        ({"query_id": ["a", "b", None]}, TypeError, "got None in row 2"),
        ({"query_id": ["1", 1, 1]}, TypeError, "mix of int and str"),
        ({"query_id": [1j, 2j, 3j]}, TypeError, "integers or strings"),
        ({"score": [1j, 2, 3]}, TypeError, "score must hold real numbers"),
        ({"label": ["a", "b", "c"]}, TypeError, "label must hold real numbers"),
        ({"score": np.ma.array([1, 2, 3], mask=[0, 1, 0])}, ValueError, "score has masked"),
        ({"score": scipy.sparse.eye_array(3)}, TypeError, "score must be dense"),
        ({"accumulate": (1, 2)}, ValueError, "three numbers.*got 2 values"),
        ({"accumulate": (1, 2, 3, 4)}, ValueError, "three numbers.*got 4 values"),
        ({"accumulate": 5}, TypeError, "three numbers"),
        ({"accumulate": (1, 2, nan)}, ValueError, "accumulate.*NaN"),
        ({"accumulate": "abc"}, TypeError, "accumulate must be a real number"),
        ({"accumulate": (1, 2, 3), "per_query": True}, TypeError, "counts by query"),
        ({"accumulate": PairCounts(*np.ones((4, 1), int))}, TypeError, "pass per_query=True"),
        ({"workers": 0}, ValueError, "workers"),
        ({"device": "abacus"}, ValueError, "device"),
    ],
)
def test_errors_name_the_cause(options, error, message):
    with pytest.raises(error, match=message):
        positive_negative_pair(**{"score": [1, 2, 3], "label": [1, 2, 3]} | options)


def test_nan_in_another_column_is_ignored():
    assert counts(positive_negative_pair([[1, nan], [2, nan]], [1, 2], column=0)) == (1, 0, 0)


def test_memory_is_linear(rng):
    score, label = rng.random((2, 200_000))
    tracemalloc.start()
    try:
        positive_negative_pair(score, label)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 64 * len(score)


def test_an_interrupt_leaves_later_calls_intact(rng, interrupt):
    score, label = rng.random((2, 400_000))
    right = positive_negative_pair(score, label)

    def count_until_interrupted():
        while True:
            assert positive_negative_pair(score, label) == right

    interrupt(count_until_interrupted)
    assert positive_negative_pair(score, label) == right
