"""Rows for the Op checker. Each module here has a list `CASES`, and `test_op_cases.py` runs them all."""

import importlib
import pkgutil
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np

from graphc.testing import check_op, fetch_seed
from graphc.testing.op_checker import CheckedGraph


@dataclass
class Case:
    """A name, and the arguments of `graphc.testing.check_op`.

    A case compiles two native functions, whatever the number of its results and of the samples in `also`.
    """

    name: str
    build: Callable
    values: Sequence
    reference: Callable
    _: KW_ONLY
    also: Sequence[Sequence] = ()
    types: Sequence | None = None
    dtype: str | Sequence[str] | None = None
    order: int = 2
    wrt: Collection[int] | None = None
    smooth: bool = True
    rtol: float | None = None
    atol: float | None = None

    def check(self, backend):
        options = {name: value for name, value in vars(self).items() if name != "name"}
        # Each emulated kernel is compiled twice, and only a maximum's second derivative has Ops of its own.
        if backend == "emulator" and not re.search("max|pool", self.name):
            options["order"] = min(self.order, 1)
        # A third derivative has the Ops of a second, and is slow to compile.
        options["order"] = options["order"] if backend == "numpy" else min(options["order"], 2)
        check_op(**options, backends=[backend])

    def graph(self):
        return CheckedGraph(self.build, self.values, self.types, self.order, self.wrt)


def floats(*shape, low=-2.0, high=2.0, dtype="float64", seed=0):
    """Uniform values that depend only on the arguments. Two arrays of one shape need two seeds."""
    rng = np.random.default_rng([fetch_seed(), seed, *shape])
    return np.asarray(rng.uniform(low, high, shape), dtype)


def integers(*shape, low=-9, high=10, dtype="int64", seed=0):
    """Like `floats`, from `low` up to but without `high`."""
    return np.asarray(np.floor(floats(*shape, low=low, high=high, seed=seed))).astype("int64").astype(dtype)


def all_cases():
    """Every case, by its family and its name."""
    found = {}
    for family in pkgutil.iter_modules(__path__):
        for case in importlib.import_module(f"{__name__}.{family.name}").CASES:
            name = f"{family.name}-{case.name}"
            assert name not in found, f"Two cases are named {name}."
            found[name] = case
    return found
