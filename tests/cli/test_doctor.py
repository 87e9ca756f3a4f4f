"""`graphc doctor`."""

import importlib.util

import pytest

import graphc
from graphc import cli


def verdicts(capsys):
    return {line.split()[0]: line for line in capsys.readouterr().out.splitlines()[1:]}


def test_a_sound_machine_has_a_line_for_each_part(capsys):
    assert cli.main(["doctor"]) == 0
    lines = verdicts(capsys)
    assert list(lines) == ["compiler", "vectors", "BLAS", "threads", "cache", "GPU", "MPI", "function"]
    assert all(line.split()[1] == "ok" for name, line in lines.items() if name not in ("GPU", "MPI"))
    assert (lines["MPI"].split()[1] == "ok") == bool(importlib.util.find_spec("mpi4py"))


@pytest.mark.filterwarnings("ignore:There is no C compiler")
def test_what_is_broken_comes_with_the_way_to_mend_it(capsys):
    with graphc.change_flags(cc="missing-compiler", device="cuda99"):
        assert cli.main(["doctor"]) == 1
    lines = verdicts(capsys)
    assert "BROKEN" in lines["compiler"] and "pip install ziglang" in lines["compiler"]
    assert "BROKEN" in lines["GPU"] and "config.device" in lines["GPU"]
