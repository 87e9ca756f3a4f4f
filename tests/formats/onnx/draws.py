"""For each ONNX operator, random inputs and attributes. Some indices lie out of range on purpose."""

import math
import random

import numpy as np
from onnx import TensorProto, numpy_helper, parser

#: For each operator: from a `Draw`, a dict of its inputs and attributes by their names in the standard.
#: "$" holds the leading inputs, by position. What an opset lacks is left out, and so is None.
DRAWS = {}
EDGES = [0.0, -0.0, 0.5, -0.5, 1.0, -1.0, 1.5, 2.5, -2.5, 30.0, -30.0, np.inf, -np.inf, np.nan]


def draws(names):
    def register(function):
        DRAWS.update(dict.fromkeys(names.split(), function))
        return function

    return register


class Draw(random.Random):
    """The random choices for one node of the operator `name`, whose data has the type `dtype`."""

    def __init__(self, name, seed):
        super().__init__(f"{name} {seed}")
        self.name, self.dtype, self.version = name, "float32", 0
        self.numpy = np.random.default_rng(self.getrandbits(32))

    def pick(self, *options):
        return self.choice(options)

    def flag(self):
        return self.pick(None, 0, 1)

    def maybe(self, value, chance=0.5):
        return value if self.random() < chance else None

    def several(self, count, low, high):
        return [self.randint(low, high) for _ in range(count)]

    def shape(self, least=1, most=4, empty=0.0):
        return [0 if self.random() < empty else self.randint(1, 4) for _ in range(self.randint(least, most))]

    def array(self, shape, dtype=None, edges=False):
        dtype = np.dtype(dtype or self.dtype)
        if dtype.kind != "f":
            low = -9 if dtype.kind == "i" else 0
            return self.numpy.integers(low, 2 if dtype.kind == "b" else 10, shape).astype(dtype)
        # Eighths give ties, and sums that are exact.
        values = self.numpy.integers(-24, 25, shape) / 8
        is_edge = self.numpy.random(shape) < 0.3 * edges
        return np.where(is_edge, self.numpy.choice(EDGES, shape), values).astype(dtype)

    def data(self, least=1, most=4, empty=0.0, **options):
        return self.array(self.shape(least, most, empty), **options)

    def positive(self, shape, dtype=None):
        return (self.numpy.integers(1, 17, shape) / 8).astype(dtype or self.dtype)

    def axis(self, ndim):
        return self.randrange(-ndim if self.version >= 11 else 0, ndim)

    def axes(self, ndim, least=1):
        chosen = self.sample(range(ndim), self.randint(min(least, ndim), ndim))
        return [axis - ndim * (self.version >= 11 and self.random() < 0.3) for axis in chosen]

    def indices(self, shape, length, dtype="int64"):
        """Mostly within `-length` and `length`."""
        reach = np.add(length, 2 * (self.random() < 0.25))
        return np.asarray(self.numpy.integers(-reach, reach, shape), dtype)

    def broadcasting(self, shape):
        return [self.pick(n, n, 1) for n in shape][self.randint(0, len(shape)) :]

    def real(self):
        return self.maybe(self.pick(-1.5, 0.25, 0.5, 1.0, 2.0), 0.7)


@draws("""Abs Neg Sign Reciprocal Sqrt Ceil Floor Round Exp Log Expm1 Log1p Sin Cos Tan Asin Acos Atan
    Sinh Cosh Tanh Asinh Acosh Atanh Erf IsNaN Relu Sigmoid Softplus Softsign Not BitwiseNot Identity Size
    NonZero IsInf LeakyRelu ThresholdedRelu Elu Selu HardSigmoid HardSwish Mish Gelu Swish Shrink Dropout""")
def unary(d):
    options = {name: d.real() for name in ("alpha", "beta", "gamma", "bias")}
    options |= {"detect_negative": d.flag(), "detect_positive": d.flag(), "lambd": d.maybe(1.0)}
    x = d.data(int(d.name == "NonZero"), 3, 0.05, edges=True)
    if d.name == "Softsign":
        x[np.isinf(x)] = 1e4  # graphc gives the limit there, and ONNX Runtime NaN.
    if d.name == "Sign" and d.dtype == "float16":
        x[np.isnan(x)] = 0  # Only in this dtype does ONNX Runtime turn NaN into 0.
    if d.name == "Dropout" and d.version < 12:
        options["outputs"] = 1  # ONNX Runtime leaves the mask unset.
    return {"$": [x], "approximate": d.pick(None, "tanh"), **options}


@draws("Celu")
def celu(d):
    return {"$": [d.data(edges=True)], "alpha": d.pick(None, 0.5, 2.0)}


@draws("""Add Sub Mul Div Pow Mod Equal Less LessOrEqual Greater GreaterOrEqual And Or Xor BitwiseAnd
    BitwiseOr BitwiseXor BitShift Sum Max Min Mean Where PRelu""")
