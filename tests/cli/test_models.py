"""`graphc show` and `graphc convert`."""

import numpy as np
import pytest

import graphc
import graphc.tensor as T
from graphc.cli import main


@pytest.fixture
def path(tmp_path):
    x, w = T.TensorType("float32", shape=(None, 300))("x"), graphc.shared(np.ones((300, 4), "float32"), "w")
    y = T.tanh(T.tanh(T.dot(x, w) / np.float32(300)))
    y.name = "y"
    graphc.save(tmp_path / "model.graphc", [x], y)
    return tmp_path / "model.graphc"


def test_show_lists_inputs_outputs_parameters_and_operators(path, capsys):
    assert main(["show", str(path)]) == 0
    assert capsys.readouterr().out.splitlines() == [
        "inputs",
        "  x  float32 (?, 300)",
        "outputs",
        "  y  float32 (?, ?)",
        "parameters (1,200 values)",
        "  w  float32 (300, 4)",
        "operators (4 nodes)",
        "  tanh      2",
        "  Dot       1",
        "  true_div  1",
    ]


def test_show_looks_into_loops_marks_updates_and_escapes_names(path, capsys):
    x, count = T.dvector("\x1b[2J"), graphc.shared(0, "count")
    graphc.save(path, [x], graphc.map(T.erf, x)[0], {count: count + 1})
    main(["show", str(path)])
    printed = " ".join(capsys.readouterr().out.split())
    assert "\\x1b[2J float64 (?)" in printed and "count int64 (), updated" in printed and "erf 1" in printed


@pytest.mark.parametrize("middle", ["copy"])
def test_convert_goes_there_and_back(path, middle):
    assert main(["convert", str(path), str(path.with_name(middle))]) == 0
    assert main(["convert", str(path.with_name(middle)), str(path.with_name("back"))]) == 0
    (y,) = graphc.load(path.with_name("back")).function(mode="FAST_COMPILE")(np.ones((2, 300), "float32"))
    np.testing.assert_allclose(y, np.full((2, 4), np.tanh(np.tanh(1))), 1e-6)


@pytest.mark.parametrize(("content", "message"), [(None, "No such file"), (b"PK\x03\x04...", "truncated")])
def test_a_bad_file_gives_a_message_and_writes_nothing(tmp_path, capsys, content, message):
    source, target = tmp_path / "source", tmp_path / "target"
    if content:
        source.write_bytes(content)
    for command in (["show", str(source)], ["convert", str(source), str(target)]):
        assert main(command) == 1
        error = capsys.readouterr().err
        # Python's own messages double the backslashes of a path.
        error = error.replace("\\\\", "\\")
        assert error.startswith(f"graphc {command[0]}: ") and message in error and str(source) in error
    assert not target.exists()
