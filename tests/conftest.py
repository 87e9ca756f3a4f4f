import numpy as np
import pytest

from graphc.compile import FAST_COMPILE, FAST_RUN
from graphc.testing import fetch_seed


@pytest.fixture(params=[FAST_COMPILE, FAST_RUN], ids=["numpy", "native"])
def mode(request):
    """Runs a test on each backend. `-k "not native"` leaves out the one that needs a C compiler."""
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(fetch_seed())
