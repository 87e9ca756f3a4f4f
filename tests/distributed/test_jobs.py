"""Jobs under a real mpiexec."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import graphc
import graphc.tensor as T
from graphc import distributed
from graphc.testing import check_op

JOB, LENET = Path(__file__).with_name("job.py"), Path(__file__).parents[2] / "examples/lenet.py"
MPIEXEC = shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
pytestmark = pytest.mark.skipif(not shutil.which(MPIEXEC), reason="There is no MPI.")


def command(ranks, *arguments):
    return [*[MPIEXEC, "-n", str(ranks)] * (ranks > 1), sys.executable, *map(str, arguments)]


def run(ranks, *arguments, timeout=300):
    return subprocess.run(
        command(ranks, *arguments), env=ENVIRONMENT, capture_output=True, text=True, timeout=timeout
    )


def succeed(ranks, *arguments):
    done = run(ranks, *arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("ranks", [1, 3])
def test_collectives_and_their_derivatives(ranks, tmp_path):
    succeed(ranks, JOB, "collectives", tmp_path)


def test_the_ops_pass_the_checker_on_one_rank():
    def build(x):
        return [distributed.all_reduce(x * x), distributed.broadcast(x * x), distributed.all_gather(x * x)]

    check_op(build, [np.arange(6.0).reshape(2, 3)], lambda x: [x * x, x * x, (x * x)[None]])


def test_a_result_outlives_later_calls(mode):
    x = T.dvector()
    f = graphc.function([x], distributed.all_reduce(x), mode)
    results = [f(np.full(50_000, float(k)))[::2] for k in range(4)]
    assert [set(result) for result in results] == [{0}, {1}, {2}, {3}]


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="from 0 to 0, not 1"):
        distributed.broadcast(T.vector(), 1)
    with pytest.raises(ValueError, match="'product'"):
        distributed.all_reduce(T.vector(), "product")


def test_ranks_give_the_parameters_of_one_process_on_the_whole_batch(tmp_path):
    for ranks in 1, 2, 4:
        succeed(ranks, JOB, "train", tmp_path)
        first, *others = (np.load(tmp_path / f"{ranks}_{rank}.npy") for rank in range(ranks))
        np.testing.assert_allclose(first, np.load(tmp_path / "1_0.npy"), 1e-6, 1e-7)
        assert all((other == first).all() for other in others)


@pytest.mark.parametrize(
    "task, message", [("fail", "KeyError: 'the cause'"), ("leave", "the cause"), ("disagree", "float64 (3,)")]
)
def test_a_rank_that_fails_ends_the_job_with_its_message(task, message, tmp_path):
    done = run(2, JOB, task, tmp_path, timeout=60)
    assert done.returncode != 0
    assert message in done.stderr


def test_a_killed_run_resumes_from_its_checkpoint_with_the_same_result(tmp_path):
    whole, broken, options = tmp_path / "whole", tmp_path / "broken", [LENET, "--epochs", 3, "--checkpoint"]
    succeed(2, *options, whole)
    with subprocess.Popen(command(2, *options, broken), env=ENVIRONMENT, stderr=subprocess.DEVNULL) as job:
        while not broken.exists() and job.poll() is None:
            time.sleep(0.01)
        job.send_signal(signal.SIGTERM)
    assert graphc.load(broken).outputs[0].get_value() < 3
    assert "resuming after epoch" in succeed(2, *options, broken)
    for a, b in zip(*[graphc.load(path).outputs for path in (whole, broken)], strict=True):
        np.testing.assert_array_equal(a.get_value(), b.get_value())
