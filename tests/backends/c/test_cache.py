"""The compile cache: shared, damaged, unusable, private and bounded."""

import errno
import gc
import os
import subprocess
import sys
import time

import pytest

import graphc
import graphc.tensor as T
from graphc import cli
from graphc.backends.c.toolchain import cache
from graphc.backends.c.toolchain import compiler as toolchain
from graphc.backends.c.toolchain.library import load_runtime
from graphc.backends.c.toolchain.target import HOST, Target
from graphc.compile import FAST_RUN

PROGRAM = (
    "import graphc, graphc.tensor as T; x = T.dvector(); print(graphc.function([x], (x * 3).sum())([1, 2]))"
)


def start(folder):
    environment = os.environ | {"GRAPHC_CACHE_DIR": str(folder)}
    return subprocess.Popen(
        [sys.executable, "-c", PROGRAM], env=environment, stdout=subprocess.PIPE, text=True
    )


def result(process):
    return process.communicate(timeout=600)[0].strip(), process.returncode


@pytest.fixture
def folder(tmp_path):
    """A new cache. This process has its runtime, so that costs only kernels."""
    load_runtime(toolchain.current_toolchain())
    with graphc.change_flags(cache_dir=tmp_path / "cache"):
        yield tmp_path / "cache"


def scales(factor):
    x = T.dscalar()
    return graphc.function([x], x * factor, FAST_RUN)(2) == 2 * factor


def test_processes_share_a_cache_survive_a_kill_and_mend_every_damaged_file(tmp_path):
    victim = start(tmp_path)
    while not list(tmp_path.glob("*/building-*")) and victim.poll() is None:
        time.sleep(0.005)
    others = [start(tmp_path) for _ in range(7)]
    victim.kill()
    assert result(victim)[1] != 0
    assert [result(process) for process in others] == [("9.0", 0)] * 7
    for damage in (lambda data: data[: len(data) // 2]), (lambda data: data[:-13] + b"?" + data[-12:]):
        for path in tmp_path.rglob("*"):
            if path.is_file() and "matmul" not in path.name:
                path.write_bytes(damage(path.read_bytes()))
        assert result(start(tmp_path)) == ("9.0", 0)


@pytest.mark.parametrize("code", [errno.EROFS, errno.ENOSPC, errno.EACCES])
def test_a_cache_that_cannot_be_written_gives_one_warning(folder, code, monkeypatch):
    # Root may write anywhere, so permissions cannot make this happen.
    def build_folder(place, real=cache.build_folder):
        if folder in place.parents:
            raise OSError(code, os.strerror(code))
        return real(place)

    monkeypatch.setattr(cache, "build_folder", build_folder)
    with pytest.warns(UserWarning, match=f"{os.strerror(code)}.*GRAPHC_CACHE_DIR") as seen:
        assert scales(3) and scales(5)
    assert len(seen) == 1


def test_a_compiler_that_finds_the_disk_full_works_elsewhere(folder, tmp_path):
    (script := tmp_path / "cc.py").write_text(
        "import subprocess, sys\n"
        f"if any({str(folder)!r} in word for word in sys.argv): sys.exit('No space left on device')\n"
        f"sys.exit(subprocess.call({toolchain.find_compiler(graphc.config.cc)} + sys.argv[1:]))"
    )
    with (
        graphc.change_flags(cc=f'"{sys.executable}" "{script}"'),
        pytest.warns(UserWarning, match="No space left"),
    ):
        assert scales(3)


def test_a_cache_that_cannot_be_made_gives_a_warning(folder, tmp_path):
    (tmp_path / "file").touch()
    with (
        graphc.change_flags(cache_dir=tmp_path / "file/cache"),
        pytest.warns(UserWarning, match="CACHE_DIR"),
    ):
        assert scales(3)


@pytest.mark.skipif(not HOST.has_modes, reason="Windows has no modes.")
def test_the_cache_is_private_and_one_that_others_can_write_is_not_used(folder):
    assert scales(3)
    (own,) = folder.iterdir()
    assert [path.stat().st_mode & 0o777 for path in (folder, own)] == [0o700, 0o700]
    own.chmod(0o777)
    with pytest.warns(UserWarning, match="another user"):
        assert scales(3)
    assert folder not in toolchain.current_toolchain().folder.parents


def test_another_processor_has_its_own_folder(folder, monkeypatch):
    here = toolchain.Toolchain("cc", "", str(folder)).folder
    monkeypatch.setattr(Target, "processor", lambda _: "flags: sse2")
    assert toolchain.Toolchain("cc", "", str(folder)).folder != here


def test_old_files_go_when_the_cache_is_over_its_limit_and_the_users_own_stay(folder):
    own = toolchain.current_toolchain().folder
    (folder / "notes").mkdir()
    (own / "building-abandoned").mkdir()
    paths = [folder / "notes/mine", *[own / f"kernel_{age}.so" for age in (4, 3, 2, 1)]]
    for days, path in enumerate([*paths[::-1], own / "building-abandoned"], 1):
        if not path.exists():
            path.write_bytes(bytes(300_000))
        os.utime(path, (time.time() - 86400 * days,) * 2)
    if paths[0].stat().st_atime > time.time() - 3600:
        pytest.skip("Wine keeps no time of last access.")
    with graphc.change_flags(cache_megabytes=1):
        assert scales(7)
    assert [path.exists() for path in paths] == [True, False, False, True, True]
    assert not list(own.glob("building-*"))


def test_the_command_shows_and_clears_the_cache(folder, capsys):
    assert scales(3)
    gc.collect()  # Windows keeps a library that is loaded.
    (folder / "mine").write_text("kept")
    for action in "info", "clear":
        assert cli.main(["cache", action]) == 0
    before, after = capsys.readouterr().out.splitlines()
    assert str(folder) in before and " 0 files" not in before and " 0 files" in after
    assert [path.name for path in folder.iterdir()] == ["mine"]
    assert scales(3)


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
def test_the_kernels_of_a_dropped_function_are_unloaded(folder):
    def loaded():
        with open("/proc/self/maps") as maps:
            return str(folder) in maps.read()

    x = T.dscalar()
    f = graphc.function([x], x * 11, FAST_RUN)
    run = f._run
    del f
    gc.collect()
    assert loaded() and run(1) == 11
    del run
    gc.collect()
    assert not loaded()
