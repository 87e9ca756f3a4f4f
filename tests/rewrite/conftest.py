import pytest

from graphc.compile import Mode


@pytest.fixture
def fast(mode):
    """Each backend, with all rewrites."""
    return Mode(mode.linker, "fast_run")
