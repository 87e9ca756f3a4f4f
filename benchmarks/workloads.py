"""What is measured: each workload's inputs, and what is asked of its formula.

The formulas themselves are in `with_graphc.py`, `with_jax.py` and `with_torch.py`, under the same names.
The suite `field` has its own, in its folder.
"""

import math

import numpy as np
from field.inputs import FIELD
from tasks import Inputs, Task, Workload

TRANSFORMER_LAYERS, HEADS = 4, 4


def _short_vectors(draw, length=8):
    return Inputs([draw.normal(length, dtype="float64") for _ in range(2)])


def _grouped_outcomes(draw, rows=1000, features=10, groups=20):
    slopes, offsets, x = (
        draw.normal(*s, dtype="float64") for s in [(features,), (groups,), (rows, features)]
    )
    group, outcome = draw.rng.integers(groups, size=rows), draw.rng.integers(2, size=rows).astype("float64")
    return Inputs([slopes, offsets, np.array(0.1)], [x, group, outcome])


def _returns(draw, steps=5000):
    return Inputs([np.array([0.1, 0.2, 0.6])], [draw.normal(steps, dtype="float64")])


def _matrices(draw, rows=2048, columns=2048):
    return Inputs([draw.normal(rows, columns), draw.normal(rows, columns)])


def _logits(draw, rows=2048, classes=1000):
    return Inputs([draw.normal(rows, classes)], [draw.one_hot(rows, classes)])


def _images(draw, batch=32, channels=64, side=56):
    return Inputs([draw.distinct(batch, channels, side, side)])


def _images_and_vector(draw, batch=32, channels=64, side=56):
    shape = batch, channels, side, side
    return Inputs([draw.distinct(*shape)], vectors=[draw.normal(*shape)])


def _images_and_filters(draw, batch=16, channels=64, side=56):
    return Inputs(
        [draw.normal(batch, channels, side, side), draw.normal(channels, channels, 3, 3, scale=0.05)]
    )


def _perceptron(draw, batch=128, hidden=512):
    shapes = [(784, hidden), (hidden,), (hidden, hidden), (hidden,), (hidden, 10)]
    layers = [draw.normal(*shape, scale=0.03) for shape in shapes]
    return Inputs(layers, [draw.normal(batch, 784), draw.one_hot(batch, 10)])


def _lenet(draw, batch=64, filters1=20, filters2=50):
    shapes = [(filters2, filters1, 5, 5), (16 * filters2, 500), (500, 10)]
    layers = [draw.normal(filters1, 1, 5, 5, scale=0.1), *(draw.normal(*s, scale=0.03) for s in shapes)]
    return Inputs(layers, [draw.normal(batch, 1, 28, 28), draw.one_hot(batch, 10)])


def _lenet_and_vectors(draw, batch=64, filters1=20, filters2=50):
    layers, data, *_ = _lenet(draw, batch, filters1, filters2)
    return Inputs(layers, data, [draw.normal(*layer.shape, scale=0.03) for layer in layers])


def _lstm(draw, steps=50, batch=32, features=64, hidden=128):
    shapes = [(features, 4 * hidden), (hidden, 4 * hidden), (4 * hidden,)]
    return Inputs([draw.normal(*s, scale=0.05) for s in shapes], [draw.normal(steps, batch, features)])


def resnet_blocks(width):
    """For each residual block of ResNet-18: its channels in and out, and its stride."""
    outputs = [width * factor for factor in (1, 1, 2, 2, 4, 4, 8, 8)]
    return [(i, o, 1 if i == o else 2) for i, o in zip([width, *outputs], outputs)]


def _resnet(draw, batch=32, side=32, width=64):
    def normalised_conv(inputs, outputs, size):
        filters = draw.normal(outputs, inputs, size, size, scale=math.sqrt(2 / inputs) / size)
        return [filters, 1 + draw.normal(outputs, scale=0.1), draw.normal(outputs, scale=0.1)]

    layers = normalised_conv(3, width, 3)
    for inputs, outputs, stride in resnet_blocks(width):
        layers += normalised_conv(inputs, outputs, 3) + normalised_conv(outputs, outputs, 3)
        layers += normalised_conv(inputs, outputs, 1) if stride > 1 else []
    layers.append(draw.normal(8 * width, 10, scale=0.05))
    return Inputs(layers, [draw.normal(batch, 3, side, side), draw.one_hot(batch, 10)])


