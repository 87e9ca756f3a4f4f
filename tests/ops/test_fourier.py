import numpy as np
import pytest

import graphc
import graphc.tensor as T


def test_native_transforms_with_every_radix_and_remainder(rng):
    x = T.dmatrix()
    f = graphc.function([x], T.fft.rfft(x), "FAST_RUN")
    for length in [*range(1, 130), 3**6, 5**4, 37 * 35, 1000, 1009, 4096]:
        rows = rng.normal(size=(2, length))
        np.testing.assert_allclose(f(rows) @ [1, 1j], np.fft.rfft(rows), rtol=0, atol=1e-12)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 4e-7), ("float64", 1e-15)])
def test_batches_of_real_rows_there_and_back(dtype, tolerance, rng):
    x = T.matrix(dtype=dtype)
    spectrum = T.fft.rfft(x)
    back = [T.fft.irfft(spectrum, is_odd=is_odd) for is_odd in (False, True)]
    fs = [graphc.function([x], [spectrum, each], "FAST_RUN") for each in back]
    for length in [*range(2, 35), 250, 1009, 1024, 2 * 1009]:
        rows = rng.normal(size=(19, length)).astype(dtype)
        pairs, again = fs[length % 2](rows)
        expected = np.fft.rfft(rows.astype("longdouble"))
        assert pairs.dtype == again.dtype == dtype
        assert np.linalg.norm(pairs @ [1, 1j] - expected) <= tolerance * np.linalg.norm(expected)
        assert np.linalg.norm(again - rows) <= 2 * tolerance * np.linalg.norm(rows)
