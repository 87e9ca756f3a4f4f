"""Pictures of graphs."""

import shutil
from xml.etree import ElementTree

import pytest

import graphc
import graphc.tensor as T
from graphc.printing import pydotprint

NAME = 'a "name" \\N &amp; <b>'


@pytest.fixture
def y():
    return T.tanh(T.dvector(NAME) * graphc.shared(2.0, "w"))


def test_the_text_has_each_node_and_edge(y, tmp_path, capsys):
    pydotprint(y, tmp_path / "graph.dot")
    text = (tmp_path / "graph.dot").read_text()
    assert (text.count("->"), text.count("shape=box")) == (5, 3)
    assert "tanh" in text and "graph.dot" in capsys.readouterr().out


@pytest.mark.skipif(shutil.which("dot") is None, reason="Graphviz is not installed.")
def test_graphviz_draws_any_name_and_a_notebook_gets_the_picture(y):
    assert NAME in ElementTree.fromstring(y._repr_svg_()).itertext()
    f = graphc.function([y.owner.inputs[0].owner.inputs[0]], y)
    assert "Composite" in f._repr_svg_()
    assert pydotprint(f, return_image=True).startswith(b"\x89PNG")


def test_without_graphviz_a_notebook_shows_text_and_drawing_says_what_to_do(y, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert y._repr_svg_() is None
    with pytest.raises(RuntimeError, match="Install graphviz"):
        pydotprint(y, return_image=True)