def _transformer(draw, batch=8, length=128, width=256):
    layers = []
    for _ in range(TRANSFORMER_LAYERS):
        for shapes in [[(width, width)] * 4, [(width, 4 * width), (4 * width, width)]]:
            layers += [1 + draw.normal(width, scale=0.1), draw.normal(width, scale=0.1)]
            layers += [draw.normal(*shape, scale=shape[0] ** -0.5) for shape in shapes]
    layers.append(draw.normal(width, 10, scale=0.05))
    return Inputs(layers, [draw.normal(batch, length, width), draw.one_hot(batch, 10)])


def _channels_last(draw, batch=32, channels=64, side=56):
    half = (side + 1) // 2
    x = draw.distinct(batch, side, side, channels)
    return Inputs([x], vectors=[draw.normal(batch, half, half, channels)])


def _volumes(draw, batch=8, channels=16, side=32):
    x = draw.distinct(batch, channels, *[side] * 3)
    return Inputs([x], vectors=[draw.normal(batch, channels, *[side // 2] * 3)])


def _depthwise(draw, batch=16, channels=128, side=56):
    x, vector = draw.normal(2, batch, channels, side, side)
    return Inputs([x, draw.normal(channels, 1, 3, 3)], vectors=[vector])


def _transposed(draw, batch=16, channels=64, outputs=32, side=28):
    x, filters = draw.normal(batch, channels, side, side), draw.normal(channels, outputs, 4, 4)
    return Inputs([x, filters], vectors=[draw.normal(batch, outputs, 2 * side, 2 * side)])


def _volumes_and_filters(draw, batch=4, channels=32, side=24):
    x, vector = draw.normal(2, batch, channels, side, side, side)
    return Inputs([x, draw.normal(channels, channels, 3, 3, 3)], vectors=[vector])


def _to_double(draw, batch=16, channels=32, side=56):
    x = draw.normal(batch, channels, side, side)
    return Inputs([x], vectors=[draw.normal(batch, channels, 2 * side, 2 * side)])


def _to_normalise(draw, batch=32, channels=64, side=56):
    x, vector = draw.normal(2, batch, channels, side, side)
    return Inputs([x, draw.normal(channels), draw.normal(channels)], vectors=[vector])


def _activations(draw, batch=32, channels=96, side=27):
    # Large values, so that the sum of squares matters to the result.
    x, vector = draw.normal(2, batch, channels, side, side, scale=50)
    return Inputs([x], vectors=[vector])


SUITES = {
    "models": {
        "call": Workload(Task.VALUE, _short_vectors),
        "logp": Workload(Task.VALUE_AND_GRADIENT, _grouped_outcomes),
        "garch": Workload(Task.VALUE_AND_GRADIENT, _returns),
        "elemwise": Workload(Task.VALUE, _matrices),
        "softmax": Workload(Task.VALUE_AND_GRADIENT, _logits),
        "maxpool2": Workload(Task.VALUE, _images),
        "maxpool3_grad": Workload(Task.GRADIENT, _images),
        "avgpool3_grad": Workload(Task.GRADIENT, _images),
        "maxpool_gradgrad": Workload(Task.HESSIAN_PRODUCT, _images_and_vector),
        "conv_grad": Workload(Task.GRADIENT, _images_and_filters),
        "mlp_step": Workload(Task.STEP, _perceptron),
        "lenet_step": Workload(Task.STEP, _lenet),
        "lenet_hvp": Workload(Task.HESSIAN_PRODUCT, _lenet_and_vectors),
        "lstm_step": Workload(Task.STEP, _lstm),
    },
    "networks": {
        "resnet_step": Workload(Task.STEP, _resnet, is_deep=True),
        "transformer_step": Workload(Task.STEP, _transformer, is_deep=True),
    },
    "windows": {
        "pool_channels_last": Workload(Task.FORWARD_AND_BACKWARD, _channels_last),
        "pool_3d": Workload(Task.FORWARD_AND_BACKWARD, _volumes),
        "conv_depthwise": Workload(Task.FORWARD_AND_BACKWARD, _depthwise),
        "conv_transposed": Workload(Task.FORWARD_AND_BACKWARD, _transposed),
        "conv_3d": Workload(Task.FORWARD_AND_BACKWARD, _volumes_and_filters),
        "resize_bilinear": Workload(Task.FORWARD_AND_BACKWARD, _to_double),
        "batch_norm": Workload(Task.FORWARD_AND_BACKWARD, _to_normalise),
        "lrn": Workload(Task.FORWARD_AND_BACKWARD, _activations),
    },
    "field": FIELD,
}
WORKLOADS = {name: workload for suite in SUITES.values() for name, workload in suite.items()}
