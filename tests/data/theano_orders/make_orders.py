"""Builds seeded random graphs with `theano`, and notes the order of every list that it gives for them.

THEANO_FLAGS=cxx=,optimizer=None python make_orders.py orders.json [GRAPHS]
"""

import json
import random
import sys
from collections import OrderedDict, deque

import numpy as np
import scipy.sparse
import theano
import theano.sparse
import theano.tensor as T
from theano.gof import graph
from theano.ifelse import ifelse
from theano.sandbox.rng_mrg import MRG_RandomStreams
from theano.tensor import extra_ops, nlinalg, nnet, slinalg
from theano.tensor.nnet import abstract_conv, bn, conv3d2d, corr, neighbours
from theano.tensor.shared_randomstreams import RandomStreams
from theano.tensor.signal import conv as signal

GRAPHS = 30
QUICK = theano.Mode("py", None)
#: Each takes matrices and gives one. Every letter is one operand.
FORMS = """
    a + b; a - b; a * b; a / b; a > b; T.add(a, b, c, d); T.mul(a, b, c); T.dot(a, b); T.clip(a, b, c);
    T.switch(a, b, c); a - b.mean(0); a / b.std(); T.tanh(a).T; T.concatenate([a, b])[:3]; T.maximum(a, b);
    T.inc_subtensor(a[0], b[1]); nnet.relu(a, b); nnet.softmax(a + b[0]); nnet.binary_crossentropy(a, b);
    nnet.conv2d(image(a), image(b), border_mode='half')[0, 0];
    nnet.conv2d_transpose(image(a), image(b), (1, 1, 3, 3), border_mode='half')[0, 0];
    bn.batch_normalization(a, b, c, d, e); bn.batch_normalization_train(a, b[0], c[0], (0,))[0];
    bn.batch_normalization_test(a, b[0], c[0], d[0], e[0], (0,)); M.normal(a.shape, b, c);
    a * M.binomial(a.shape, p=0.5); R.normal(a.shape, b, c)
"""
#: The first letter of an operand tells its type: see `operands`.
CALLS = """
    T.add(v0, v1, v2, v3); T.mul(v0, m1, s2); v0 // v1; v0 % v1; v0 ** v1; v0 < v1; v0 >= v1; T.neq(v0, v1);
    j0 & j1; v0.clip(s0, s1); T.largest(v0, v1, v2); T.arctan2(v0, v1); T.isclose(v0, v1); T.fill(v0, s1);
    T.ceil_intdiv(j0, j1); T.var(v0 * v1); T.sum([v0, v1, v2]); T.mean([s0, s1, s2]); sum([v0, v1, v2]);
    T.dot(v0, m1); T.dot(m0, v1); T.dot(s0, m1); T.dot(t0, m1); T.dot(m0, t1); T.outer(v0, v1);
    T.tensordot(t0, t1, [[0, 2], [1, 0]]); T.batched_dot(t0, t1); T.batched_dot(m0, t1);
    T.batched_tensordot(t0, t1, 1); slinalg.kron(m0, m1); T.join(i0, m0, m1); T.stack([m0, m1], 1);
    T.stacklists([[s0, s1], [s2, s3]]); T.split(v0, [i0, i1], 2); m0.reshape((i0, i1)); m0.reshape(m1.shape);
    T.alloc(s0, i0, i1); T.eye(i0, i1, i2); T.tri(i0, i1, i2); T.arange(s0, s1, s2); T.tile(v0, i0);
    T.repeat(v0, j0); T.roll(m0, i0, 1); T.tril(m0, i0); T.specify_shape(m0, (i0, i1)); v0[i0:i1:i2];
    m0[i0:i1, i2]; m0[j0, j1]; m0[i0:i1, j0]; t0[j0, i0:i1, j1]; v0[v1 > 0]; T.take(m0, j0, 1);
    T.set_subtensor(v0[i0], s0); T.inc_subtensor(m0[j0], m1); T.set_subtensor(m0[j0, j1], v1);
    T.set_subtensor(v0[v1 > 0], s0); T.choose(j0, [v0, v1]); X.compress(v0, m0, 0); X.fill_diagonal(m0, s0);
    X.to_one_hot(j0, i0); X.bincount(j0, v0); X.searchsorted(v0, v1, sorter=j0);
    X.ravel_multi_index((j0, j1), (i0, i1)); X.unravel_index(j0, (i0, i1)); T.topk(v0, i0, sorted=False);
    nnet.relu(v0, s1); nnet.elu(v0, v1); nnet.categorical_crossentropy(m0, m1);
    nnet.categorical_crossentropy(nnet.softmax(m0), j0); nnet.binary_crossentropy(nnet.sigmoid(v0), v1);
    nnet.categorical_crossentropy(nnet.softmax(m0), m1); nnet.sigmoid_binary_crossentropy(v0, v1);
    nnet.softmax_with_bias(m0, v0); nnet.crossentropy_softmax_1hot_with_bias(m0, v0, j0)[0];
    nnet.h_softmax(m0, 3, 9, 3, 3, m1, v1, t2, m2); nnet.h_softmax(m0, 3, 9, 3, 3, m1, v1, t2, m2, j0);
    nnet.conv2d(q0, q1, border_mode='full'); nnet.conv2d(q0, q1, subsample=(2, 2), filter_flip=False);
    nnet.conv.conv2d(q0, q1); nnet.conv3d(p0, p1); nnet.separable_conv2d(q0, q1, q2, 3);
    A.conv2d_grad_wrt_inputs(q0, q1, (3, 3, 5, 5)); A.conv3d_grad_wrt_inputs(p0, p1, (3, 3, 5, 5, 5));
    A.conv2d_grad_wrt_weights(q0, q1, (3, 3, 1, 1)); A.AbstractConv2d_gradInputs()(q0, q1, (i0, i1));
    A.AbstractConv3d_gradInputs()(p0, p1, (i0, i1, i2)); A.AbstractConv2d_gradWeights()(q0, q1, (i0, i1));
    A.causal_conv1d(t0, t1, (3, 3, 3)); corr.CorrMM()(q0, q1); corr.CorrMM_gradInputs()(q0, q1, (i0, i1));
    signal.conv2d(m0, m1); conv3d2d.conv3d(p0, p1); neighbours.images2neibs(q0, (i0, i1), (i2, i3));
    bn.batch_normalization(m0, v0, v1, v2, v3, 'high_mem'); slinalg.solve(m0, v0); slinalg.eigvalsh(m0, m1);
    nlinalg.matrix_dot(m0, m1, m2); T.cov(m0, m1); ifelse(s0, [v0, v1], [v2, v3]); T.opt.Assert()(v0, s0, s1);
    theano.OpFromGraph([a, b], [b * v3 + a * v2])(v0, v1); S.dot(c0, m0); S.dot(m0, c0);
    S.structured_dot(c0, m0); S.structured_dot(m0, c0); c0 + c1; c0 + m0; m0 + c0; c0 * c1; m0 * c0; s0 * c0;
    c0 - c1; S.hstack([c0, c1], 'csr'); S.sampling_dot(m0, m1, c0); S.true_dot(c0, c1); S.row_scale(c0, v0);
    R.uniform((i0, i1), s0, s1); R.binomial((i0,), i1, s1); R.normal(avg=m1, std=m2); R.poisson((i0,), s0);
    R.random_integers((i0,), i1, i2); R.multinomial(n=i0, pvals=m0); R.permutation((i0,), i1);
    R.choice((i0,), v0, p=v1); M.uniform((i0, i1), s0, s1); M.truncated_normal((i0, i1), s0, s1);
    M.binomial(m0.shape, p=m1); M.multinomial(pvals=m0, n=i0)
"""
MODULES = {
    "theano": theano, "T": T, "X": extra_ops, "A": abstract_conv, "S": theano.sparse, "nnet": nnet, "bn": bn,
    "corr": corr, "signal": signal, "conv3d2d": conv3d2d, "neighbours": neighbours, "nlinalg": nlinalg,
    "slinalg": slinalg, "ifelse": ifelse, "image": lambda x: T.shape_padleft(x, 2),
}  # fmt: skip


