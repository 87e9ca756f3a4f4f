"""Random programs give NumPy's results in C. `GRAPHC_TEST_SEEDS=100:400` runs those seeds instead."""

import os

import pytest

from tests.backends.programs import check

SEEDS = range(*map(int, os.environ.get("GRAPHC_TEST_SEEDS", "0:20").split(":")))


@pytest.mark.parametrize("seed", SEEDS)
def test_native_code_agrees_with_numpy(seed):
    assert check(seed, large=1_200_000 if seed % 4 == 0 else 200_000) > 0
