"""Damages model files at random, and loads them under caps on memory and time.

    python -m tests.formats.mutation COUNT [--seed N] [--run]

Each must give a ModelFileError, or a model that can be saved again. With --run, each model also runs
natively and on NumPy. A file that crashes, or for which they differ, stays in the folder that is printed
first.
"""

import argparse
import collections
import contextlib
import copy
import dataclasses
import io
import json
import random
import resource
import signal
import sys
import tempfile
import time
import warnings
import zipfile
from pathlib import Path

import numpy as np

import graphc
from graphc.formats.native.fields import TYPE
from graphc.formats.native.reader import _picked, _Reader
from graphc.formats.native.writer import describe_model
from graphc.graph.traversal import rebuild, toposort
from tests.cases import all_cases

SPARE_BYTES, LOAD_SECONDS, RUN_SECONDS = 512 << 20, 2, 20
NUMBERS = [
    -(2**63),
    -(2**31),
    -2,
    -1,
    0,
    1,
    2,
    3,
    5,
    63,
    64,
    65,
    1000,
    2**31 - 1,
    2**32,
    2**62,
    2**63 - 1,
    10**30,
]
JUNK = [None, True, False, 1.5, float("nan"), "", "x", [], [[]], {}, "{0.__class__}", "{:99999999999}"]
JUNK += ["*/ abort(); /*", '"); abort(); //', "__import__('os').abort()", "object", "../x", "\ud800\0"]


def corpus():
    """Small models of each case of the Op checker, with their arguments as shared variables."""
    for case in all_cases().values():
        graph = dataclasses.replace(case, order=min(case.order, 1)).graph()
        values = {
            x: graphc.shared(np.asarray(v), shape=x.type.shape) for x, v in zip(graph.inputs, case.values)
        }
        ends = list(graph.outputs[:6])
        for level in graph.levels:
            values |= {
                g: rebuild([y], dict(values))[0].astype(g.dtype) for g, y in zip(level.weights, level.results)
            }
            ends += level.backward[:2]
        for end in rebuild(ends, values):
            with contextlib.suppress(NotImplementedError):
                if len(toposort([end])) <= 40:
                    yield describe_model(graphc.Model([], [end]))


def places(data):
    """Each (container, key) within some JSON."""
    for key in list(data) if isinstance(data, dict) else range(len(data)) if isinstance(data, list) else ():
        yield data, key
        yield from places(data[key])