def entries(table):
    return [entry.strip() for entry in table.split(";")]


def names(items):
    """The names of the variables that have one. A node goes by its first output."""
    items = [item.outputs[0] if isinstance(item, theano.Apply) else item for item in items]
    return " ".join(x.tag.label for x in items if hasattr(x.tag, "label"))


def labelled(x, label):
    # Theano derives names of its own from `name`.
    x.tag.label = label
    return x


class Anything(theano.Op):
    """It takes any variables, and gives `count` others."""

    __props__ = ("count",)

    def __init__(self, count):
        self.count = count

    def make_node(self, *inputs):
        return theano.Apply(self, list(inputs), [T.dscalar() for _ in range(self.count)])


def walks(rng):
    """Every walk, over a graph whose nodes are the same in any implementation."""
    pool, nodes = [labelled(T.dscalar(), f"x{k}") for k in range(rng.randint(1, 5))], []
    for k in range(rng.randint(1, 10)):
        nodes.append(Anything(rng.choice([1, 1, 2, 3])).make_node(*rng.choices(pool, k=rng.randint(1, 4))))
        pool += [labelled(y, f"n{k}.{j}") for j, y in enumerate(nodes[-1].outputs)]
    outputs = rng.choices(pool, k=2) + rng.choices(nodes[-1].outputs)
    rng.shuffle(outputs)
    # Theano fails, or walks past a blocker, where it is one of several outputs of its node.
    stops = [x for x in pool if rng.random() < 0.2 and (x.owner is None or x.owner.nout == 1)]
    inner = [x for x in stops if x not in outputs]
    needed = sorted(graph.ops([], outputs), key=nodes.index)
    first, second = sorted(rng.choices(needed, k=2), key=nodes.index)
    orderings = {second: [first]} if first is not second else {}

    def parents(x):
        return list(x.owner.inputs) if x.owner else None

    clients = {}
    found = {
        "ancestors": graph.ancestors(outputs, stops),
        "inputs": graph.inputs(outputs),
        "inputs of an iterator": graph.inputs(reversed(outputs), stops),
        "variables": graph.variables(stops, outputs),
        "orphans": graph.orphans(stops, outputs),
        "bfs": graph.stack_search(deque(outputs), parents),
        "dfs": graph.stack_search(deque(outputs), parents, "dfs"),
        "general_toposort": graph.general_toposort(outputs, parents),
        "io_toposort": graph.io_toposort(stops, outputs),
        "io_toposort with orderings": graph.io_toposort([], outputs, orderings),
        "io_toposort with clients": graph.io_toposort(inner, outputs, clients=clients),
        "clients": [reader for x in pool for reader in clients.get(x, [])],
        "list_of_nodes": graph.list_of_nodes(stops, [y for y in outputs if y.owner]),
        "clone_get_equiv": graph.clone_get_equiv(stops, outputs),
    }
    return {name: names(items) for name, items in found.items()}


