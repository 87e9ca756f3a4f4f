"""Writes graphs.pkl.xz. Run it with real Theano, in this folder."""

import gc
import lzma
import pickle
import sys

import numpy as np
import scipy.sparse
import theano
import theano.sparse
import theano.tensor as T
from theano.ifelse import ifelse
from theano.sandbox.rng_mrg import MRG_RandomStreams
from theano.tensor import nnet
from theano.tensor.shared_randomstreams import RandomStreams
from theano.tensor.signal.pool import pool_2d

sys.setrecursionlimit(100_000)
rng = np.random.RandomState(0)
x, i, images = T.matrix("x"), T.ivector("i"), T.tensor4("images")
values = [rng.randn(3, 4), np.array([2, 0, 1], "int32"), rng.randn(2, 1, 7, 6)]
W, b = theano.shared(rng.randn(4, 3), "W"), theano.shared(rng.randn(3), "b")
filters = theano.shared(rng.randn(2, 1, 3, 2), "filters")

p = nnet.softmax(T.dot(x, W) + b)
cost = -T.mean(T.log(p)[T.arange(i.shape[0]), i])
features = pool_2d(T.tanh(nnet.conv2d(images, filters) + b[:2].dimshuffle("x", 0, "x", "x")), (2, 2), True)
deep = x
for _ in range(150):
    deep = T.sin(deep) + 0.5
expressions = {
    "softmax": p,
    "cost": cost,
    "gradient": T.grad(cost, W),
    "labels": T.argmax(p, axis=1),
    "errors": T.mean(T.neq(T.argmax(p, axis=1), i)),
    "crossentropy": nnet.categorical_crossentropy(p, i),
    "logsoftmax": nnet.logsoftmax(x),
    "activations": T.add(nnet.sigmoid(x), nnet.softplus(x), nnet.relu(x), nnet.softsign(x), T.erf(x)),
    "choices": T.switch(x > 0, T.clip(x, 0.2, 1), abs(x) ** 1.5) / T.maximum(x, 1),
    "integers": (i // 2 + i % 2) / (i + 1) + T.cast(x[:, 0], "int32"),
    "reductions": x.max(0) + x.min() + x.prod(0) + x.var(0) + T.any(x > 1, 0) + T.all(x > -1),
    "slices": x[1:, i[0]] + x[::-2, -1] + x[i][:2, 0] + x[1:, i].sum(1),
    "mask": x[x > 0],
    "writes": T.set_subtensor(T.inc_subtensor(T.inc_subtensor(x[1:], 1)[i], 2)[i, i], 0),
    "shapes": T.concatenate([x.T.reshape((-1, 6)), T.ones((1, 6)), images.flatten(2)[:, :6]]),
    "others": T.cumsum(T.sort(x), 1) + T.eye(3, 4) + ifelse(i[0] > 1, x, -x) + T.split(x, [1, 2], 2)[0][0],
    "lenet": features,
    "lenet gradient": T.grad(features.sum(), filters),
    "image gradient": T.grad(features.sum(), images),
    "strided": nnet.conv2d(images, filters, border_mode="half", subsample=(2, 1), filter_flip=False),
    "old convolution": nnet.conv.conv2d(images, filters, border_mode="full"),
    "average": pool_2d(images, (3, 2), True, (2, 2), (1, 0), "average_exc_pad"),
    "border": pool_2d(images, (2, 4), False),
    "deep": deep,
}
inputs = [x, i, images]
compute = theano.function(inputs, expressions)
rate = T.dscalar("rate")
train = theano.function(
    [x, i, theano.In(rate, value=0.5)], cost, updates=[(W, W - rate * expressions["gradient"])], name="train"
)
streams = [MRG_RandomStreams(5), RandomStreams(6)]
lacking = {
    "Scan": theano.scan(lambda row: T.dot(row, W), x)[0],
    "mrg_uniform": x * streams[0].binomial(x.shape, dtype="float64", nstreams=2),
    "RandomFunction": x + streams[1].normal(x.shape),
    "Eig": T.nlinalg.eig(W[:3])[0],
}
stored = {
    "inputs": inputs,
    "values": values,
    "expressions": expressions,
    "expected": compute(*values),
    "W": W,
    "train": train,
    "predict": theano.function([x], {"p": p}, name="predict"),
    "lacking": lacking,
    "streams": streams,
    "callables": [T.tanh, nnet.sigmoid, nnet.softmax],
    "sparse": theano.shared(scipy.sparse.csr_matrix(np.eye(2))),
    "updates": theano.OrderedUpdates([(b, b + 1)]),
}
# Each variable remembers the stack that made it. These stacks hold no paths of the machine that ran this.
for item in gc.get_objects():
    if isinstance(item, theano.gof.utils.scratchpad):
        item.trace = [[("model.py", 7, "<module>", "y = f(x)")]]
pickled = pickle.dumps(stored, protocol=2)
trained = [train(*values[:2]), train(*values[:2], 0.1), W.get_value()]
with lzma.open("graphs.pkl.xz", "wb") as file:
    file.write(pickled + pickle.dumps(trained, protocol=2))
