import gc
import os
import subprocess
import sys

import pytest

from graphc import change_flags, config
from graphc.config import parse_file, parse_flags

TEXT = "[global]\nfloatX = float32\ncflags = -O2 -Wl,-z,now\n\n[unittests]\nrseed = 7\n"
SETTINGS = {"floatX": "float32", "cflags": "-O2 -Wl,-z,now", "unittests.rseed": "7"}


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode(),
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("[global]\n", "# r\xe9glages\n").encode("latin-1"),
        TEXT.replace("float32", '"float32"  ; for speed').replace("\nc", "\n  c").encode(),
        TEXT.replace("-O2 ", "\n    -O2  # fast\n\t").encode(),
        TEXT.replace("global", "DEFAULT").replace("[unittests]", " [ unittests ] ").encode(),
    ],
    ids=["plain", "windows", "utf-16", "no-section", "quoted-and-indented", "continued", "default"],
)
def test_files_as_people_write_them(data, tmp_path):
    (tmp_path / "rc").write_bytes(data)
    assert parse_file(tmp_path / "rc") == SETTINGS


def test_flags_may_have_spaces_and_quotes():
    assert parse_flags(" floatX = float32, cflags='-O2 -Wl,-z,now',unittests.rseed=7,", "flags") == SETTINGS


def start(tmp_path, text, flags):
    (tmp_path / "rc").write_text(text)
    environment = os.environ | {"GRAPHCRC": str(tmp_path / "rc"), "GRAPHC_FLAGS": flags}
    program = "from graphc import config; print(config.floatX, config.unittests.rseed)"
    return subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)


def test_flags_override_the_file(tmp_path):
    assert start(tmp_path, TEXT, "unittests.rseed=8").stdout == "float32 8\n"


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("floatX = float33", "", "rc: 'float33' is not a value of the setting floatX"),
        ("\nfloatX float32", "", "rc, line 2"),
        ("", "floatx=float32", "GRAPHC_FLAGS: There is no setting 'floatx'. Did you mean 'floatX'?"),
    ],
)
def test_a_bad_setting_is_traced_to_its_source(text, flags, message, tmp_path):
    assert message in start(tmp_path, text, flags).stderr


def test_bad_names_and_values_change_nothing():
    with pytest.raises(ValueError, match="float64, float32"), change_flags(threads=77, floatX="int8"):
        pass
    with pytest.raises(AttributeError, match="floatX"):
        config.floatx = "float32"
    assert config.threads != 77


def test_change_flags_decorates_a_function():
    read = change_flags(threads=77)(lambda: config.threads)
    assert read() == read() == 77 != config.threads


def test_change_flags_can_be_entered_again_and_by_hand():
    @change_flags(threads=77)
    def nested(depth):
        return [*nested(depth - 1), config.threads] if depth else []

    assert nested(2) == [77, 77] and config.threads != 77
    with change_flags(threads=5):
        change_flags(threads=77).__enter__()
        gc.collect()
        assert config.threads == 77


def test_a_random_seed_is_drawn_once():
    seeds = set()
    for _ in range(3):
        with change_flags({"unittests.rseed": "random"}):
            seeds.add(config.unittests.rseed)
            assert config.unittests.rseed in seeds
    assert len(seeds) > 1 and config.unittests.rseed not in seeds
