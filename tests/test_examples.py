"""Each example runs at a small size, and gets a result that is right."""

import gzip
import re
import struct

import autoencoder
import char_lstm
import digits
import eight_schools
import garch
import gaussian_process
import lenet
import newton_cg
import numpy as np
import ode_fit
import phase_retrieval
import pymc_regression
import pytest
import saliency
import scipy.optimize
import scipy.stats
from common import adam
from PIL import Image

import graphc
import graphc.tensor as T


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


def test_the_autoencoder_removes_noise_and_draws_it(mnist, sample, capsys):
    autoencoder.main(["--data", str(mnist), "--epochs", "5", "--picture", str(mnist / "digits.png")])
    noisy, restored = printed(capsys, "error, noisy", "error, restored")
    assert restored < noisy / 3
    # Each pixel of a digit is drawn 3 x 3, in three rows to the right of their names.
    rows = np.split(np.asarray(Image.open(mnist / "digits.png"))[::3, -12 * 84 :: 3] / 255, 3)
    np.testing.assert_allclose(rows[0], np.hstack(sample[1].images[:12, 0]), atol=0.005)
    assert np.mean((rows[2] - rows[0]) ** 2) < np.mean((rows[1] - rows[0]) ** 2) / 3


def test_the_lstm_beats_frequencies_on_real_text(capsys):
    char_lstm.main(["--steps", "150", "--size", "64"])
    learnt, frequencies = printed(capsys, "held-out bits per character", "frequencies alone")
    assert learnt < frequencies - 1


def test_the_lstm_writes_what_takes_a_memory_to_predict(tmp_path, capsys):
    # After a dash, the last character alone does not tell what comes next.
    (tmp_path / "text").write_text("a-b-é-" * 400, encoding="utf-8-sig")
    char_lstm.main(["--steps", "150", "--size", "64", "--text", str(tmp_path / "text")])
    assert capsys.readouterr().out.count("a-b-é-") > 60


@pytest.mark.parametrize("content, message", [(b"short", "has 5 characters"), (b"\xff" * 9999, "as UTF-8")])
def test_the_lstm_refuses_an_unfit_text(tmp_path, content, message):
    (tmp_path / "text").write_bytes(content)
    with pytest.raises(SystemExit, match=message):
        char_lstm.main(["--text", str(tmp_path / "text")])


def test_the_garch_fit_is_the_maximum_of_the_likelihood(capsys):
    returns = garch.simulate(1000)

    def cost(theta):
        variances = [returns.var()]
        for last in returns[:-1]:
            variances.append(theta @ [1, last**2, variances[-1]])
        return -scipy.stats.norm.logpdf(returns, scale=np.sqrt(variances))[1:].sum()

    best = scipy.optimize.minimize(cost, list(garch.TRUTH.values()), method="Nelder-Mead")
    steps = 1e-4 * np.eye(3)
    corners = [(1, 1), (1, -1), (-1, 1), (-1, -1)]
    hessian = [
        [sum(p * q * cost(best.x + p * a + q * b) for p, q in corners) / 4e-8 for a in steps] for b in steps
    ]
    garch.main(["--days", "1000"])
    likelihood, *theta, error = printed(capsys, "log likelihood", "omega", "alpha", "beta", "standard error")
    assert likelihood == pytest.approx(-best.fun, abs=2e-3)
    assert theta == pytest.approx(best.x, abs=1e-3)
    assert error == pytest.approx(np.sqrt(np.linalg.inv(hessian)[0, 0]), rel=0.02)


def test_the_chain_has_the_means_that_quadrature_gives(capsys):
    # Given mu and tau, the schools' effects integrate out exactly.
    mu, tau = np.meshgrid(np.linspace(-20, 30, 200), np.arange(0.05, 60, 0.1))
    spreads = np.hypot(eight_schools.ERRORS, tau[..., None])
    density = scipy.stats.norm.pdf(eight_schools.EFFECTS, mu[..., None], spreads).prod(axis=-1)
    density *= scipy.stats.norm.pdf(mu, scale=5) * scipy.stats.cauchy.pdf(tau, scale=5)
    first = mu + (eight_schools.EFFECTS[0] - mu) * (tau / spreads[..., 0]) ** 2
    eight_schools.main(["--draws", "10000"])
    accepted, *means = printed(capsys, "accepted", "\nmu", "\ntau", "school A")
    assert 75 < accepted < 99
    assert means == pytest.approx([np.average(x, weights=density) for x in (mu, tau, first)], abs=0.25)


