import contextlib
import gc

import numpy as np
import pytest

import graphc
from graphc.backends.c.toolchain.target import HOST
from graphc.backends.cuda.devices import current_device
from graphc.backends.cuda.devices.libraries import compile_cubin
from graphc.compile import FAST_COMPILE, FAST_RUN
from graphc.testing import available_backends, fetch_seed

graphc.config.verify_plans = True
# Graphs are many small objects, and by default the collector walks all of them again and again.
gc.set_threshold(100_000, 10, 100)


#: Other tests use tiny arrays of many shapes, each of which would compile its own version of a function.
SPECIALISED = (
    "tests/backends/",
    "tests/compile/",
    "tests/func/",
    "tests/fuzz/",
    "tests/loops/",
    "tests/test_benchmarks.py",
)


@pytest.fixture(autouse=True)
def versions_only_where_they_matter(request):
    with graphc.change_flags(specialize=request.node.nodeid.startswith(SPECIALISED)):
        yield


@pytest.fixture(params=[FAST_COMPILE, FAST_RUN], ids=["numpy", "native"])
def mode(request):
    """Runs a test on each backend of the host."""
    return request.param


@pytest.fixture(params=[name for name in available_backends() if name in ("emulator", "cuda")])
def gpu(request):
    """Runs a test with `device=cuda`: on the emulator, and on a GPU if there is one."""
    with graphc.change_flags({"device": "cuda", "cuda.emulate": request.param == "emulator"}):
        yield current_device()


@pytest.fixture
def emulator():
    """The emulated device, which this does not select."""
    if not HOST.can_emulate_a_gpu:
        pytest.skip("The emulated GPU needs Linux.")
    with graphc.change_flags({"cuda.emulate": True}):
        return current_device()


@pytest.fixture(autouse=HOST.can_emulate_a_gpu)
def nvrtc_takes_every_emulated_kernel(emulator, request):
    yield
    text = "\n".join(source.text for source in emulator.sources)
    emulator.sources.clear()
    # Optimising takes three quarters of the time, so only the backend's own tests do it, for two GPUs.
    is_thorough = request.node.nodeid.startswith("tests/backends/")
    options, architectures = ([], ["sm_80", "sm_90"]) if is_thorough else (["--Ofast-compile=max"], ["sm_90"])
    for architecture in architectures if text else ():
        assert compile_cubin(text, architecture, *options).startswith(b"\x7fELF")


@pytest.fixture
def rng():
    return np.random.default_rng(fetch_seed())


@pytest.fixture
def symlinks(tmp_path_factory):
    """Skips a test where links cannot be made: Windows needs a privilege, and Wine only pretends."""
    link = tmp_path_factory.mktemp("probe") / "link"
    with contextlib.suppress(OSError):
        link.symlink_to(__file__)
    if not link.is_symlink():
        pytest.skip("This system makes no symbolic links.")
