"""Compares imported operators with ONNX Runtime, on random inputs and attributes.

python -m tests.formats.onnx.differential [PATTERN] [--count 200] [--mode FAST_RUN]
"""

import argparse
import collections
import re
import sys

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper, parser

from graphc.onnx import Backend
from tests.formats.onnx.draws import DRAWS, SEQUENCES, Draw

SAME, BOTH_REFUSE, REFUSED, NO_ANSWER = (
    "the same",
    "both refuse",
    "only graphc refuses",
    "no answer to compare",
)
DIFFERENT, UNCHECKED = "different", "only ONNX Runtime refuses an index"
#: The newest opset that is drawn, and the dtypes, of which the first comes up most.
NEWEST = 26
DTYPES = {"float": "float32", "double": "float64", "float16": "float16", "bool": "bool"}
DTYPES |= {name: name for name in ("int8", "uint8", "int32", "uint32", "int64")}
TOLERANCES = {"float16": 1e-2, "float32": 1e-4, "float64": 1e-6}
#: ONNX Runtime's messages for an index or a length that is out of range.
OUT_OF_RANGE = re.compile(
    r"(?i)out of (data )?(bounds|range)|invalid (ind|sequence|value/s)|must be in|is negative|split evenly"
)


_VERSIONS = collections.defaultdict(set)
for _known in onnx.defs.get_all_schemas_with_history():
    _VERSIONS[_known.name].add(_known.since_version)


def _schema(d):
    versions = _VERSIONS[d.name]
    oldest = 12 if d.name in ("If", "Loop", "Scan") else 7
    opsets = sorted({max(version, oldest) for version in versions if version <= NEWEST})
    usable = [opset for opset in opsets if not onnx.defs.get_schema(d.name, opset).deprecated]
    d.version = d.choice(usable or [max(versions)])
    schema = onnx.defs.get_schema(d.name, d.version)
    allowed = [] if not schema.inputs else schema.inputs[1 if d.name == "Where" else 0].types
    dtypes = [dtype for name, dtype in DTYPES.items() if f"tensor({name})" in allowed] or ["float32"]
    d.dtype = d.pick(dtypes[0], d.choice(dtypes))
    return schema


def _attribute(declared, value):
    if declared.type == onnx.defs.OpSchema.AttrType.TENSOR:
        return numpy_helper.from_array(value)
    return value.tolist() if isinstance(value, np.ndarray) else value


def _node(d):
    """The node, and the values of its inputs."""
    schema = _schema(d)
    drawn = DRAWS[d.name](d)
    leading = drawn.get("$", [])
    given = [*leading, *[drawn.get(formal.name) for formal in schema.inputs[len(leading) :]]]
    while given and given[-1] is None:
        given.pop()
    values = {
        f"x{k}": np.array(x, "int64") if isinstance(x, list) else x
        for k, x in enumerate(given)
        if x is not None
    }
    attributes = {
        name: _attribute(declared, drawn[name])
        for name, declared in schema.attributes.items()
        if drawn.get(name) is not None and not (isinstance(drawn[name], list) and not drawn[name])
    }
    inputs = [f"x{k}" if f"x{k}" in values else "" for k in range(len(given))]
    outputs = [f"y{k}" for k in range(drawn.get("outputs", len(schema.outputs)))]
    return [helper.make_node(d.name, inputs, outputs, **attributes)], values, outputs


def _sequence_nodes(d):
    d.version, x = 18, d.data(1, 2)
    blanks = {"axis": d.axis(x.ndim), "flag": d.randint(0, 1)}
    blanks |= {"size": d.pick("", ", n"), "position": d.pick("", ", i", ", i")}
    if d.name == "SplitToSequence" and blanks["size"]:
        blanks["flag"] = 1  # By the standard it then has no effect. ONNX Runtime heeds it.
    graph = parser.parse_graph(f"g () => () {{ {SEQUENCES[d.name].format(**blanks)} }}")
    return (
        graph.node,
        {"x": x, "i": np.array(d.pick(0, d.randint(-5, 5))), "n": np.array(d.randint(1, 3))},
        ["y"],
    )


