import io

import numpy as np
import pytest

import graphc
import graphc.tensor as T
from graphc.printing import debugprint, pp

d, m = T.dvector("d"), T.dmatrix("m")
e = T.exp(d)
e.name = "e"
z = e * e + e


def lines(item, **options):
    return [line.rstrip() for line in debugprint(item, file="str", **options).splitlines()]


def test_the_tree_shows_each_node_once():
    assert lines(z) == lines(z.owner) == [
        "Elemwise{add} [id A] ''",
        " |Elemwise{mul} [id B] ''",
        " | |Elemwise{exp} [id C] 'e'",
        " | | |d [id D]",
        " | |Elemwise{exp} [id C] 'e'",
        " |Elemwise{exp} [id C] 'e'",
    ]  # fmt: skip


def test_options():
    assert lines(e, ids="int", print_type=True)[1] == " |d [id 1] <TensorType(float64, vector)>"
    assert lines(z, depth=2, ids="") == ["Elemwise{add}  ''", " |Elemwise{mul}  ''", " |Elemwise{exp}  'e'"]
    assert len(lines(z, stop_on_name=True)) == 5
    memory = {"done": {}, "used_ids": {}}
    assert [len(lines(z, **memory)) for _ in range(2)] == [6, 1]
    assert lines(T.split(d, [1, 1], 2)[1])[0] == "Split{axis=0}.1 [id A] ''"
    with pytest.raises(TypeError, match="takes variables"):
        debugprint("z")


def test_destinations(capsys):
    file = io.StringIO()
    assert debugprint(d, file=file) is file
    assert debugprint([d]) is None
    assert capsys.readouterr().out == file.getvalue() == "d [id A]\n"


def test_compiled_graphs_show_their_order(mode):
    expected = ["Sum [id A] ''   1", " |Elemwise{exp} [id B] 'e'   0", "   |d [id C]"]
    assert (
        lines(graphc.function([d], e.sum(), mode)) == lines(graphc.FunctionGraph([d], [e.sum()])) == expected
    )
    assert (
        "clients:[('[id B]', 1), ('[id B]', 1), ('[id A]', 2)]"
        in lines(graphc.FunctionGraph([d], [z]), print_clients=True)[2]
    )


def test_inner_graphs_follow():
    class Holder(graphc.Op):
        itypes = otypes = (T.dvector,)
        inner_graph = graphc.FunctionGraph([m], [-m])

    assert lines(Holder()(d))[2:] == [
        "",
        "Inner graphs:",
        "",
        "Holder [id A] ''",
        " >Elemwise{neg} [id C] ''",
        " > |m [id D]",
    ]


def test_deep_graphs_print():
    y = d
    for _ in range(1500):
        y = -y
    assert len(lines(y)) == 1501
    assert pp(y) == "(-" * 1500 + "d" + ")" * 1500


@pytest.mark.parametrize(
    ("variable", "text"),
    [
        (z, "((exp(d) * exp(d)) + exp(d))"),
        (-d / abs(m), "((-d) / |m|)"),
        (T.dot(m.T, d), "(m.T \\dot d)"),
        (T.dscalar("s") ** 2, "(s ** TensorConstant{2})"),
        (d.astype("int32").sum(), "Sum(int32(d))"),
    ],
)
def test_formulas(variable, text):
    assert graphc.pp(variable) == text


def test_the_text_of_a_graph_grows_as_the_graph_does():
    h = x = T.dscalar("x")
    for _ in range(1000):
        h = h + T.tanh(h)
    assert len(graphc.pp(h)) < 100 * 2000 and len(graphc.printing.debugprint(h, file="str")) < 500 * 3000
    # The lines of the formula are Python, but for their names.
    h = x
    for _ in range(30):
        h = h + T.tanh(h)
    *lines, last = graphc.pp(h).replace("%", "v").splitlines()
    exec("\n".join([*lines, f"result = {last}"]), names := {"x": 0.1, "tanh": np.tanh})
    np.testing.assert_allclose(names["result"], h.eval({x: 0.1}))