def nary(d):
    shape, count = d.shape(0, 3, 0.05), d.randint(1, 3) if d.name in ("Sum", "Max", "Min", "Mean") else 2
    operands = [d.array(shape if d.version < 8 else d.broadcasting(shape), edges=True) for _ in range(count)]
    is_float = d.dtype.startswith("float")
    if d.name in ("Div", "Mod") and not is_float:
        operands[1][operands[1] == 0] = 3
    elif d.name == "Pow" and d.version >= 12:
        exponents = d.array(operands[1].shape, d.pick("int32", "int64", "float32", "float64"))
        operands[1] = exponents if is_float else np.asarray(np.minimum(abs(exponents), 5))
    elif d.name == "PRelu":
        operands[0] = d.array(shape, edges=True)
    elif d.name == "Where":
        operands.insert(0, d.array(d.broadcasting(shape), "bool"))
    return {"$": operands, "fmod": 1 if is_float else d.flag(), "direction": d.pick("LEFT", "RIGHT")}


@draws("Clip")
def clip(d):
    # ONNX Runtime clips float16 to the range of float32.
    x = d.data(edges=d.dtype != "float16")
    return {"$": [x], "min": d.maybe(d.array([]), 0.7), "max": d.maybe(d.array([]), 0.7)}


@draws("Cast CastLike BitCast")
def cast(d):
    target = d.data(dtype=d.pick("bool", "int8", "uint8", "int32", "int64", "float16", "float32", "float64"))
    # The standard leaves open what a float out of an integer's range becomes.
    x = d.data(0, edges=target.dtype.kind in "bf")
    x = np.asarray(abs(x)) if x.dtype.kind == "f" and target.dtype.kind == "u" else x
    return {"$": [x], "target_type": target, "to": numpy_helper.from_array(target).data_type}


@draws("""ReduceSum ReduceProd ReduceMean ReduceMax ReduceMin ReduceL1 ReduceL2 ReduceSumSquare ReduceLogSum
    ReduceLogSumExp""")
def reduction(d):
    x = d.data(0, 3, 0.08 * (d.name != "ReduceMean"))
    x = np.asarray(abs(x) + 1) if d.name == "ReduceLogSum" else x
    x = x.astype("float32") if "Log" in d.name and x.dtype.kind != "f" else x
    x = np.asarray(np.clip(x, -2 * (x.dtype.kind != "u"), 2)) if d.name == "ReduceProd" else x
    axes = d.maybe(d.axes(x.ndim, int(d.version < 18)), 0.8)
    return {"$": [x], "axes": axes, "keepdims": d.flag(), "noop_with_empty_axes": d.flag()}


@draws("ArgMax ArgMin Softmax LogSoftmax Hardmax LpNormalization CumSum CumProd Flatten Unique")
def along(d):
    x = d.data(2 if d.version < 13 else 1, 3)
    options = {name: d.flag() for name in ("keepdims", "select_last_index", "exclusive", "reverse", "sorted")}
    axis = d.axis(x.ndim + (d.name == "Flatten"))
    axis = max(axis, -x.ndim)
    axis = np.array(axis, d.pick("int32", "int64")) if d.name.startswith("Cum") else d.maybe(axis, 0.8)
    return {"$": [x], "axis": axis, "p": d.pick(None, 1, 2), **options}


@draws("TopK")
def top(d):
    x = d.data()
    axis = d.axis(x.ndim)
    k = d.randint(0, x.shape[axis] + 1)
    return {"$": [x], "axis": axis, "k": k, "K": [k], "largest": d.flag()}


@draws("Slice")
def slices(d):
    x = d.data(empty=0.05)
    axes = d.axes(x.ndim)

    def bounds():
        far = [2**31 - 1, -(2**31), 2**63 - 1, -(2**63), 100, -100]
        return [d.choice(far) if d.random() < 0.25 else d.randint(-6, 6) for _ in axes]

    steps = d.maybe([d.pick(1, 2, 3, -1, -1, -2, 2**40) for _ in axes], 0.8)
    return {"$": [x], "starts": bounds(), "ends": bounds(), "axes": d.maybe(axes, 0.8), "steps": steps}


@draws("Gather")
def gather(d):
    x = d.data()
    axis = d.axis(x.ndim)
    return {"$": [x, d.indices(d.shape(0, 2, 0.05), x.shape[axis], d.pick("int32", "int64"))], "axis": axis}


def _reduction(d):
    known = [None] + ["add", "mul"] * (d.version >= 16) + ["max", "min"] * (d.version >= 18)
    return d.choice(known)


@draws("GatherElements ScatterElements Scatter")
def elements(d):
    x = d.data(1, 3)
    axis, reduction = d.axis(x.ndim), _reduction(d)
    shape = [d.randint(1, n) for n in x.shape]
    shape[axis] = d.randint(1, 5)
    indices = d.indices(shape, x.shape[axis], d.pick("int32", "int64"))
    return {"$": [x, indices], "updates": d.array(shape), "axis": axis, "reduction": reduction}