def random_model(name, seed):
    """A model of one operator, and its arguments. Inputs are stored or given, with fixed or free extents."""
    d = Draw(name, seed)
    nodes, values, outputs = (_sequence_nodes if name in SEQUENCES else _node)(d)
    stored = {key: x for key, x in values.items() if d.random() < (0.1 if key == "x0" else 0.5)}
    arguments, is_free = {key: x for key, x in values.items() if key not in stored}, d.random() < 0.5
    inputs = [
        helper.make_tensor_value_info(
            key, helper.np_dtype_to_tensor_dtype(x.dtype), [None] * x.ndim if is_free else x.shape
        )
        for key, x in arguments.items()
    ]
    initializers = [numpy_helper.from_array(x, key) for key, x in stored.items()]
    graph = helper.make_graph(
        nodes, name, inputs, map(helper.make_empty_tensor_value_info, outputs), initializers
    )
    return helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", d.version)], ir_version=10
    ), arguments


def run_in_onnx_runtime(model, arguments):
    onnxruntime.set_default_logger_severity(4)
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return session.run(None, arguments)


def _attempt(function, *arguments):
    try:
        return list(function(*arguments))
    except Exception as error:
        return " ".join(str(error).split())


def _difference(expected, found, slack=0):
    if (expected.dtype, expected.shape) != (found.dtype, found.shape):
        return f"{found.dtype}{found.shape}, not {expected.dtype}{expected.shape}"
    tolerance = TOLERANCES.get(found.dtype.name, 0)
    is_wrong = ~np.isclose(found, expected, tolerance, tolerance or slack, equal_nan=True)
    return f"{found[is_wrong][:4]}, not {expected[is_wrong][:4]}" if is_wrong.any() else None


def verdict(name, seed, mode="FAST_COMPILE"):
    """One of the outcomes, and the reason."""
    model, arguments = random_model(name, seed)
    expected = _attempt(run_in_onnx_runtime, model, arguments)
    found = _attempt(lambda: Backend.prepare(model, mode=mode).run(arguments))
    if isinstance(found, str):
        return BOTH_REFUSE if isinstance(expected, str) else REFUSED, found
    if isinstance(expected, str):
        return UNCHECKED if OUT_OF_RANGE.search(expected) else NO_ANSWER, expected
    # The standard does not say how an interpolated integer is rounded. ONNX Runtime mostly cuts it off.
    slack = int(any(attribute.s == b"linear" for attribute in model.graph.node[0].attribute))
    differences = [text for pair in zip(expected, found, strict=True) if (text := _difference(*pair, slack))]
    return (DIFFERENT, differences[0]) if differences else (SAME, "")


def main():
    arguments = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    arguments.add_argument("pattern", nargs="?", default="", help="a regular expression for the operators")
    arguments.add_argument("--count", type=int, default=200, help="the number of models of each operator")
    arguments.add_argument("--mode", default="FAST_COMPILE", help="FAST_RUN compiles each model")
    options = arguments.parse_args()
    counts = collections.Counter()
    for name in filter(re.compile(options.pattern).search, sorted([*DRAWS, *SEQUENCES])):
        for seed in range(options.count):
            outcome, reason = verdict(name, seed, options.mode)
            counts[outcome] += 1
            if outcome not in (SAME, BOTH_REFUSE):
                print(f"{name} {seed}: {outcome}: {reason}", flush=True)
    print(f"ONNX Runtime {onnxruntime.__version__}:", ", ".join(f"{n} {k}" for k, n in counts.most_common()))
    sys.exit(counts[DIFFERENT] + counts[UNCHECKED] > 0)


if __name__ == "__main__":
    main()
