import numpy as np

import graphc
import graphc.tensor as T


def test_native_transforms_with_every_radix_and_remainder(rng):
    x = T.dmatrix()
    f = graphc.function([x], T.fft.rfft(x), "FAST_RUN")
    for length in [*range(1, 130), 3**6, 5**4, 37 * 35, 1000, 1009, 4096]:
        rows = rng.normal(size=(2, length))
        np.testing.assert_allclose(f(rows) @ [1, 1j], np.fft.rfft(rows), rtol=0, atol=1e-12)