def test_the_gaussian_process_has_scipys_likelihood(rng):
    x, y = rng.normal(size=(2, 20))
    objective, _ = gaussian_process.compile_process(x, y)
    covariance = 4 * np.exp(-2 * np.subtract.outer(x, x) ** 2) + 0.09 * np.eye(20)
    cost, _ = objective(np.log([0.5, 2, 0.3]))
    assert cost == pytest.approx(-scipy.stats.multivariate_normal.logpdf(y, cov=covariance), rel=1e-10)


def test_the_gaussian_process_finds_the_curve_and_the_noise(capsys):
    gaussian_process.main(["--points", "150"])
    noise, error, covered = printed(capsys, "noise", "error of the curve", "two standard deviations")
    assert noise == pytest.approx(gaussian_process.NOISE, rel=0.15)
    assert error < gaussian_process.NOISE / 2 and covered > 80


def test_newton_cg_converges_in_a_few_steps(capsys):
    newton_cg.main(["--images", "500"])
    steps, norm, accuracy = printed(capsys, "Newton steps", "final gradient norm", "held-out accuracy")
    assert steps < 20 and norm < 1e-6 and accuracy > 80


def test_the_ode_fit_finds_the_rates(tmp_path, capsys):
    ode_fit.main(["--picture", str(tmp_path / "fit.png")])
    assert printed(capsys, *ode_fit.TRUTH) == pytest.approx(list(ode_fit.TRUTH.values()), rel=0.06)
    assert Image.open(tmp_path / "fit.png").size == (700, 350)


def test_phase_retrieval_recovers_the_aberration(tmp_path, capsys):
    phase_retrieval.main(["--picture", str(tmp_path / "phase.png")])
    aberration, error = printed(capsys, "aberration", "error")
    assert error < aberration / 1000 and Image.open(tmp_path / "phase.png").size == (1000, 280)


def _lenet_problem(rng):
    model, images, labels = lenet.LeNet(rng), T.ftensor4(), T.lvector()
    loss = T.nnet.categorical_crossentropy(model(images), labels).mean()
    batch = [rng.random((2, 1, 28, 28), "float32"), np.array([3, 7])]
    return [images, labels], loss, model.weights + model.biases, batch


def _lstm_problem(rng):
    model, passages = char_lstm.CharacterModel(rng, 7, 8), T.lmatrix()
    return [passages], model.loss(passages), model.parameters, [rng.integers(7, size=(6, 3))]


@pytest.mark.parametrize("problem", [_lenet_problem, _lstm_problem])
def test_a_model_trains_on_a_gpu_as_on_the_host_and_transfers_only_batch_and_loss(problem, gpu):
    losses = {}
    for device in "cpu", "cuda":
        inputs, loss, parameters, batch = problem(np.random.default_rng(0))
        with graphc.change_flags(device=device, assert_no_cpu_op="raise"):
            train = graphc.function(inputs, loss, updates=adam(loss, parameters, 1e-4))
        losses[device] = [train(*batch) for _ in range(3)]
    np.testing.assert_allclose(losses["cuda"], losses["cpu"], 1e-3)
    assert losses["cuda"][2] < losses["cuda"][0]
    before = vars(gpu.statistics).copy()
    train(*batch)
    done = {name: count - before[name] for name, count in vars(gpu.statistics).items()}
    assert done["uploaded_bytes"] == sum(array.nbytes for array in batch)
    assert (done["downloaded_bytes"], done["replays"]) == (loss.type.filter(0).nbytes, 1)


def test_the_saliency_map_is_bright_where_the_model_looks(tmp_path, capsys):
    x = T.ftensor4()
    graphc.save(
        tmp_path / "model.onnx",
        [x],
        [T.stack([-(x.sum((1, 2, 3)) ** 2), x[:, :, :50].sum((1, 2, 3)) ** 2], 1)],
    )
    saliency.main(["--model", str(tmp_path / "model.onnx"), "--output", str(tmp_path / "map.png")])
    drawn = np.asarray(Image.open(tmp_path / "map.png"))[:, 224:]
    assert printed(capsys, "class") == [1]
    assert drawn[:45].min() > 250 and drawn[55:].max() == 0


def test_the_pymc_model_finds_its_parameters_and_is_plotted(capsys, tmp_path):
    pymc_regression.main(["--picture", str(tmp_path / "forest.png")])
    assert printed(capsys, "slope =", "noise =") == pytest.approx([-0.7, 0.5], abs=0.06)
    assert np.std(Image.open(tmp_path / "forest.png").convert("L")) > 10
