"""What a type checker makes of a user's file."""

import re
import subprocess
import sys
from pathlib import Path

#: mypy must report the lines that say `# misspelt`, and no others.
PROGRAM = """
from typing import assert_type

import numpy as np

import graphc
import graphc.tensor as T
from graphc import Tensor
from graphc.graph import late

x, w = T.matrix("x"), graphc.shared(np.zeros(3))
cost = T.exp(x @ w).sum()
assert_type(T.exp(x), Tensor)
assert_type(x.sum(), Tensor)
assert_type(x @ w, Tensor)
assert_type(2 * x[0] - 1, Tensor)
assert_type(graphc.grad(cost, w), Tensor)
assert_type(graphc.grad(cost, [w, x]), list[Tensor])
train = graphc.function([x], cost, updates=[(w, w - graphc.grad(cost, w))])

T.exxp(x)  # misspelt
x.summ()  # misspelt
x.ndims  # misspelt
cost.owner.op.nope  # misspelt
late.summ(x)  # misspelt
graphc.config.flaotX  # misspelt
"""


def test_mypy_knows_tensors_and_reports_misspelt_names(tmp_path):
    (program := tmp_path / "program.py").write_text(PROGRAM, encoding="utf-8")
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", f"--cache-dir={tmp_path}", program]
    report = subprocess.run(command, cwd=Path(__file__).parent.parent, capture_output=True, text=True).stdout
    reported = {int(line) for line in re.findall(r"program.py:(\d+): error", report)}
    lines = enumerate(PROGRAM.splitlines(), 1)
    assert reported == {number for number, line in lines if line.endswith("# misspelt")}, report
