"""The pool respects affinity and a container's quota."""

import os
import sys

import pytest

import graphc
from graphc.backends.c.toolchain import cores


@pytest.mark.skipif(sys.platform != "linux", reason="Control groups are Linux's.")
@pytest.mark.parametrize(
    "files, expected",
    [
        ({}, 8),
        ({"cpu.max": "max 100000"}, 8),
        ({"cpu.max": "250000 100000"}, 3),
        ({"cpu.max": "1000 100000"}, 1),
        ({"cpu.max": "9900000 100000"}, 8),
        ({"jobs/cpu.max": "200000 100000", "jobs/mine/cpu.max": "400000 100000"}, 2),
        ({"cpu/cpu.cfs_quota_us": "400000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 4),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 8),
    ],
)
def test_the_threads_follow_affinity_and_quota(files, expected, tmp_path, monkeypatch):
    for name, text in (files | {"membership": "0::/jobs/mine\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(cores, "CONTROL_GROUPS", tmp_path)
    monkeypatch.setattr(cores, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(4, 12)), raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert cores.thread_count() == expected
    with graphc.change_flags(threads=5):
        assert cores.thread_count() == 5