@draws("GatherND ScatterND")
def tuples(d):
    x = d.data()
    batch = d.randrange(x.ndim) if d.name == "GatherND" and d.version >= 12 else 0
    depth, leading = d.randint(1, x.ndim - batch), [*x.shape[:batch], *d.shape(0, 2)]
    indices = d.indices([*leading, depth], x.shape[batch : batch + depth])
    updates = d.array([*leading, *x.shape[depth:]])
    return {"$": [x, indices], "updates": updates, "batch_dims": batch, "reduction": _reduction(d)}


@draws("TensorScatter")
def cache(d):
    x = d.data(2)
    axis, shape = d.randrange(1, x.ndim), list(x.shape)
    shape[axis] = d.randint(1, shape[axis])
    starts = d.maybe(d.numpy.integers(-1, x.shape[axis] + 1, len(x)), 0.8)
    return {"$": [x, d.array(shape), starts], "axis": axis, "mode": d.pick(None, "linear", "circular")}


@draws("ReverseSequence")
def reverse(d):
    x, time, beyond = d.data(2), d.randint(0, 1), d.random() < 0.3
    lengths = d.several(x.shape[1 - time], -beyond, x.shape[time] + beyond)
    return {"$": [x, lengths], "time_axis": time, "batch_axis": 1 - time}


@draws("OneHot")
def one_hot(d):
    depth, kind = d.randint(1, 5), d.pick("int64", "float32")
    indices = d.indices(d.shape(1, 2), depth + 1, kind)
    values = d.array([2], d.pick("int64", "float32"))
    return {"$": [indices, np.array(depth, kind), values], "axis": d.maybe(d.axis(indices.ndim + 1))}


@draws("Compress")
def compress(d):
    x = d.data()
    return {"$": [x, d.array([d.randint(0, 6)], "bool")], "axis": d.maybe(d.axis(x.ndim), 0.8)}


@draws("Constant ConstantOfShape")
def constants(d):
    if d.name == "ConstantOfShape":
        return {"$": [d.shape(0, 3, 0.1)], "value": d.maybe(d.array([1], d.pick("int32", "float32", "bool")))}
    plain = [{"value_int": 3}, {"value_ints": [1, -2]}, {"value_float": 0.1}, {"value_floats": [0.1, 2.0]}]
    return d.choice([{"value": d.data(0)}] + plain * (d.version >= 12))


@draws("Range")
def arange(d):
    start, limit, delta = d.array([3])
    if d.dtype.startswith("float") and d.random() < 0.5:
        start, limit, delta = np.array([d.randint(-9, 9) / 10 for _ in range(3)], d.dtype)
    return {"$": [np.asarray(x, d.dtype) for x in (start, limit, delta or 1)]}


@draws("EyeLike Trilu")
def diagonals(d):
    k, x = d.pick(None, *range(-5, 6)), d.data(2, 2 if d.name == "EyeLike" else 4, 0.05)
    dtype = d.pick(None, TensorProto.FLOAT, TensorProto.INT64)
    return {"$": [x], "k": k if k is None else np.array(k), "upper": d.flag(), "dtype": dtype}


@draws("Shape")
def shape_of(d):
    return {"$": [d.data(0, empty=0.1)], "start": d.maybe(d.randint(-6, 6)), "end": d.maybe(d.randint(-6, 6))}


@draws("Reshape")
def reshape(d):
    x = d.data(0, empty=0.1)
    shape = [*x.shape, *[1] * d.randint(0, 1)]
    shape = d.pick(shape, d.sample(shape, len(shape)), [math.prod(shape[:2]), *shape[2:]])
    for special in (0, -1):
        if shape and d.random() < 0.4:
            shape[d.randrange(len(shape))] = special
    return {"$": [x, shape], "allowzero": d.flag()}


@draws("Squeeze Unsqueeze Transpose")
def axes_moved(d):
    x = d.array([d.pick(1, 1, 2, 3) for _ in range(d.randint(1, 4))])
    ones = [axis for axis in d.axes(x.ndim) if x.shape[axis] == 1 or d.random() < 0.1]
    added = [axis - (x.ndim + 2) * d.randint(0, d.version >= 11) for axis in d.sample(range(x.ndim + 2), 2)]
    axes = added if d.name == "Unsqueeze" else ones or None
    return {"$": [x], "axes": axes, "perm": d.maybe(d.sample(range(x.ndim), x.ndim), 0.8)}


@draws("Expand Tile")
def repeated(d):
    shape = d.shape(0, 3, 0.05)
    if d.name == "Tile":
        return {"$": [d.array(shape), d.several(len(shape), 0, 3)]}
    return {"$": [d.array(d.broadcasting(shape)), d.broadcasting(shape)]}


