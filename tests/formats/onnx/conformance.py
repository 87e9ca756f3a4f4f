"""Runs ONNX's node tests, from the installed package, and prints what became of them.

python -m tests.formats.onnx.conformance [PATTERN] [--mode FAST_COMPILE] [--free]
"""

import argparse
import collections
import copy
import re
import sys
import warnings

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner
from onnx.reference import ReferenceEvaluator

from graphc.onnx import Backend, UnsupportedError

PASSED, REFUSED, WRONG = "passed", "refused", "wrong"
#: Outside the test's tolerance, but nearer than its expected value to the result in float64.
NEARER = "more exact than expected"


def node_tests(pattern):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [test for test in load_model_tests(kind="node") if re.search(pattern, test.name)]


def _arrays(values):
    return [onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x for x in values]


def _with_free_extents(model):
    model = copy.deepcopy(model)
    for value in model.graph.input:
        for axis in value.type.tensor_type.shape.dim:
            axis.Clear()
    return model


def _in_float64(model, inputs):
    """What ONNX's own evaluator gives when nothing is rounded to a narrower float."""
    model, narrow = copy.deepcopy(model), (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16)
    for attribute in (a for node in model.graph.node if node.op_type == "Cast" for a in node.attribute):
        if attribute.name == "to" and attribute.i in narrow:
            attribute.i = onnx.TensorProto.DOUBLE
    for tensor in (a.t for node in model.graph.node for a in node.attribute if a.t.data_type in narrow):
        tensor.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor).astype("float64")))
    wide = [x.astype("float64") if x.dtype.kind == "f" else x for x in inputs]
    return ReferenceEvaluator(model).run(None, dict(zip([x.name for x in model.graph.input], wide)))


def _is_nearer(found, expected, exact):
    if found.shape != expected.shape or found.dtype != expected.dtype:
        return False
    return np.linalg.norm(found - exact) < np.linalg.norm(expected - exact)


def verdict(test, mode=None, free=False):
    """One of the four outcomes, and the reason."""
    outcome = PASSED, ""
    try:
        prepared = Backend.prepare(_with_free_extents(test.model) if free else test.model, mode=mode)
        for inputs, expected in (map(_arrays, pair) for pair in test.data_sets):
            found = list(prepared.run(inputs))
            try:
                Runner.assert_similar_outputs(expected, found, test.rtol, test.atol)
            except AssertionError:
                if not all(map(_is_nearer, found, expected, _in_float64(test.model, inputs))):
                    raise
                outcome = NEARER, ""
    except UnsupportedError as error:
        return REFUSED, re.sub(r" '.*'", "", str(error).splitlines()[0])
    except Exception as error:
        return WRONG, f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
    return outcome


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the tests' names")
    parser.add_argument("--mode", help="FAST_COMPILE runs on NumPy")
    parser.add_argument("--free", action="store_true", help="hide the inputs' extents until the call")
    options = parser.parse_args()
    counts, reasons = collections.Counter(), collections.Counter()
    for test in node_tests(options.pattern):
        outcome, reason = verdict(test, options.mode, options.free)
        counts[outcome] += 1
        if outcome == REFUSED:
            reasons[reason] += 1
        elif outcome != PASSED:
            print(f"{test.name}: {outcome}. {reason}", flush=True)
    for reason, count in reasons.most_common():
        print(f"{count:5} refused: {reason}")
    print(
        f"onnx {onnx.__version__}:", ", ".join(f"{counts[k]} {k}" for k in (PASSED, NEARER, REFUSED, WRONG))
    )
    sys.exit(counts[WRONG] > 0)


if __name__ == "__main__":
    main()
