import numpy as np

import graphc.tensor as T
from graphc.ops.elemwise.math import hypot, sigmoid, softplus, weighted
from tests.cases import Case, floats, integers

REAL_DTYPES = [dtype for dtype in T.all_dtypes if "complex" not in dtype]


def round_away(x):
    fraction, whole = np.modf(x)
    return np.where(abs(fraction) < 0.5, whole, whole + np.sign(x))


def logistic(x):
    return np.exp(np.minimum(x, 0)) / (1 + np.exp(-abs(x)))


def same_names(names):
    return {getattr(T, name): getattr(np, name) for name in names.split()}


# Each table maps an operation to NumPy's.
SMOOTH = same_names("exp exp2 expm1 sin cos sinh cosh tanh arctan arcsinh deg2rad rad2deg")
SMOOTH |= {sigmoid: logistic, softplus: lambda x: np.logaddexp(0, x)}
WITHIN_ONE = same_names("tan arcsin arccos arctanh log1p")
ABOVE_ONE = same_names("log log2 log10 sqrt arccosh") | {T.inv: np.reciprocal}
ROUNDING = same_names("floor ceil trunc")
ROUNDING |= {T.round_half_to_even: np.rint, T.round_half_away_from_zero: round_away}
OF_ANY_DTYPE = same_names("isnan isinf") | {T.abs_: np.abs, T.sqr: lambda x: x * x, T.identity: np.copy}
SIGNED = {T.neg: np.negative, T.sgn: np.sign}
ARITHMETIC = same_names("add maximum minimum mod") | {T.mul: np.multiply, T.int_div: np.floor_divide}
COMPARISONS = {T.lt: np.less, T.le: np.less_equal, T.gt: np.greater, T.ge: np.greater_equal}
COMPARISONS |= {T.eq: np.equal, T.neq: np.not_equal}
BITWISE = same_names("bitwise_and bitwise_or bitwise_xor")


def table_case(name, table, values, **options):
    return Case(
        name,
        lambda *inputs: [op(*inputs) for op in table],
        values,
        lambda *inputs: [reference(*inputs) for reference in table.values()],
        also=[[value[:length] for value in values] for length in (0, 1)],
        **options,
    )


def broadcasts(switch, clip, fill):
    def build(m, row, col, s):
        return [m * row + col, row / (3 + col) - s, switch(col > 0, row, s), clip(m, row, s), fill(m, col)]

    return build


def powers(x, y):
    return [x**y, x**2, x**3, x**-1, x**0.5, x**0, x**2.5, 2**y, x ** np.array([0, 1, 2, 5, -3])]


BINARY = ARITHMETIC | {T.sub: np.subtract, T.true_div: np.divide, T.arctan2: np.arctan2}
BINARY |= {hypot: np.hypot, weighted: np.multiply}

CASES = [
    table_case("smooth", SMOOTH, [floats(21)]),
    table_case("within-one", WITHIN_ONE, [floats(21, low=-0.9, high=0.9)]),
    table_case("above-one", ABOVE_ONE, [floats(21, low=1.1, high=5)]),
    table_case("piecewise", ROUNDING | OF_ANY_DTYPE | SIGNED, [floats(21)]),
    table_case("binary", BINARY | COMPARISONS, [floats(21), floats(21, low=0.5, seed=1)]),
    table_case(
        "float32-stays-float32",
        SMOOTH | WITHIN_ONE,
        [floats(21, low=-0.9, high=0.9, dtype="float32")],
        dtype="float32",
        order=1,
    ),
    table_case(
        "bitwise", BITWISE | {(lambda x, y: ~x): lambda x, y: ~x}, [integers(21), integers(21, seed=1)]
    ),
    Case("powers", powers, [floats(5, low=0.5), floats(5, seed=1)], powers),
    Case(
        "powers-at-zero",
        lambda x, n: [x**0, x**1, x**2, x**3, x**n],
        [np.array([0.0, 0.0, 0.0, 0.0, -1.5]), np.array([0, 1, 2, 3, 3])],
        lambda x, n: [x**0, x**1, x**2, x**3, x**n],
        order=3,
    ),
    Case(
        "broadcasting",
        broadcasts(T.switch, T.clip, T.fill),
        [floats(3, 4), floats(1, 4, high=0), floats(3, 1), np.array(0.7)],
        broadcasts(np.where, np.clip, lambda m, value: np.broadcast_to(value, m.shape)),
        also=[
            [floats(rows, columns), floats(1, columns, high=0), floats(rows, 1), np.array(0.7)]
            for rows, columns in [(0, 4), (3, 0), (1, 1), (5, 35)]
        ],
        types=[None, T.drow, T.dcol, None],
    ),
    Case(
        "ties",
        lambda x, y: [T.maximum(x, y), T.minimum(x, y), abs(x), T.clip(x, y, 1)],
        [np.array([0.0, 1.0, -1.0]), np.array([0.0, 1.0, -1.0])],
        lambda x, y: [np.maximum(x, y), np.minimum(x, y), abs(x), np.clip(x, y, 1)],
        smooth=False,
    ),
    Case(
        "casts",
        lambda x, i: [T.cast(x, dtype) for dtype in REAL_DTYPES] + [T.cast(i, "float64") * x],
        [floats(7, low=0.1, high=9), integers(7, dtype="int8")],
        lambda x, i: [x.astype(dtype) for dtype in REAL_DTYPES] + [i * x],
        dtype=[*REAL_DTYPES, "float64"],
    ),
    Case(
        "composed",
        lambda x, i: [
            T.largest(x, i, 0),
            T.smallest(x, i),
            T.ceil_intdiv(i, 3),
            T.iround(x),
            T.isclose(x, i),
        ],
        [np.array([0.3, 2.0000001, -1.7]), np.array([4, 2, -7])],
        lambda x, i: [np.maximum(x, i).clip(0), np.minimum(x, i), -(-i // 3), np.rint(x), np.isclose(x, i)],
        order=0,
    ),
]
