import pytest

import graphc


@pytest.fixture
def each_mode(mode):
    """Runs a test with each backend of the host as the default."""
    with graphc.change_flags(mode=mode):
        yield
