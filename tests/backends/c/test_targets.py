"""What graphc decides on platforms that are not this one, with their answers mocked."""

import shutil
import subprocess
import sysconfig
from types import SimpleNamespace

import pytest

import graphc
import graphc.tensor as T
from graphc.backends.c.toolchain import building, compiler, target
from graphc.backends.c.toolchain.target import Target

MAC, INTEL_MAC, WINDOWS = Target("darwin", "aarch64"), Target("darwin", "x86_64"), Target("win32", "x86_64")


@pytest.fixture
def programs(monkeypatch):
    """The programs on the PATH, and the folder of a Mac's developer tools."""
    found = {"cc": "/usr/bin/cc", "gcc": "/usr/bin/gcc", "zig": "/site/zig", "tools": ""}
    monkeypatch.setattr(shutil, "which", lambda name, path=None: found.get(name))
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: SimpleNamespace(stdout=f"{found['tools']}\n"))
    return found


@pytest.fixture
def kernel(monkeypatch):
    """What `sysctl` knows."""
    facts = {}
    monkeypatch.setattr(target, "_sysctl", lambda name: facts.get(name, b""))
    return facts


def test_a_mac_without_developer_tools_never_starts_their_stub(programs, tmp_path):
    assert compiler.find_compiler("cc", MAC)[:2] == ["/site/zig", "cc"]
    del programs["zig"]
    with pytest.raises(compiler.NoCompilerError, match="xcode-select --install"):
        compiler.find_compiler("cc", MAC)
    programs["tools"] = tmp_path
    assert compiler.find_compiler("cc", MAC) == ["/usr/bin/cc", "-arch", "arm64"]


def test_windows_takes_zig_even_beside_gcc_and_keeps_backslashes(programs):
    assert compiler.find_compiler("cc", WINDOWS)[0] == "/site/zig"
    assert WINDOWS.split(r'"C:\My Tools\cc.exe" -IC:\new') == [r"C:\My Tools\cc.exe", r"-IC:\new"]


def test_a_mac_counts_performance_cores_and_tells_chips_apart(kernel):
    kernel.update({"hw.perflevel0.logicalcpu": bytes([12]), "machdep.cpu.brand_string": b"Apple M1"})
    first = MAC.processor()
    kernel["machdep.cpu.brand_string"] = b"Apple M4"
    assert MAC.cores() == 12 and MAC.processor() != first


def test_rosetta_gets_no_flags_for_the_real_chip(kernel):
    assert "-march=native" in INTEL_MAC.processor_flags
    kernel["sysctl.proc_translated"] = bytes([1])
    assert INTEL_MAC.processor_flags == []


def test_a_free_threaded_python_gets_numpy_and_the_reason(monkeypatch):
    real = sysconfig.get_config_var
    monkeypatch.setattr(sysconfig, "get_config_var", lambda name: name == "Py_GIL_DISABLED" or real(name))
    x = T.dscalar()
    with graphc.change_flags(cc="cc -DUNSEEN"), pytest.warns(UserWarning, match="not free-threaded.*NumPy"):
        assert graphc.function([x], x + 1, "FAST_RUN")(1) == 2


@pytest.mark.parametrize("name", ["search", "conv_winograd", "matmul"])
def test_a_routine_is_found_for_each_dtype(name):
    assert [building.routine_units(name, dtype)[0].bits for dtype in ("float32", "float64")] == [32, 64]
