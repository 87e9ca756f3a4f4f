"""How many cores this process may use."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path

from graphc.backends.c.toolchain.target import HOST
from graphc.config import config

CONTROL_GROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def core_count() -> int:
    """The cores that affinity allows, and that a container's quota pays for."""
    return max(min([HOST.cores(), *map(math.ceil, _quotas())]), 1)


def thread_count() -> int:
    """`config.threads`, or else `OMP_NUM_THREADS`, or else the number of cores."""
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(config.threads or (int(asked) if asked.isdigit() else 0) or core_count(), 1024)


def _quotas() -> Iterator[float]:
    """In cores: those of the process's control groups and of the groups around them, in version 1 or 2."""
    groups = {Path("/")}
    with contextlib.suppress(OSError):
        groups.update(Path(line.split(":", 2)[-1]) for line in MEMBERSHIP.read_text().splitlines())
    for group in {str(folder).lstrip("/") for own in groups for folder in (own, *own.parents)}:
        old = CONTROL_GROUPS / "cpu" / group
        for files in (
            [CONTROL_GROUPS / group / "cpu.max"],
            [old / "cpu.cfs_quota_us", old / "cpu.cfs_period_us"],
        ):
            # No quota reads "max", or -1.
            with contextlib.suppress(OSError, ValueError):
                quota, period = map(int, " ".join(file.read_text() for file in files).split())
                if quota > 0:
                    yield quota / period
