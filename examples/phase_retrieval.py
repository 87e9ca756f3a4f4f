"""Recovers the aberration of a telescope from two images of a star, and saves a plot.

A camera sees only the squared magnitude of the Fourier transform of the light in the pupil. The phase, one
unknown for each pixel, is found by following the gradient through that transform. The second image is out of
focus, since one image alone cannot tell a phase from its mirror image.
"""

import argparse
from pathlib import Path

import numpy as np
import scipy.optimize
from common import png_path
from matplotlib.figure import Figure

from graphc.func import jit, value_and_grad

SIDE, SKY = 64, 1e-4
Y, X = np.mgrid[-2 : 2 : SIDE * 1j, -2 : 2 : SIDE * 1j]
PUPIL = X**2 + Y**2 < 1
DEFOCUS = np.stack([0 * X, 3 * (X**2 + Y**2)])
#: Astigmatism, coma and trefoil, in radians.
ABERRATION = 1.5 * X * Y + 0.6 * X * (3 * (X**2 + Y**2) - 2) + 0.5 * Y * (3 * X**2 - Y**2)


def images(phase: np.ndarray) -> np.ndarray:
    """What the camera sees, in focus and out of focus: the star, and the glow of the sky."""
    light = np.fft.fft2(PUPIL * np.exp(1j * (phase + DEFOCUS)), norm="ortho")
    return np.fft.fftshift(abs(light) ** 2, axes=(-2, -1)) + SKY


def loss(phases: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """The squared error of the images' amplitudes, for the phases as a flat vector."""
    return ((np.sqrt(images(phases.reshape(SIDE, SIDE))) - np.sqrt(seen)) ** 2).sum()


def save_plot(path: Path, seen: np.ndarray, found: np.ndarray) -> None:
    """Draws both images, the true phase and the recovered one."""
    figure = Figure(figsize=(10, 2.8), layout="constrained")
    panels = {"in focus": np.sqrt(seen[0]), "out of focus": np.sqrt(seen[1])}
    panels |= {"true phase": np.where(PUPIL, ABERRATION, np.nan), "recovered": np.where(PUPIL, found, np.nan)}
    for position, (axes, (title, values)) in enumerate(zip(figure.subplots(1, 4), panels.items())):
        style = {"cmap": "gray"} if position < 2 else {"cmap": "RdBu", "vmin": -1.5, "vmax": 1.5}
        axes.imshow(values[16:-16, 16:-16], **style)
        axes.set(title=title, xticks=[], yticks=[])
    figure.savefig(path)


def main(arguments: list[str] | None = None) -> None:
    """Runs the example."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--picture", type=png_path, default="phase_retrieval.png", metavar="FILE.png")
    options = parser.parse_args(arguments)

    seen = images(ABERRATION)
    objective = jit(value_and_grad(loss))
    fit = scipy.optimize.minimize(objective, np.zeros(SIDE * SIDE), (seen,), "L-BFGS-B", jac=True)
    # No image shows a phase that all pixels share.
    found = fit.x.reshape(SIDE, SIDE)
    found -= found[PUPIL].mean()
    print(f"aberration {ABERRATION[PUPIL].std():.3f} rad")
    print(f"error {(found - ABERRATION)[PUPIL].std():.1e} rad, after {fit.nfev} evaluations")
    save_plot(options.picture, seen, found)
    print(f"saved {options.picture}")


if __name__ == "__main__":
    main()
