"""The job that this process belongs to: joining it, sharing a machine, and ending together."""

from __future__ import annotations

import atexit
import importlib
import os
import sys
import time
import zlib
from typing import Any

import numpy as np

from graphc.backends.c.toolchain.cores import core_count
from graphc.config import config

#: The variables in which MPICH and its kin, Open MPI, MVAPICH and Slurm give the number of ranks.
_SIZES = "PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"
_EXIT = "the end of the program"


class RanksDisagreeError(RuntimeError):
    """The ranks have reached different collective operations, or the same one with different arrays."""


def _load_mpi() -> Any:
    """mpi4py's module, or None if this process is alone."""
    launched = next((int(os.environ[name]) for name in _SIZES if os.environ.get(name, "").isdigit()), 1)
    if launched == 1 and "PMIX_RANK" not in os.environ and "mpi4py.MPI" not in sys.modules:
        return None
    try:
        module = importlib.import_module("mpi4py.MPI")
    except (ImportError, RuntimeError) as error:
        raise ImportError(
            f"Several ranks need mpi4py and an MPI: install the extra 'mpi'. ({error})"
        ) from error
    if module.COMM_WORLD.size == 1 < launched:
        raise RuntimeError(
            f"{launched} ranks were started, but each is alone: this mpiexec belongs to another MPI than "
            "mpi4py's. `graphc doctor` shows which that is."
        )
    return module if module.COMM_WORLD.size > 1 else None


MPI = _load_mpi()
#: graphc's own communicator, so that its messages never meet the user's. None for a single rank.
communicator = MPI and MPI.COMM_WORLD.Dup()


def rank() -> int:
    """The number of this process, from 0 to `size() - 1`."""
    return communicator.rank if MPI else 0


def size() -> int:
    """The number of processes in the job. Without `mpiexec` it is 1."""
    return communicator.size if MPI else 1


def require_rank(root: int) -> None:
    """Raises ValueError unless the job has a rank `root`."""
    if root not in range(size()):
        raise ValueError(f"The root must be a rank from 0 to {size() - 1}, not {root!r}.")


def agree(step: str) -> None:
    """Raises on every rank unless all are at the same `step`. Else MPI would hang, or mix up arrays."""
    code = zlib.crc32(step.encode())
    # One exchange gives the greatest code and, negated, the least.
    communicator.Allreduce(MPI.IN_PLACE, bounds := np.array([code, -code], "int64"), MPI.MAX)
    if bounds[0] != -bounds[1]:
        steps = communicator.allgather(step)
        lines = [f"\n  rank {steps.index(text)}: {text}" for text in dict.fromkeys(steps)]
        raise RanksDisagreeError(
            "All ranks must run the same collective operations, on the same shapes, but they are at:"
            + "".join(lines)
        )


def _share_cores() -> None:
    """Gives this rank its part of each core that it may run on, unless the user has set the threads."""
    machine = communicator.Split_type(MPI.COMM_TYPE_SHARED)
    own = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(core_count()))
    neighbours = machine.allgather(own)
    machine.Free()
    share = sum(1 / sum(core in cores for cores in neighbours) for core in own)
    if not config.threads and not os.environ.get("OMP_NUM_THREADS"):
        config.threads = max(int(share * core_count() / len(own) + 1e-9), 1)


def _abort() -> None:
    sys.stdout.flush()
    print(f"graphc: rank {rank()} has failed, which ends the job.", file=sys.stderr, flush=True)
    # On an abort, mpiexec drops the output that it has not yet forwarded.
    time.sleep(0.3)
    communicator.Abort(1)


def _end_together() -> None:
    """An exception ends the job at once. An early exit ends it once another rank waits for this one."""
    report, process = sys.excepthook, os.getpid()

    def report_and_abort(*exception: Any) -> None:
        report(*exception)
        # A forked child inherits the hook, but is no rank.
        if os.getpid() == process:
            _abort()

    def leave() -> None:
        try:
            if os.getpid() == process and not MPI.Is_finalized():
                agree(_EXIT)
        except RanksDisagreeError as error:
            print(error, file=sys.stderr)
            _abort()

    sys.excepthook = report_and_abort
    atexit.register(leave)


if MPI:
    _end_together()
    _share_cores()
    config.random_branch = rank()
