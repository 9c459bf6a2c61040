"""Random hard cases against plain references.

A case follows from its test's name alone, so the name of a failure is all it takes to see it again:
``pytest --seeds 17:18 -k "test_searches and tree"``.
"""

import zlib

import numpy as np
import pytest


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        bounds = map(int, metafunc.config.getoption("--seeds").split(":"))
        metafunc.parametrize("seed", range(*bounds))


@pytest.fixture
def rng(request, seed, eager_threads):
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))
