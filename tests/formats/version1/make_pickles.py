"""Wrote `pickles.xz`. It runs in the root of a checkout of the commit ed3b32b."""

import lzma
import pickle
import sys

import numpy as np
from graphc.sandbox.rng_mrg import MRG_RandomStreams

import graphc
import graphc.tensor as T
from graphc.graph.traversal import graph_inputs
from tests.cases import all_cases

PLAIN = graphc.Mode("py", None)


def case_pickle(case):
    """A case's graph with its derivatives, as built and as rewritten; its arguments; its results."""
    graph = case.graph()
    results = graph.outputs + graph.derivatives
    rewritten = graphc.function(graph.inputs, graph.outputs, graphc.Mode("py"), on_unused_input="ignore")
    states = {x: x.get_value() for x in graph_inputs(results) if hasattr(x, "container")}
    expected = graphc.function(graph.inputs, graph.outputs, PLAIN, on_unused_input="ignore")(*case.values)
    for x, value in states.items():
        x.set_value(value)
    derivatives = graph.derivatives if len(graph.derivatives) < 12 else []
    return pickle.dumps(
        (graph.inputs, graph.outputs, derivatives, rewritten.maker.fgraph, case.values, expected)
    )


def objects():
    x, w = T.dvector("x"), graphc.shared(np.ones(2), "w")
    streams, mrg = T.shared_randomstreams.RandomStreams(3), MRG_RandomStreams(5)
    outputs = {"cost": (x * w).sum(), "noise": streams.normal((2,)), "mrg": mrg.uniform((2,))}
    train = graphc.function([graphc.In(x, value=[1, 2])], outputs, updates=[(w, w + x)], name="train")
    train()
    found = {"train": train, "w": w, "streams": streams, "mrg": mrg}
    found["modes"] = [
        graphc.Mode("py").excluding("fusion"),
        graphc.compile.DebugMode(),
        graphc.compile.NanGuardMode(),
    ]
    found["model"] = graphc.load("tests/formats/version1/model.graphc")
    found["others"] = [
        graphc.OrderedUpdates({w: w + 1}),
        graphc.Out(x),
        graphc.shared([1, "a"]),
        T.dmatrix,
        T.exp,
    ]
    found["others"] += [
        graphc.sparse.csr_matrix("m"),
        graphc.gradient.DisconnectedType()(),
        graphc.grad,
        T.sum,
    ]
    found["others"] += [graphc.scalar.add, graphc.scalar.Scalar("float32"), graphc.Model, graphc.scan]
    stored = pickle.dumps(found)
    return stored, train(), [graphc.function([], s.uniform((2,)))() for s in (streams, mrg)]


if __name__ == "__main__":
    cases = {}
    for name, case in all_cases().items():
        try:
            cases[name] = case_pickle(case)
        except (pickle.PicklingError, AttributeError) as error:
            print(name, error)
    # The cases that hold an Op or a function of the tests would need that module.
    cases = {name: stored for name, stored in cases.items() if b"tests.cases" not in stored}
    with lzma.open(sys.argv[1], "wb", preset=9 | lzma.PRESET_EXTREME) as file:
        pickle.dump({"cases": cases, "objects": objects()}, file)
    print(len(cases))
