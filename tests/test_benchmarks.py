"""The benchmarks keep running, and their check of equal results can fail. Nothing here looks at a time."""

import measure
import numpy as np
import pytest
import run
import with_graphc
from field import with_c
from workloads import SUITES, WORKLOADS

import graphc

SMALL = {"batch": 3, "channels": 5, "side": 9, "rows": 7, "columns": 19, "steps": 6, "hidden": 8}
SMALL |= {"filters1": 3, "filters2": 4, "outputs": 4, "width": 4, "length": 5}
SMALL_FIELD = SMALL | {"n": 21, "d": 3, "k": 4, "m": 5, "points": 11, "counties": 5, "people": 9, "years": 3}
SMALL_FIELD |= {"nodes": 13, "edges": 30, "heads": 2}


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_workload_gives_the_same_on_both_backends(name):
    def two_calls(mode):
        workload, sizes = WORKLOADS[name], SMALL_FIELD if name in SUITES["field"] else SMALL
        with graphc.change_flags(mode=mode):
            call, _ = with_graphc.build(
                measure.formula_of("graphc", name), workload.task, workload.inputs(sizes)
            )
        return call() + call()

    assert run.equal(two_calls("FAST_RUN"), two_calls("FAST_COMPILE"))


@pytest.mark.parametrize("name", ["gmm", "hmm", "kalman", "jacobi", "nbody"])
def test_a_workload_gives_the_same_as_c_written_by_hand(name):
    task, inputs = WORKLOADS[name].task, WORKLOADS[name].inputs(SMALL_FIELD)
    ours, _ = with_graphc.build(measure.formula_of("graphc", name), task, inputs)
    by_hand, _ = with_c.build(measure.formula_of("c", name), task, inputs)
    for result, expected in zip(ours(), by_hand(), strict=True):
        np.testing.assert_allclose(result, expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("name", ["maxpool_gradgrad", "mlp_step", "lstm_step"])
def test_a_workload_gives_the_same_on_a_gpu(name, gpu, monkeypatch):
    workload, results = WORKLOADS[name], []
    for device in "cpu", "cuda":
        monkeypatch.setattr(with_graphc, "DEVICE", device)
        build = measure.waiting(with_graphc.build, gpu.synchronize)
        with graphc.change_flags(device=device):
            formula = getattr(with_graphc, name)
            results.append(measure.first_call(build, formula, workload.task, workload.inputs(SMALL))[1])
    assert run.equal(*results)


@pytest.mark.parametrize("result", [[1, 2.01], [1, np.nan], [[1, 2]]])
def test_a_result_that_differs_is_marked_and_gets_no_ratio(result, tmp_path, capsys):
    for system, results in {"graphc": [[1, 2], result], "jax": [[1, 2], [1, 2]]}.items():
        (tmp_path / system / "0").mkdir(parents=True)
        for name, array in zip(["right", "wrong"], results):
            call = 1e-6 if system == "graphc" else 3e-6
            np.savez(tmp_path / system / "0" / name, array, first=0.5, memory=1, call=call, version="1")
    systems = ["graphc", "jax"]
    assert not run.print_table(run.read_all(["right", "wrong"], systems, tmp_path), systems)
    table = capsys.readouterr().out
    assert "| `right` | 1.0 (0.50) | 3.0 (0.50) | 3.00 |" in table
    assert "| `wrong` | 1.0 (0.50) DIFFERS | 3.0 (0.50) | - |" in table
    assert "over 1 of 2 workloads: 3.00" in table
