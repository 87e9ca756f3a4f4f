"""A quick batch of random programs. `python -m tests.fuzz` runs any number."""

import pytest

from tests.fuzz.checks import check


@pytest.mark.parametrize("seed", range(24))
def test_a_random_program_gives_numpys_results_shapes_and_derivatives(seed):
    assert check(seed) > 0
