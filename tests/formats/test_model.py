import os

import numpy as np
import pytest

import graphc
import graphc.tensor as T
from graphc.formats.atomic import replacing
from graphc.formats.model import Model


def test_a_model_compiles_with_its_updates_and_lists_its_parameters():
    x, unused = T.dvector("x"), T.dscalar("unused")
    scale, count = graphc.shared(2.0, "scale"), graphc.shared(0, "count")
    noise = T.shared_randomstreams.RandomStreams(1).uniform((2,))
    model = Model([x, unused], x * scale + 0 * noise, [(count, count + 1)])
    assert model.parameters[:2] == [scale, count] and len(model.parameters) == 3
    (y,) = model.function(mode="FAST_COMPILE")([1, 2], 0)
    np.testing.assert_array_equal(y, [2, 4])
    model.function(mode="FAST_COMPILE", updates=None)([1, 2], 0)
    assert count.get_value() == 1


def test_a_model_is_checked_as_a_function_is():
    x, y = T.dvectors("x", "y")
    with pytest.raises(graphc.MissingInputError, match="needs y"):
        Model([x], x + y)
    with pytest.raises(TypeError, match="Only a shared variable"):
        Model([x], x, {x: x + 1})
    with pytest.raises(TypeError, match="must be a list"):
        Model(x, x)


def test_a_failed_write_leaves_the_earlier_file_and_nothing_else(tmp_path):
    path = tmp_path / "model"
    path.write_bytes(b"earlier")
    with pytest.raises(KeyboardInterrupt), replacing(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert path.read_bytes() == b"earlier" and os.listdir(tmp_path) == ["model"]


def test_a_write_follows_a_link_and_keeps_permissions(tmp_path, symlinks):
    path, link = tmp_path / "model", tmp_path / "latest"
    path.write_bytes(b"earlier")
    path.chmod(0o600)
    mode = path.stat().st_mode
    link.symlink_to(path)
    with replacing(link) as file:
        file.write(b"later")
    assert link.is_symlink() and path.read_bytes() == b"later" and path.stat().st_mode == mode
