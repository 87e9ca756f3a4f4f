"""The examples in the docstrings of the reference run, and print what they show."""

import collections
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


def test_each_public_function_has_a_docstring_of_its_own():
    owners = collections.defaultdict(dict)
    for name, value in shown().items():
        # A method shares its function's text, and a type such as `dvector` is an instance of `TensorType`.
        is_function = inspect.isfunction(value) and "." not in value.__qualname__.rpartition("<locals>.")[2]
        if isinstance(value, graphc.Op) or (is_function and ".Tensor." not in name):
            owners[vars(value).get("__doc__") or (is_function and value.__doc__)][id(value)] = name
    assert [list(names.values()) for text, names in owners.items() if not text or len(names) > 1] == []


def test_a_hundred_have_an_example():
    assert len(EXAMPLES) >= 100