class Program:
    """Random expressions, loops included, of labelled matrices."""

    def __init__(self, rng):
        self.rng = rng
        self.arguments = [labelled(T.dmatrix(), f"x{k}") for k in range(3)]
        self.shared = [labelled(theano.shared(np.ones((3, 3))), f"w{k}") for k in range(12)]
        self.streams = {"R": RandomStreams(1), "M": MRG_RandomStreams(1)}
        self.found, self.draws = {}, OrderedDict()

    def expression(self, pool, depth, may_loop=True):
        if depth == 0 or self.rng.random() < 0.15:
            return self.rng.choice(pool)
        if may_loop and self.rng.random() < 0.2:
            return self.loop(pool, depth)
        form = self.rng.choice(entries(FORMS))
        operands = {name: self.expression(pool, depth - 1, may_loop) for name in "abcde" if uses(form, name)}
        y = eval(form, {**MODULES, **self.streams, **operands})
        for letter, stream in self.streams.items():
            for k, (state, *_) in enumerate(stream.state_updates):
                labelled(state, f"{letter}{k}")
        return T.patternbroadcast(y.astype("float64"), (False, False))

    def some(self, pool, depth, least, most):
        return [self.expression(pool, depth, False) for _ in range(self.rng.randint(least, most))]

    def loop(self, pool, depth):
        rng = self.rng
        sequences = [T.stack([x, x]) for x in self.some(pool, depth - 1, 0, 2)]
        initials = [
            rng.choice([None, x, {"initial": T.stack([x, x]), "taps": [-2, -1]}])
            for x in self.some(pool, depth - 1, 1, 3)
        ]
        around, changed = self.some(pool, 1, 0, 1), rng.sample(self.shared, rng.randint(0, 2))

        def step(*given):
            inner = [*given, *given, *around, *self.shared, *self.arguments]
            outputs = [self.expression(inner, 2, False) + 0 for _ in initials]
            # Theano refuses an update that needs an argument which the step has not been passed.
            return outputs, OrderedDict(
                (w, self.expression([*given, *self.shared], 1, False)) for w in changed
            )

        count = self.expression(pool, 0).shape[0] if not sequences or rng.random() < 0.3 else None
        passed = list(dict.fromkeys(self.some(pool, depth - 1, 0, 2)))
        stacks, updates = theano.scan(step, sequences, initials, passed, count, return_list=True)
        self.found[f"updates of loop {len(self.found)}"] = list(updates)
        self.draws.update((x, value) for x, value in updates.items() if x not in self.shared)
        return rng.choice(stacks)[-1]


