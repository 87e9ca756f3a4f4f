"""Two whole networks, written once over the few operations in which the systems differ."""

from workloads import HEADS, TRANSFORMER_LAYERS, resnet_blocks


def resnet(ops, *arrays):
    """The loss of ResNet-18, as it is laid out for small images."""
    *parameters, last, x, targets = arrays
    supply = iter(parameters)

    def normalised_conv(x, stride, pad):
        return ops.batch_norm(ops.conv(x, next(supply), stride, pad), next(supply), next(supply))

    x = ops.relu(normalised_conv(x, 1, 1))
    for _, _, stride in resnet_blocks(1):
        residual = normalised_conv(ops.relu(normalised_conv(x, stride, 1)), 1, 1)
        x = ops.relu(residual + (normalised_conv(x, stride, 0) if stride > 1 else x))
    return ops.loss(x.mean((2, 3)) @ last, targets)


def transformer(ops, *arrays):
    """The loss of an encoder that normalises before each sublayer, and classifies the mean position."""
    *parameters, last, x, targets = arrays
    supply = iter(parameters)
    batch, length, width = x.shape

    def heads(x):
        return x.reshape((batch, length, HEADS, width // HEADS)).swapaxes(1, 2)

    for _ in range(TRANSFORMER_LAYERS):
        normal = ops.layer_norm(x, next(supply), next(supply))
        queries, keys, values = (heads(normal @ next(supply)) for _ in range(3))
        x = x + ops.attention(queries, keys, values).swapaxes(1, 2).reshape(x.shape) @ next(supply)
        normal = ops.layer_norm(x, next(supply), next(supply))
        x = x + ops.relu(normal @ next(supply)) @ next(supply)
    return ops.loss(x.mean(1) @ last, targets)