@draws("Concat")
def concat(d):
    shape = d.shape()
    axis = d.axis(len(shape))
    sizes = d.several(d.randint(1, 3), 0, 3)
    parts = [d.array([size if k == axis % len(shape) else n for k, n in enumerate(shape)]) for size in sizes]
    return {"$": parts, "axis": axis}


@draws("Split")
def split(d):
    shape, sizes = d.shape(), d.several(d.randint(1, 4), 0, 3)
    axis, is_even = d.axis(len(shape)), d.random() < 0.5
    shape[axis] = sum(sizes) + (d.random() < 0.2)
    parts = {"num_outputs": len(sizes)} if is_even else {"split": sizes}
    return {"$": [d.array(shape)], "axis": axis, "outputs": len(sizes), **parts}


@draws("Pad")
def pad(d):
    x = d.data(1, 3)
    axes = d.maybe(d.axes(x.ndim)) if d.version >= 18 else None
    mode = d.choice([None, "constant", "edge", "reflect"] + ["wrap"] * (d.version >= 19))
    pads = d.several(2 * len(axes or x.shape), -2 * (d.random() < 0.4), d.pick(1, 2, 5))
    value = d.maybe(d.array([]))
    return {"$": [x], "pads": pads, "mode": mode, "axes": axes, "value": value, "constant_value": value}


@draws("CenterCropPad")
def centre(d):
    x = d.data()
    axes = d.maybe(d.axes(x.ndim))
    return {"$": [x, d.several(len(axes or x.shape), 1, 6)], "axes": axes}


@draws("DepthToSpace SpaceToDepth")
def blocks(d):
    size, (n, c, h, w) = d.randint(1, 3), d.shape(4, 4)
    shape = [n, c * size**2, h, w] if d.name == "DepthToSpace" else [n, c, h * size, w * size]
    return {"$": [d.array(shape)], "blocksize": size, "mode": d.pick(None, "DCR", "CRD")}


def _factors(d, least=1):
    # ONNX Runtime leaves a quantised sum of no terms unset.
    batch, (m, k, n) = d.shape(0, 2), d.shape(3, 3, 0.05 * (least == 1))
    left = [k] if least == 1 and d.random() < 0.2 else [*d.broadcasting(batch), m, k]
    right = [k] if least == 1 and d.random() < 0.2 else [*d.broadcasting(batch), k, n]
    return d.array(left), d.array(right)


@draws("MatMul")
def matmul(d):
    return {"$": list(_factors(d))}


@draws("Gemm")
def gemm(d):
    (m, k, n), left, right = d.shape(3, 3, 0.05), d.flag(), d.flag()
    c = d.maybe(d.array(d.broadcasting([m, n])), 0.7 if d.version >= 11 else 1)
    a, b = d.array([k, m] if left else [m, k]), d.array([n, k] if right else [k, n])
    return {"$": [a, b, c], "transA": left, "transB": right, "alpha": d.real(), "beta": d.pick(d.real(), 0.0)}


@draws("Einsum")
def einsum(d):
    sizes, batch = dict(zip("abcd", d.shape(4, 4))), d.shape(0, 2) if d.random() < 0.4 else None
    terms = ["".join(d.choices("abcd", k=d.randint(1, 3))) for _ in range(d.randint(1, 3))]
    letters, dots = sorted(set("".join(terms))), "" if batch is None else "..."
    result = d.pick("", " -> " + dots + "".join(d.sample(letters, d.randint(0, len(letters)))))
    shapes = [[d.pick(n, n, 1) for n in batch or ()] + [sizes[letter] for letter in term] for term in terms]
    return {"$": list(map(d.array, shapes)), "equation": ",".join(dots + term for term in terms) + result}


@draws("Det")
def det(d):
    return {"$": [d.array([*d.shape(0, 2), *[d.randint(1, 3)] * 2])]}


@draws("""BatchNormalization InstanceNormalization GroupNormalization LRN MeanVarianceNormalization
    GlobalAveragePool GlobalMaxPool GlobalLpPool""")
def channels(d):
    groups, rank = d.randint(1, 2), 4 if d.name in ("LRN", "MeanVarianceNormalization") else d.randint(3, 5)
    x = d.array([d.randint(2, 3), groups * d.randint(1, 3), *d.several(rank - 2, 2, 4)])
    count = groups if d.name == "GroupNormalization" and d.version < 21 else x.shape[1]
    options = {name: d.array([count]) for name in ("scale", "B", "mean", "input_mean")}
    options |= {name: d.positive([count]) for name in ("var", "input_var")}
    options |= {"bias": d.maybe(2.0) if d.name == "LRN" else d.array([count]), "size": d.randint(1, 5)}
    options |= {name: d.maybe(0.25) for name in ("epsilon", "momentum", "alpha", "beta")}
    is_training = d.name == "BatchNormalization" and d.version >= 14 and d.random() < 0.5
    options |= {"training_mode": int(is_training), "outputs": 3 if is_training else 1}
    return {"$": [x], "num_groups": groups, "p": d.pick(None, 1, 3), **options}