def uses(form, name):
    return name in compile(form, "", "eval").co_names


def programs(rng):
    """The inputs of ordinary expressions, and the shared variables of their functions."""
    program = Program(rng)
    pool, found = program.shared + program.arguments, program.found
    outputs = [program.expression(pool, 3) for _ in range(rng.randint(1, 2))]
    updates = [(w, program.expression(pool, 1, False)) for w in rng.sample(program.shared, rng.randint(0, 3))]
    updates += program.draws.items()
    *arguments, replaced = program.arguments
    givens = [(replaced, program.expression(program.shared, 1, False))]
    f = theano.function(arguments, [*outputs, replaced], QUICK, updates, givens, on_unused_input="ignore")
    found["inputs"] = graph.inputs(outputs)
    found["orphans"] = graph.orphans(program.arguments, outputs)
    found["inputs of a clone"] = graph.inputs(theano.clone(outputs, {replaced: arguments[0]}))
    found["get_shared"] = f.get_shared()
    found["maker.inputs"] = [given.variable for given in f.maker.inputs]
    found["updated"] = [given.variable for given in f.maker.expanded_inputs if given.update is not None]
    found["streams"] = [state for stream in program.streams.values() for state, *_ in stream.updates()]
    return {name: names(items) for name, items in found.items()}


def operands():
    """Shared scalars, vectors, matrices and so on up to rank 5, integers, their vectors, and sparse ones."""
    values = {letter: np.ones((3,) * rank) for rank, letter in enumerate("svmtqp")}
    values |= {"i": np.array(1), "j": np.ones(3, "int64"), "c": scipy.sparse.csr_matrix(np.eye(3))}
    labels = [(f"{letter}{k}", value) for letter, value in values.items() for k in range(4)]
    return {label: labelled(theano.shared(value), label) for label, value in labels}


def calls():
    """The inputs of each of `CALLS`."""
    known = {**MODULES, **operands(), "R": RandomStreams(1), "M": MRG_RandomStreams(1)}
    known["a"], known["b"] = T.dvectors(2)
    results = {call: eval(call, known) for call in entries(CALLS)}
    return {
        call: names(graph.inputs(y if isinstance(y, (list, tuple)) else [y])) for call, y in results.items()
    }


def network():
    """The parameters of a network, found as Lasagne finds a layer's, and its result. All have one shape."""
    a, b, c, d, e, f, g, h, i = (theano.shared(np.zeros((3, 3))) for _ in range(9))
    x = nnet.relu(bn.batch_normalization_test(T.dot(np.tri(3), a), b[0], c[0], d[0], e[0], (0,)), f)
    y, _ = theano.scan(lambda row, state: T.tanh(T.dot(state, h) - row * i[0]), x, g[0])
    leaves = graph.inputs(reversed([b, y, a]))
    return [leaf for leaf in leaves if isinstance(leaf, theano.compile.SharedVariable)], y


def weights():
    """Values for the `network`, as a list, and what it then gives."""
    parameters, y = network()
    values = np.random.RandomState(0).randint(1, 9, (len(parameters), 3, 3)) / 8
    for parameter, value in zip(parameters, values):
        parameter.set_value(value)
    return {"values": values.tolist(), "result": theano.function([], y, "FAST_COMPILE")().tolist()}


if __name__ == "__main__":
    seeds = range(int(sys.argv[2]) if sys.argv[2:] else GRAPHS)
    orders = {make.__name__: [make(random.Random(seed)) for seed in seeds] for make in (walks, programs)}
    with open(sys.argv[1], "w", encoding="utf-8") as file:
        json.dump({**orders, "calls": calls(), "weights": weights()}, file, indent=0)
