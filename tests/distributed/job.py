"""What the tests run under mpiexec: `job.py TASK FOLDER`."""

import sys
from pathlib import Path

import numpy as np

import graphc
import graphc.tensor as T
from graphc import distributed
from graphc.backends.c.toolchain.cores import core_count, thread_count
from graphc.distributed import all_gather, all_reduce, broadcast, training

RANK, SIZE = distributed.rank(), distributed.size()


def collectives(folder):
    """Each Op against its matrix across the ranks: values, shapes, the gradient and Rop."""
    values, weights, tangents = np.random.default_rng(0).normal(size=(3, SIZE, SIZE, 2, 3))
    values, tangents, x = values[0], tangents[0], T.dmatrix()
    is_largest = values == values.max(0)
    for y, forward in [
        (all_reduce(x), lambda v: v.sum(0)),
        (all_reduce(x, "mean"), lambda v: v.mean(0)),
        (all_reduce(x, "max"), lambda v: (v * is_largest).sum(0)),
        (broadcast(x, SIZE - 1), lambda v: v[-1]),
        (all_gather(x), lambda v: v),
    ]:
        used = weights if y.ndim == 3 else weights[:, 0]
        slope = graphc.grad((y * used[RANK]).sum(), x)
        units = np.eye(values.size).reshape(-1, *values.shape)
        expected = np.reshape([(forward(unit) * used).sum() for unit in units], values.shape)[RANK]
        outputs = [y, y.shape, slope, graphc.Rop(y, x, T.constant(tangents[RANK]))]
        for mode in "FAST_RUN", "FAST_COMPILE":
            found = graphc.function([x], outputs, mode)(values[RANK])
            for a, b in zip(found, [forward(values), forward(values).shape, expected, forward(tangents)]):
                np.testing.assert_allclose(a, b, 1e-12, 1e-12)
    # Each exchange is now cut into parts, the last of which is shorter.
    distributed.collectives.MAX_COUNT = 4 * SIZE
    y = all_gather(x)
    outputs = [y, graphc.grad((y * weights[RANK]).sum(), x), all_reduce(x, "max"), broadcast(x, SIZE - 1)]
    found = graphc.function([x], outputs, "FAST_COMPILE")(values[RANK])
    for a, b in zip(found, [values, weights[:, RANK].sum(0), values.max(0), values[-1]]):
        np.testing.assert_allclose(a, b, 1e-12, 1e-12)
    assert all_reduce(np.int8(100)).eval() == 100 * SIZE
    assert all_reduce(np.float16(0.5), "mean").eval() == 0.5
    scalar = T.dscalar()
    assert np.isnan(all_reduce(scalar, "min").eval({scalar: np.nan if RANK == SIZE - 1 else 1.0}))
    draws = all_gather(T.shared_randomstreams.RandomStreams(1).uniform(())).eval()
    assert len(set(draws)) == SIZE
    assert thread_count() == max(core_count() // SIZE, 1)


def train(folder):
    training.BUCKET_BYTES = 200
    data, rng = np.random.default_rng(0).normal(size=(24, 5)), np.random.default_rng(RANK)
    parameters = [graphc.shared(rng.normal(size=shape)) for shape in [(5, 7), (7,), (7, 5), ()]]
    parameters.append(graphc.shared(rng.normal(size=(1, 5)).astype("float32"), broadcastable=(True, False)))
    distributed.broadcast_parameters(parameters)
    x, (first, bias, second, scale, shift) = T.dmatrix(), parameters
    loss = ((T.tanh(x @ first + bias) @ second * scale + shift - x) ** 2).mean()
    updates = [
        (p, p - (g / 16).astype(p.dtype)) for p, g in zip(parameters, distributed.grad(loss, parameters))
    ]
    step = graphc.function([x], loss, updates=updates)
    assert len(step.python_nodes) == 3 * (SIZE > 1)
    for _ in range(10):
        step(distributed.shard(data))
    np.save(folder / f"{SIZE}_{RANK}.npy", np.concatenate([p.get_value().ravel() for p in parameters]))


def fail(folder):
    if RANK == 1:
        raise KeyError("the cause")
    all_reduce(T.ones(2)).eval()


def leave(folder):
    if RANK == 1:
        sys.exit("the cause")
    all_reduce(T.ones(2)).eval()


def disagree(folder):
    all_reduce(T.ones(2 + RANK)).eval()


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]))
