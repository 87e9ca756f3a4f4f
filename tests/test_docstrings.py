"""The examples in the docstrings of the reference run, and print what they show."""

import doctest
import inspect

import numpy as np
import pytest

import graphc
from tests.test_public_api import shown

DOCSTRINGS = {name: inspect.getdoc(value) or "" for name, value in shown().items() if callable(value)}
#: Each docstring that has an example, under the first of its names.
EXAMPLES = {text: name for name, text in reversed(DOCSTRINGS.items()) if ">>>" in text}


@pytest.mark.parametrize("text", EXAMPLES, ids=EXAMPLES.values())
def test_an_example(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"np": np, "graphc": graphc, "T": graphc.tensor, "nn": graphc.nn}
    test = doctest.DocTestParser().get_doctest(text, names, EXAMPLES[text], None, 0)
    with graphc.change_flags(mode="FAST_COMPILE"):
        assert not doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(test).failed