@draws("LayerNormalization RMSNormalization")
def layer_norm(d):
    x = d.data()
    axis = d.axis(x.ndim)
    scale, bias = (d.array(d.pick(x.shape[axis:], d.broadcasting(x.shape))) for _ in range(2))
    return {"$": [x, scale], "B": d.maybe(bias), "axis": axis, "epsilon": d.pick(0.01, 0.5)}


@draws("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss")
def loss(d):
    x = d.data(2)
    labels = d.numpy.integers(0, x.shape[1] + (d.random() < 0.2), [len(x), *x.shape[2:]])
    ignored = d.pick(None, 0, -100)
    labels[d.numpy.random(labels.shape) < 0.2] = ignored or 0
    options = {"ignore_index": ignored, "reduction": d.pick(None, "none", "sum", "mean")}
    return {"$": [x, labels, d.maybe(d.positive([x.shape[1]]))], **options}


def _window(d, ndim, has_dilations=True):
    """The extents of an image, and the attributes of a window that fits into it."""
    kernel, strides = d.several(ndim, 1, 3), d.maybe(d.several(ndim, 1, 3), 0.8)
    auto = d.pick(None, None, None, "VALID", "SAME_UPPER", "SAME_LOWER")
    is_same = "SAME" in str(auto)
    # With "SAME", ONNX Runtime misses the standard's extents for a dilation, or a stride beyond the window.
    dilations = d.maybe(d.several(ndim, 1, 2)) if has_dilations and not is_same else None
    strides = list(map(min, strides, kernel)) if strides and is_same else strides
    pads = None if auto else d.maybe([d.randrange(k) for k in kernel * 2], 0.8)
    extents = [(k - 1) * step + d.randint(1, 5) for k, step in zip(kernel, dilations or [1] * ndim)]
    options = {"kernel_shape": kernel, "strides": strides, "dilations": dilations}
    return extents, options | {"pads": pads, "auto_pad": auto}


@draws("MaxPool AveragePool LpPool")
def pool(d):
    since = {"MaxPool": 10, "AveragePool": 19, "LpPool": 18}[d.name]
    extents, options = _window(d, d.randint(1, 3), d.version >= since)
    options |= {name: d.flag() for name in ("ceil_mode", "count_include_pad", "storage_order")}
    if options["ceil_mode"] and options["dilations"]:
        options["count_include_pad"] = None  # ONNX Runtime fails the standard's own test of it.
    return {"$": [d.array([*d.shape(2, 2), *extents])], "p": d.pick(None, 1, 3), **options}


@draws("MaxUnpool")
def unpool(d):
    x = d.data(3, 4)
    kernel, strides = d.several(x.ndim - 2, 2, 3), d.several(x.ndim - 2, 1, 2)
    shape = [*x.shape[:2], *[(n - 1) * s + k for n, s, k in zip(x.shape[2:], strides, kernel)]]
    indices = d.numpy.permutation(math.prod(shape))[: x.size].reshape(x.shape) + d.pick(0, 0, 0, 0, -1, 9)
    wanted = d.maybe([*shape[:2], *[n + d.randint(0, 1) for n in shape[2:]]])
    return {"$": [x, indices, wanted], "kernel_shape": kernel, "strides": strides}


def _convolution(d, ndim=None):
    extents, options = _window(d, ndim or d.randint(1, 3))
    groups, inputs, outputs = d.several(3, 1, 2)
    x = d.array([d.randint(1, 2), groups * inputs, *extents])
    lead = [groups * inputs, outputs] if d.name == "ConvTranspose" else [groups * outputs, inputs]
    w = d.array([*lead, *options["kernel_shape"]])
    return x, w, groups * outputs, options | {"group": groups}


@draws("Conv ConvTranspose")
def conv(d):
    x, w, outputs, options = _convolution(d)
    strides = options["strides"] or [1] * (x.ndim - 2)
    options["output_padding"] = d.maybe([d.randrange(stride) for stride in strides])
    options["output_shape"] = d.maybe([n * s + d.randint(-1, 1) for n, s in zip(x.shape[2:], strides)], 0.3)
    return {"$": [x, w, d.maybe(d.array([outputs]))], **options}


def _counts(extents, options):
    """The number of windows along each axis."""
    ones, pads = [1] * len(extents), options["pads"] or [0] * 2 * len(extents)
    axes = zip(extents, options["kernel_shape"], options["dilations"] or ones, options["strides"] or ones)
    return [
        (n + sum(pads[axis :: len(extents)]) - (k - 1) * dilation - 1) // stride + 1
        for axis, (n, k, dilation, stride) in enumerate(axes)
    ]


