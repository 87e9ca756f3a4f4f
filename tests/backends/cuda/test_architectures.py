"""A GPU that the installed NVRTC does not know."""

import pytest

from graphc.backends.cuda.devices.base import GpuError
from graphc.backends.cuda.devices.libraries import compile_cubin, unknown_architecture


def test_the_error_names_the_other_extra(emulator):
    with pytest.raises(
        GpuError, match=r'CUDA 12 does not know this GPU, sm_110.*"cuda13" in place of "cuda"'
    ):
        compile_cubin("", "sm_110")
    assert '"cuda" in place of "cuda13"' in unknown_architecture("sm_60", 13)
