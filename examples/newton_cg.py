"""Fits a softmax regression to handwritten digits by Newton-CG.

The Hessian has 7,850 rows and is never formed: `Rop` of the gradient gives its product with a vector, for
about the price of a gradient.
"""

import argparse

import digits
import numpy as np
import scipy.optimize
from common import positive

import graphc
import graphc.tensor as T
from graphc import Variable

PENALTY = 1e-3


def logits(theta: Variable, images: np.ndarray) -> Variable:
    """The score of each digit, for each image. `theta` holds 10 biases, then the weights."""
    pixels = graphc.shared(images.reshape(len(images), -1).astype("float64"))
    return theta[:10] + T.dot(pixels, theta[10:].reshape((-1, 10)))


def main(arguments: list[str] | None = None) -> None:
    """Runs the example."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=positive, default=4000, help="how many to fit, at most 4000")
    options = parser.parse_args(arguments)
    (images, labels), held_out = digits.load()

    theta, direction = T.dvectors("theta", "direction")
    probabilities = T.nnet.softmax(logits(theta, images[: options.images]))
    misfit = T.nnet.categorical_crossentropy(probabilities, T.as_tensor_variable(labels[: options.images]))
    cost = misfit.mean() + PENALTY / 2 * T.sum(theta**2)
    gradient = graphc.grad(cost, theta)
    objective = graphc.function([theta], [cost, gradient])
    hessian_product = graphc.function([theta, direction], graphc.Rop(gradient, theta, direction))

    def report(at: np.ndarray) -> None:
        value, slope = objective(at)
        print(f"cost {value:.8f}, gradient norm {np.linalg.norm(slope):.1e}")

    start = np.zeros(10 + 10 * digits.SIDE**2)
    fit = scipy.optimize.minimize(
        objective, start, method="Newton-CG", jac=True, hessp=hessian_product, callback=report, tol=1e-7
    )
    guesses = logits(theta, held_out.images).argmax(axis=1).eval({theta: fit.x})
    print(f"Newton steps: {fit.nit}, Hessian products: {fit.nhev}")
    print(f"final gradient norm: {np.linalg.norm(objective(fit.x)[1]):.1e}")
    print(f"held-out accuracy: {np.mean(guesses == held_out.labels):.1%}")


if __name__ == "__main__":
    main()