@draws("DeformConv")
def deformable(d):
    x, w, outputs, options = _convolution(d, ndim=2)
    groups = d.pick(1, x.shape[1])
    shape = [len(x), groups * w.shape[2] * w.shape[3], *_counts(x.shape[2:], options)]
    offsets = d.array([shape[0], 2 * shape[1], *shape[2:]])
    more = [d.maybe(d.array([outputs])), d.maybe(d.positive(shape))]
    return {"$": [x, w, offsets, *more], "offset_group": groups, **options}


@draws("Col2Im")
def columns(d):
    # ONNX Runtime misplaces dilated taps, except in two axes.
    ndim = d.randint(1, 3)
    extents, options = _window(d, ndim, has_dilations=ndim == 2)
    kernel = options["kernel_shape"]
    x = d.array([d.randint(1, 2), d.randint(1, 2) * math.prod(kernel), math.prod(_counts(extents, options))])
    return {"$": [x, extents, kernel], **options}


@draws("QuantizeLinear DequantizeLinear DynamicQuantizeLinear")
def quantize(d):
    shape, kind = d.shape(2), d.pick("int8", "uint8") if d.name == "QuantizeLinear" else d.dtype
    axis, block = d.axis(len(shape)), d.pick(None, None, 2) if d.version >= 21 else None
    each = d.pick([], [shape[axis]]) if d.version >= 13 else []
    each = [-(-n // 2) if k == axis % len(shape) else n for k, n in enumerate(shape)] if block else each
    x = d.array(shape) * np.array(d.pick(1, 1, 40) if d.dtype == "float32" else 1, d.dtype)
    if d.name == "DynamicQuantizeLinear":
        return {"$": [d.pick(x, abs(x), 0 * x)]}
    scale = (2.0 ** d.numpy.integers(-3, 2, each)).astype(d.dtype if "float" in d.dtype else "float32")
    zero = None if kind == "int32" else d.maybe(d.array(each, kind), 0.8)
    return {"$": [x, np.asarray(scale), zero], "axis": axis, "block_size": block}


@draws("MatMulInteger QLinearMatMul ConvInteger QLinearConv")
def quantized_product(d):
    if "Conv" in d.name:
        a, b, outputs, options = _convolution(d)
        options["B"] = d.maybe(d.array([outputs], "int32"))
    else:
        (a, b), options = _factors(d, least=2), {}
        outputs = b.shape[-1]
    each = d.pick([], [outputs]) if d.name == "QLinearConv" or b.ndim == 2 else []
    a_zero, b_zero = d.array([]), d.array(each)
    if not d.name.startswith("QLinear"):
        return {"$": [a, b, d.maybe(a_zero), d.maybe(b_zero)], **options}
    scales = [np.asarray(2.0 ** d.numpy.integers(-2, 2, shape), "float32") for shape in ([], each, [])]
    return {"$": [a, scales[0], a_zero, b, scales[1], b_zero, scales[2], d.array([])], **options}


@draws("RNN GRU LSTM")
def recurrent(d):
    gates, functions = {"RNN": (1, 1), "GRU": (3, 2), "LSTM": (4, 3)}[d.name]
    direction, (steps, batch, width, hidden) = d.pick(None, "reverse", "bidirectional"), d.shape(4, 4)
    passes, beyond = 2 if direction == "bidirectional" else 1, d.random() < 0.2
    shapes = [[steps, batch, width], [passes, gates * hidden, width], [passes, gates * hidden, hidden]]
    names = d.maybe(d.choices(["Tanh", "Sigmoid", "Softsign", "HardSigmoid"], k=passes * functions))
    count = (names or []).count("HardSigmoid")
    options = {
        "B": d.maybe(d.array([passes, 2 * gates * hidden])),
        "sequence_lens": d.maybe(np.int32(d.several(batch, -beyond, steps + beyond))),
        "P": d.maybe(d.array([passes, 3 * hidden])),
        "activation_alpha": [0.25] * count or None,
        "activation_beta": [0.375] * count or None,
    }
    options |= {name: d.maybe(d.array([passes, batch, hidden])) for name in ("initial_h", "initial_c")}
    options |= {"linear_before_reset": d.flag(), "input_forget": d.flag(), "clip": d.maybe(1.5)}
    options |= {"direction": direction, "hidden_size": hidden, "activations": names}
    return {"$": [d.array(shape) / np.array(2, d.dtype) for shape in shapes], **options}


@draws("Resize Upsample")
def resize(d):
    x = d.array([*d.several(2, 1, 2), *d.several(2, 1, 12)])
    mode = d.choice(["nearest", "nearest", "linear"] + ["cubic"] * (d.version >= 11 and "float" in d.dtype))
    axes = d.maybe(d.pick([2, 3], [3, 2], [-1])) if d.version >= 18 else None
    kept, count = [] if axes else [1, 1], len(axes or [2, 3])
    factors = [1.0, 1.1, 1.5, 1.7, 2.0, 7 / 3, 3.0] + [0.3, 1 / 3, 0.5, 0.6, 0.7, 0.9] * (d.name == "Resize")
    options = {"scales": np.float32(kept + d.choices(factors, k=count))}
    if d.version >= 11 and d.random() < 0.5:
        options = {"sizes": [*x.shape[: len(kept)], *d.several(count, 1, 14)]}
        options["scales"] = np.float32([]) if d.version < 13 else None
        # ONNX Runtime ignores a negative axis under such a policy.
        options["keep_aspect_ratio_policy"] = (
            d.pick(None, "not_larger", "not_smaller") if count == 2 and axes else None
        )
    systems = [None, "asymmetric", "align_corners", "pytorch_half_pixel", "tf_crop_and_resize"]
    system = d.choice(
        systems + ["half_pixel_symmetric"] * (d.version >= 19) + ["tf_half_pixel_for_nn"] * (d.version == 11)
    )
    starts, ends = (
        [d.choice(bounds) for _ in range(count)] for bounds in ([0, 0.25, -0.125], [1, 0.75, 1.25])
    )
    # ONNX Runtime does not crop an axis that keeps its length.
    old = [x.shape[axis] for axis in axes or range(4)]
    ratios = np.divide(options["sizes"], old) if "sizes" in options else options["scales"]
    is_kept = np.floor(np.multiply(ratios, old, dtype="float32") + 1e-3) == old
    roi = np.where(np.tile(is_kept, 2), np.repeat([0, 1], len(old)), [0] * len(kept) + starts + kept + ends)
    options["roi"] = (
        np.float32(roi) if system == "tf_crop_and_resize" else np.float32([]) if d.version < 13 else None
    )
    options["nearest_mode"] = d.pick(None, "round_prefer_ceil", "floor", "ceil")
    if mode == "cubic":
        options |= {"cubic_coeff_a": d.maybe(-0.5), "exclude_outside": d.flag()}
    # When it antialiases, ONNX Runtime turns negative int8 into 0.
    options |= {
        "antialias": None if mode == "nearest" or d.dtype == "int8" else d.flag(),
        "extrapolation_value": d.maybe(7.0),
    }
    return {"$": [x], "mode": mode, "coordinate_transformation_mode": system, "axes": axes, **options}


@draws("GridSample")
def grid_sample(d):
    ndim = d.randint(2, 3) if d.version >= 20 else 2
    x = d.data(ndim + 2, ndim + 2)
    grid = d.array([len(x), *d.shape(ndim, ndim), ndim]) / np.array(d.pick(1, 2, 4), d.dtype)
    mode = d.choice(["linear", "nearest"] + ["cubic"] * (ndim == 2))
    mode = f"bi{mode}" if d.version < 20 and mode != "nearest" else mode
    padding = d.pick(None, "border", "reflection")
    return {"$": [x, grid], "mode": mode, "padding_mode": padding, "align_corners": d.flag()}


@draws("AffineGrid")
def affine_grid(d):
    # In float16, ONNX Runtime gives NaN for an axis of one pixel.
    size = [n + (d.dtype == "float16") for n in d.shape(4, 5)]
    return {"$": [d.array([size[0], len(size) - 2, len(size) - 1]), size], "align_corners": d.flag()}


@draws("RoiAlign")
def roi_align(d):
    x, count, beyond = d.array([*d.shape(2, 2), *d.several(2, 1, 8)]), d.randint(1, 3), d.random() < 0.2
    corners = d.array([count, 2]) + np.array(2, d.dtype)
    boxes = np.hstack([corners, corners + d.array([count, 2]) + np.array(2, d.dtype)])
    options = {name: d.maybe(d.randint(1, 3)) for name in ("output_height", "output_width", "sampling_ratio")}
    options |= {"mode": d.pick(None, "max"), "spatial_scale": d.pick(None, 0.5, 2.0)}
    options["coordinate_transformation_mode"] = d.pick(None, "half_pixel", "output_half_pixel")
    return {"$": [x, boxes, d.several(count, -beyond, len(x) - 1 + beyond)], **options}


@draws("DFT")
def dft(d):
    parts, inverse = d.randint(1, 2), d.flag()
    x = d.array([d.randint(1, 2), *d.several(d.randint(1, 2), 2, 8), parts])
    onesided, axis = d.flag() if parts == (2 if inverse else 1) else None, d.pick(1, x.ndim - 2, -2)
    # ONNX Runtime neither cuts nor pads half a spectrum as the standard and NumPy do.
    length = 2 * x.shape[axis] - d.randint(1, 2) if inverse and onesided else d.randint(2, 9)
    given = d.maybe(np.array(axis), 1 if inverse and onesided else 0.8)
    return {"$": [x, d.maybe(np.array(length))], "axis": given, "inverse": inverse, "onesided": onesided}


@draws("STFT")
def stft(d):
    length, parts = d.randint(2, 8), d.pick([], [1], [2])
    x = d.array([d.randint(1, 2), length + d.randint(0, 9), *parts])
    window = d.maybe(d.positive([length]))
    frame = np.array(length) if window is None or d.random() < 0.5 else None
    return {"$": [x, np.array(d.randint(1, 4)), window, frame], "onesided": 0 if parts == [2] else d.flag()}


@draws("HannWindow HammingWindow BlackmanWindow")
def window(d):
    return {"$": [np.array(d.randint(2, 9), d.dtype)], "periodic": d.flag()}


@draws("RotaryEmbedding")
def rotary(d):
    (batch, heads, steps), half = d.shape(3, 3), d.randint(1, 3)
    places = d.maybe(d.numpy.integers(0, 5 + (d.random() < 0.2), [batch, steps]))
    caches = [d.array([batch, steps, half] if places is None else [5, half]) for _ in range(2)]
    return {"$": [d.array([batch, heads, steps, 2 * half]), *caches, places], "interleaved": d.flag()}


@draws("Attention")
def attention(d):
    batch, heads, queries, keys, width = d.shape(5, 5)
    q, k, v = (
        d.array([batch, *axes, width]) for axes in ([heads * 2, queries], [heads, keys], [heads, keys])
    )
    mask = d.maybe(d.array([queries, keys]))
    options = {"is_causal": d.flag(), "scale": d.maybe(0.25), "softcap": d.maybe(2.0)}
    return {"$": [q, k, v, mask], "outputs": 1, **options}


@draws("If")
def branch(d):
    sides = {
        f"{side}_branch": parser.parse_graph(f"{side} () => (float[N] {side}_y) {{ {side}_y = {text} }}")
        for side, text in [
            ("then", "Constant<value_floats = [1.0]>()"),
            ("else", "Constant<value_floats = [2.0, 3.0]>()"),
        ]
    }
    return {"$": [d.array(d.pick([], [1]), "bool")], "outputs": 1, **sides}


@draws("Loop")
def loop(d):
    body = parser.parse_graph(f"""
        body (int64 i, bool on, float[2] h) => (bool goes, float[2] next, int64 row) {{
        limit = Constant<value = int64 {{{d.randint(0, 4)}}}>()  goes = Less(i, limit)
        next = Add(h, h)  row = Identity(i) }}""")
    count = d.maybe(np.array(d.randint(-1, 6)), 0.8)
    return {"$": [count, np.array(d.random() < 0.8), d.array([2], "float32")], "body": body, "outputs": 2}


@draws("Scan")
def scan(d):
    body = parser.parse_graph("""body (float[2] h, float[2] x) => (float[2] next, float[2] row) {
        next = Add(h, x)  row = Mul(next, x) }""")
    axis, steps = d.axis(2), d.randint(1, 4)
    x = d.array([2, steps] if axis % 2 else [steps, 2], "float32")
    options = {f"scan_{side}_directions": d.maybe([d.randint(0, 1)]) for side in ("input", "output")}
    options |= {"scan_input_axes": [axis], "scan_output_axes": d.maybe([d.axis(2)]), "num_scan_inputs": 1}
    return {"$": [d.array([2], "float32"), x], "body": body, "outputs": 2, **options}


#: Sequences and optional values exist only inside a model. Each text has the inputs `x`, `i` and `n`.
SEQUENCES = {
    "SplitToSequence": "s = SplitToSequence<axis = {axis}, keepdims = {flag}>(x{size})  y = SequenceAt(s, i)",
    "SequenceAt": "s = SplitToSequence(x)  y = SequenceAt(s, i)",
    "SequenceLength": "s = SplitToSequence<axis = {axis}>(x{size})  y = SequenceLength(s)",
    "SequenceErase": """s = SplitToSequence(x)  t = SequenceErase(s{position})
        y = ConcatFromSequence<axis = 0>(t)""",
    "SequenceInsert": """z = Neg(x)  s = SplitToSequence(x)  t = SequenceInsert(s, z{position})
        y = ConcatFromSequence<axis = 0>(t)""",
    "SequenceEmpty": "s = SequenceEmpty()  t = SequenceInsert(s, x{position})  y = SequenceAt(t, i)",
    "SequenceConstruct": "z = Neg(x)  s = SequenceConstruct(x, z, x)  y = SequenceAt(s, i)",
    "ConcatFromSequence": """z = Neg(x)  s = SequenceConstruct(x, z)
        y = ConcatFromSequence<axis = {axis}, new_axis = {flag}>(s)""",
    "Optional": "o = Optional(x)  y = OptionalGetElement(o)",
    "OptionalGetElement": "y = OptionalGetElement(x)",
    "OptionalHasElement": "o = Optional(x)  y = OptionalHasElement(o)",
}
