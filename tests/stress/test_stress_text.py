"""`unique` of text in every form, against Python's own sets and sort."""

import draw
import numpy as np
import pytest


def draw_strings(rng, text):
    count = draw.size(rng, 0, draw.pick(rng, [130, 3000, 20_000]))
    distinct = min(draw.pick(rng, [1, 30, 2000]), count + 1)
    values = text.draw_text(rng, count, distinct)
    if rng.random() < 0.3:  # far more distinct values than a cache holds
        values = [f"{value[:9]}{rng.integers(count)}" for value in values]
    prefix = draw.pick(rng, ["", "", "x" * draw.size(rng, 1, 70), "\u20ac" * 5])
    values = [prefix + value for value in values]
    if rng.random() < 0.2:
        values.sort(reverse=rng.random() < 0.5)
    is_gap = rng.random(count) < draw.pick(rng, [0, 0, 0.01, 0.5, 1])
    return [None if gap else value for value, gap in zip(values, is_gap, strict=True)]


def test_text(target, rng):
    for library in "pandas", "polars", "pyarrow":
        pytest.importorskip(library)
    from grouping import test_unique_text as text

    for _ in range(2):
        values = draw_strings(rng, text)
        for form in rng.choice(list(text.FORMS), 2, replace=False):
            flags, (equal_nan, is_sorted) = draw.pick(rng, text.FLAGS), rng.random(2) < 0.7
            options = {
                "index_dtype": rng.choice([np.int32, np.int64]),
                "workers": draw.workers(rng),
            }
            text.check(text.FORMS[form](values), values, flags, equal_nan, is_sorted, **options)
