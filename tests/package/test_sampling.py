"""The rows by which plans are chosen."""

import numpy as np
import pytest

from mathops._base.sampling import spread_over


@pytest.mark.parametrize("count, size", [(0, 5), (3, 5), (10, 0), (70, 64), (999, 64), (10**9, 7)])
def test_rows_ascend(count, size):
    rows = spread_over(count, size)
    assert len(rows) == min(count, size)
    assert (np.diff([-1, *rows, count]) > 0).all()


@pytest.mark.parametrize("period", [2, 4, 8, 10])
def test_a_periodic_order_shows_all_its_phases(period):
    assert len(set(spread_over(64 * 40, 64) % period)) == period
