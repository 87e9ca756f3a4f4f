"""Each example runs at a small size, and gets a result that is right."""

import gzip
import re
import struct

import digits
import lenet
import numpy as np
import pytest


def printed(capsys, *labels):
    """The first number after each label in what was printed."""
    text = capsys.readouterr().out
    found = [re.search(re.escape(label) + r"\W*?(-?\d[\d,]*\.?\d*(?:e[-+]\d+)?)", text) for label in labels]
    assert all(found), text
    return [float(match[1].replace(",", "")) for match in found]


def idx(array):
    return bytes([0, 0, 8, array.ndim]) + struct.pack(f">{array.ndim}I", *array.shape) + array.tobytes()


@pytest.fixture(scope="module")
def sample():
    return digits.load()


@pytest.fixture
def mnist(tmp_path, sample):
    """A folder of IDX files, with 1,000 real digits to train on and 300 held out."""
    for part, (images, labels), count in zip(["train", "t10k"], sample, [1000, 300]):
        pixels = np.round(images[:count, 0] * 255).astype("uint8")
        (tmp_path / f"{part}-images-idx3-ubyte").write_bytes(idx(pixels))
        (tmp_path / f"{part}-labels-idx1-ubyte").write_bytes(idx(labels[:count].astype("uint8")))
    return tmp_path


def test_the_sample_is_shuffled_and_no_held_out_digit_is_trained_on(sample):
    training, held_out = sample
    assert (len(training.images), len(held_out.images)) == (4000, 1000)
    assert np.bincount(held_out.labels, minlength=10).min() > 70
    assert not {image.tobytes() for image in training.images} & {image.tobytes() for image in held_out.images}


def test_lenet_learns_digits(mnist, capsys):
    lenet.main(["--data", str(mnist), "--epochs", "3"])
    accuracy, count, speed = printed(capsys, "held-out accuracy", "% of", "training speed")
    assert accuracy > 85 and count == 300 and speed > 0


@pytest.mark.parametrize(
    "rename, pack",
    [
        (lambda name: name, bytes),
        (lambda name: name + ".gz", gzip.compress),
        (lambda name: name + ".gz", bytes),
        (lambda name: name.replace("-idx", ".idx"), bytes),
        (lambda name: f"{name}/{name}", bytes),
    ],
    ids=["plain", "gzipped", "unpacked by a browser", "dotted", "nested"],
)
def test_idx_files_are_read_as_users_have_them(mnist, sample, rename, pack):
    for path in list(mnist.iterdir()):
        data, new = pack(path.read_bytes()), mnist / rename(path.name)
        path.unlink()
        new.parent.mkdir(exist_ok=True)
        new.write_bytes(data)
    for part, whole, count in zip(digits.load(mnist), sample, [1000, 300]):
        np.testing.assert_array_equal(part.images, whole.images[:count], strict=True)
        np.testing.assert_array_equal(part.labels, whole.labels[:count], strict=True)


@pytest.mark.parametrize(
    "name, damage, message",
    [
        ("t10k-images", lambda data: data[:-1], "235,199 bytes of data.* needs 235,200"),
        ("t10k-images", lambda data: data[:9], "not an IDX file"),
        ("t10k-images", lambda data: b"", "not an IDX file"),
        ("t10k-images", lambda data: b"<!DOCTYPE html><title>Not found", "not an IDX file.*DOCTYPE"),
        ("t10k-images", lambda data: gzip.compress(data)[:-50], "Cannot read"),
        ("t10k-images", lambda data: idx(np.zeros((300, 32, 32), "uint8")), r"\(32, 32\), not 28 by 28"),
        ("train-labels", lambda data: idx(np.zeros(999, "uint8")), "1000 images, but .* 999 labels"),
        ("train-labels", lambda data: idx(np.full(1000, 10, "uint8")), "label 10"),
    ],
)
def test_a_damaged_idx_file_is_named_with_its_fault(mnist, name, damage, message):
    (path,) = mnist.glob(name + "*")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(SystemExit, match=message) as stopped:
        lenet.main(["--data", str(mnist)])
    assert path.name in str(stopped.value)


def test_missing_idx_files_are_named(tmp_path):
    with pytest.raises(SystemExit, match="neither train-images-idx3-ubyte nor"):
        lenet.main(["--data", str(tmp_path)])
    with pytest.raises(SystemExit, match="nowhere is not a folder"):
        lenet.main(["--data", str(tmp_path / "nowhere")])
