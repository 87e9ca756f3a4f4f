import numpy as np

from graphc import nn
from tests.cases import Case, floats
from tests.ops.layers import naive


def resizing(shape, other_shape, size, **options):
    # The squares keep the higher derivatives from being zero.
    return Case(
        f"resize_{options['mode']}",
        lambda x: nn.resize(x, size, **options) ** 2,
        [floats(*shape)],
        lambda x: naive.resize(x, size, **options) ** 2,
        also=[[floats(*other_shape)]],
        order=3,
    )


def dropped(x):
    """Each call draws anew, so the mask is taken out again."""
    y, mask = nn.dropout(x * x, 0.5, return_mask=True)
    return y + (1 - mask) * x * x


CHANNELS = [floats(3, seed=seed, low=0.5) for seed in range(4)]

CASES = [
    resizing((2, 3, 4), (0, 1, 9), (5, 3), mode="linear", half_pixel=True),
    resizing((3, 4, 2), (7, 1, 1), (5, 3), mode="nearest", align_corners=True, channel_last=True),
    Case(
        "batch_norm_train",
        nn.batch_norm_train,
        [floats(4, 3, 2), *CHANNELS[:2]],
        lambda *values: naive.batch_norm(*values, [1]),
        order=3,
    ),
    Case(
        "batch_norm",
        nn.batch_norm,
        [floats(2, 3), *CHANNELS],
        lambda x, scale, bias, *statistics: naive.batch_norm(x, scale, bias, [1], statistics=statistics)[0],
        order=3,
    ),
    Case(
        "lrn",
        lambda x: nn.lrn(x, 4, alpha=0.7, k=1.5),
        [floats(2, 6, 3)],
        lambda x: naive.lrn(x, 4, alpha=0.7, k=1.5),
        also=[[floats(1, 1, 2)]],
        order=3,
    ),
    Case(
        "linear",
        lambda *inputs: nn.linear(*inputs) ** 2,
        [floats(4, 2, 5), floats(3, 2, 5), CHANNELS[0]],
        lambda x, w, bias: (np.einsum("nab,oab->no", x, w) + bias) ** 2,
        order=3,
    ),
    Case("dropout", dropped, [floats(3, 4)], np.square, order=3),
    Case(
        "fractional_ratio",
        lambda x: nn.fractional_max_pool(x, ratio=(2, 1)),
        [floats(4, 3)],
        lambda x: [np.maximum(x[::2], x[1::2]), [0, 2, 4], [0, 1, 2, 3]],
        order=1,
    ),
]