class Mutator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        by_ops = collections.defaultdict(list)
        self.seen = collections.defaultdict(dict)
        for description, arrays in corpus():
            for name in sorted({op["op"] for op in description["ops"]}):
                by_ops[name].append((description, arrays))
            for container, key in places(description):
                if isinstance(key, str) and len(text := json.dumps(container[key])) < 300:
                    self.seen[key][text] = None
        #: A list for each Op, so that a rare one is damaged as often as a common one.
        self.models = list(by_ops.items())

    def file(self):
        pick = self.random.choice
        name, models = pick(self.models)
        description, arrays = copy.deepcopy(pick(models))
        way = pick(["json", "json", "graph", "graph", "graph", "graph", "values", "npy", "bytes", "bytes"])
        for _ in range(pick([1, 1, 2])):
            if way == "json":
                self.change(*pick(list(places(description))))
            if way == "graph":
                self.rewire(description, arrays, name)
            if way == "values" and arrays:
                self.change_values(arrays[pick(list(arrays))])
        if way == "graph":
            with contextlib.suppress(Exception):
                Forger(arrays.__getitem__).model(description)
        members = {"graph.json": json.dumps(description).encode()}
        for member, array in arrays.items():
            np.save(stream := io.BytesIO(), array)
            members[member] = stream.getvalue()
        if way == "npy":
            member = pick(list(members))
            members[member] = self.damaged(members[member])
        with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
            for member, data in members.items():
                archive.writestr(
                    zipfile.ZipInfo(member), data, pick([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
                )
        return self.damaged(stream.getvalue()) if way == "bytes" else stream.getvalue()

    def change(self, container, key, gently=False):
        pick, old = self.random.choice, container[key]
        choices = [json.loads(pick(list(self.seen[key])))] * 2 if key in self.seen else []
        choices += (
            [not old] if type(old) is bool else [old + 1, old - 1, pick(NUMBERS)] if type(old) is int else []
        )
        choices += [old + old[-1:], old[1:], old[::-1]] if isinstance(old, list) else []
        choices += (
            [pick(NUMBERS)] if gently and not choices else [] if gently else [pick(JUNK), pick(NUMBERS)]
        )
        container[key] = copy.deepcopy(pick(choices))
        if not gently and self.random.random() < 0.1:
            del container[key]

    def rewire(self, description, arrays, name):
        """Changes what an Op is, or what it is applied to, in a way that may well load."""
        pick = self.random.choice
        numbers = [number for number, op in enumerate(description["ops"]) if op.get("op") == name] or [0]
        op, nodes = description["ops"][number := pick(numbers)], description["nodes"]
        node = pick([node for node in nodes if node["op"] == number] or nodes)
        way = pick(["field", "field", "operand", "operand", "count", "op", "array", "array"])
        if way == "field" and len(op) > 1:
            self.change(*pick(list(places(op))[1:]), gently=True)
        elif way == "op":
            other, models = pick(self.models)
            description["ops"][number] = copy.deepcopy(
                next(o for o in pick(models)[0]["ops"] if o["op"] == other)
            )
        elif way == "count":
            self.change(node, "inputs", gently=True)
        elif way == "array" and (roots := description["shared"] + description["constants"]):
            root = pick(roots)
            if (member := f"arrays/{root['value']}.npy") in arrays:
                shape = [pick([n, n, n + 1, 0, 1]) for n in arrays[member].shape]
                dtype = pick([arrays[member].dtype] * 3 + ["bool", "int8", "uint64", "float16", "float32"])
                shape = pick([shape, shape, shape[1:], [*shape, 2]])
                arrays[member] = np.array(np.resize(arrays[member], shape), dtype)
                root["type"] = {"dtype": arrays[member].dtype.name, "shape": [pick([n, None]) for n in shape]}
        elif node["inputs"] and all(type(n) is int for n in node["inputs"]):
            node["inputs"][self.random.randrange(len(node["inputs"]))] = pick(
                range(max(node["inputs"]) % 99 + 1)
            )

    def change_values(self, array):
        if array.size:
            array.flags.writeable = True
            number = np.asarray(self.random.choice(NUMBERS[:-1])).astype(array.dtype)
            array.flat[self.random.randrange(array.size)] = number

    def damaged(self, data):
        data, pick = bytearray(data), self.random.choice
        # The headers at the start and the directory at the end decide the most.
        near = self.random.randrange(min(len(data), 128))
        at = pick([self.random.randrange(len(data)), near, len(data) - 1 - near])
        way = pick(["cut", "flip", "flip", "fill", "insert", "drop"])
        if way == "cut":
            del data[at:]
        elif way == "flip":
            data[at] ^= 1 << self.random.randrange(8)
        elif way == "fill":
            data[at : at + 4] = pick([b"\xff\xff\xff\x7f", b"\xff" * 4, b"\0" * 4, b"9999"])
        else:
            data[at : at + 9 * (way == "drop")] = self.random.randbytes(9 * (way == "insert"))
        return bytes(data)


class Forger(_Reader):
    """Makes the declared types agree with the changed graph, as someone who crafts a file would."""

    def _node(self, data, variables):
        row, op = self._ops[data["op"]]
        made = row.apply(op, _picked(variables, data["inputs"])).outputs
        data["outputs"] = [{"type": TYPE.write(output.type, None)} for output in made]
        return made


class TooSlow(BaseException):
    pass


@contextlib.contextmanager
def within(seconds):
    def interrupt(*_):
        raise TooSlow

    signal.signal(signal.SIGPROF, interrupt)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def outcome_of_running(model):
    outcomes = []
    for linker in ("c", "py"):
        try:
            with within(RUN_SECONDS):
                outcomes.append(model.function(mode=graphc.Mode(linker, "fast_run"), updates=None)())
        except (Exception, TooSlow) as error:
            return f"{linker} raised {type(error).__name__}"
    for native, reference in zip(*outcomes):
        if isinstance(native, np.ndarray) and (
            native.shape != reference.shape or not np.allclose(native, reference, 1e-2, 1e-3, equal_nan=True)
        ):
            return "differed"
    return "ran"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--run", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    mutator, outcomes, slowest = Mutator(arguments.seed), collections.Counter(), 0.0
    with contextlib.suppress(OSError):
        used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + SPARE_BYTES * (1 + 3 * arguments.run), -1))
    folder = Path(tempfile.mkdtemp(prefix="mutants-"))
    print(folder, file=sys.stderr, flush=True)
    for number in range(arguments.count):
        path, start = folder / f"{number}.graphc", time.process_time()
        path.write_bytes(mutator.file())
        try:
            with within(LOAD_SECONDS):
                model = graphc.load(path)
                describe_model(model)
            outcome = "loaded"
        except graphc.ModelFileError:
            outcome = "refused"
        slowest = max(slowest, time.process_time() - start)
        if outcome == "loaded" and arguments.run:
            outcome = outcome_of_running(model)
        outcomes[outcome] += 1
        if outcome in ("loaded", "refused", "ran") or outcome.endswith((" ValueError", " IndexError")):
            path.unlink()
        else:
            print(path, outcome, file=sys.stderr, flush=True)
    with contextlib.suppress(OSError):
        folder.rmdir()
    print(json.dumps({**outcomes, "slowest seconds": round(slowest, 3)}))


if __name__ == "__main__":
    main()
