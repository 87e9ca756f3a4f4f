"""The docstrings of the public elementwise Ops. They stand apart, so that the tables stay easy to scan."""

from graphc.ops.elemwise import bessel, incomplete, math, special

math.identity.__doc__ = "`tensor_copy(x)` is a new variable that equals `x`."
math.fill.__doc__ = """`fill(model, value)` is `value`, broadcast against the shape of `model`.

Examples
--------
>>> T.fill([1.0, 2.0, 3.0], 7.0).eval()
array([7., 7., 7.])
"""

# Arithmetic

math.add.__doc__ = """`x + y`. It takes any number of terms.

Examples
--------
>>> T.add([1, 2], [10, 20], 100).eval()
array([111, 122])
"""
math.mul.__doc__ = """`x * y`, element by element. It takes any number of factors.

Examples
--------
>>> T.mul([1, 2], [10, 20]).eval()
array([10, 40])
"""
math.sub.__doc__ = "`x - y`."
math.neg.__doc__ = "`-x`."
math.true_div.__doc__ = "`x / y`. The quotient of two integers has the dtype `config.floatX`."
math.int_div.__doc__ = "`x // y`: the quotient, rounded down. Its derivative is 0."
math.mod.__doc__ = "`x % y`: the remainder. As in Python, it has the sign of `y`."
math.inv.__doc__ = "`1 / x`, element by element. For the inverse of a matrix, see `nlinalg.matrix_inverse`."
math.sqr.__doc__ = "`x * x`."
math.sqrt.__doc__ = """The square root. It is NaN for a negative `x`, and its derivative at 0 is infinite.

Examples
--------
>>> T.sqrt([4.0, 9.0]).eval()
array([2., 3.])
"""
math.abs_.__doc__ = """`abs(x)`. Its derivative at 0 is 0.

Examples
--------
>>> T.abs_([-2.0, 3.0]).eval()
array([2., 3.])
"""
math.sgn.__doc__ = "The sign of `x`: -1, 0 or 1. A NaN stays one."
math.pow.__doc__ = """`x ** y`. An integer to a negative integer power is an error, as in NumPy.

Examples
--------
>>> T.pow([2.0, 3.0], 2).eval()
array([4., 9.])
"""

# Comparisons and logic

math.lt.__doc__ = "`x < y`, as booleans."
math.le.__doc__ = "`x <= y`, as booleans."
math.gt.__doc__ = "`x > y`, as booleans."
math.ge.__doc__ = "`x >= y`, as booleans."
math.eq.__doc__ = """Whether the elements of `x` and `y` are equal, as booleans.

Examples
--------
>>> T.eq([1, 2, 3], 2).eval()
array([False,  True, False])
"""
math.neq.__doc__ = "Whether the elements of `x` and `y` differ, as booleans."
math.isnan.__doc__ = "Whether each element is NaN."
math.isinf.__doc__ = "Whether each element is infinite, with either sign."
math.and_.__doc__ = "`x & y`: logical for booleans, and bitwise for integers."
math.or_.__doc__ = "`x | y`: logical for booleans, and bitwise for integers."
math.xor.__doc__ = "`x ^ y`: logical for booleans, and bitwise for integers."
math.invert.__doc__ = "`~x`: logical for booleans, and bitwise for integers."

# Choices

math.switch.__doc__ = """`switch(condition, x, y)` is `x` where the condition holds, and `y` elsewhere.

Both sides are computed. What is not chosen adds nothing to a gradient, even if it is NaN. To compute only one
side, use `ifelse`.

Examples
--------
>>> x = T.dvector("x")
>>> T.switch(x > 0, T.sqrt(x), 0).eval({x: [-1, 4]})
array([0., 2.])
"""
math.maximum.__doc__ = """The greater of `x` and `y` for each element, or NaN if either is NaN.

At a tie, `x` gets the gradient.

Examples
--------
>>> T.maximum([-1.0, 2.0], 0).eval()
array([0., 2.])
"""
math.minimum.__doc__ = """The lesser of `x` and `y` for each element, or NaN if either is NaN.

At a tie, `x` gets the gradient.

Examples
--------
>>> T.minimum([-1.0, 2.0], 0).eval()
array([-1.,  0.])
"""

# Rounding

math.floor.__doc__ = "The greatest whole number that is at most `x`, as a float."
math.ceil.__doc__ = "The least whole number that is at least `x`, as a float."
math.trunc.__doc__ = "`x` rounded towards zero, as a float."
math.round_half_to_even.__doc__ = "The nearest whole number. As in NumPy, 0.5 gives 0 and 1.5 gives 2."
math.round_half_away_from_zero.__doc__ = "The nearest whole number. As in C, 0.5 gives 1 and -0.5 gives -1."

# Elementary functions

math.exp.__doc__ = """The exponential function, `e ** x`.

Examples
--------
>>> T.exp([0.0, 1.0]).eval().round(4)
array([1.    , 2.7183])
"""
math.exp2.__doc__ = "`2 ** x`."
math.expm1.__doc__ = "`exp(x) - 1`, without losing digits where `x` is near 0."
math.log.__doc__ = """The natural logarithm. It is -inf at 0, and NaN for a negative `x`.

Examples
--------
>>> T.log([1.0, 10.0]).eval().round(4)
array([0.    , 2.3026])
"""
math.log2.__doc__ = "The logarithm to the base 2."
math.log10.__doc__ = "The logarithm to the base 10."
math.log1p.__doc__ = """`log(1 + x)`, without losing digits where `x` is near 0.

Examples
--------
>>> T.log1p([1e-20]).eval()
array([1.e-20])
"""
math.sin.__doc__ = "The sine of an angle in radians."
math.cos.__doc__ = "The cosine of an angle in radians."
math.tan.__doc__ = "The tangent of an angle in radians."
math.sinh.__doc__ = "The hyperbolic sine."
math.cosh.__doc__ = "The hyperbolic cosine."
math.tanh.__doc__ = """The hyperbolic tangent, which rises from -1 to 1.

Examples
--------
>>> T.tanh([-1.0, 0.0, 1.0]).eval().round(4)
array([-0.7616,  0.    ,  0.7616])
"""
math.arcsin.__doc__ = "The inverse sine, from -pi/2 to pi/2. It is NaN unless `x` is from -1 to 1."
math.arccos.__doc__ = "The inverse cosine, from 0 to pi. It is NaN unless `x` is from -1 to 1."
math.arctan.__doc__ = "The inverse tangent, from -pi/2 to pi/2."
math.arctan2.__doc__ = "`arctan2(y, x)` is the angle of the point `(x, y)`, from -pi to pi."
math.arcsinh.__doc__ = "The inverse hyperbolic sine."
math.arccosh.__doc__ = "The inverse hyperbolic cosine. It is NaN below 1."
math.arctanh.__doc__ = "The inverse hyperbolic tangent. It is NaN unless `x` is from -1 to 1."
math.deg2rad.__doc__ = "An angle in degrees, converted to radians."
math.rad2deg.__doc__ = "An angle in radians, converted to degrees."
math.sigmoid.__doc__ = """The logistic function `1 / (1 + exp(-x))`, which rises from 0 to 1.

Examples
--------
>>> T.nnet.sigmoid([-1000.0, 0.0, 1000.0]).eval()
array([0. , 0.5, 1. ])
"""
math.softplus.__doc__ = """`log(1 + exp(x))`, without overflow. It is a smooth form of `maximum(x, 0)`.

Examples
--------
>>> T.nnet.softplus([0.0, 1000.0]).eval().round(2).tolist()
[0.69, 1000.0]
"""

# Special functions

special.erf.__doc__ = """The error function.

Examples
--------
>>> T.erf([0.0, 1.0]).eval().round(4)
array([0.    , 0.8427])
"""
special.erfc.__doc__ = "`1 - erf(x)`, without losing digits where `x` is large."
special.erfcx.__doc__ = "`exp(x ** 2) * erfc(x)`, also where either factor would leave the range of floats."
special.erfinv.__doc__ = "The inverse of `erf`, for `x` from -1 to 1."
special.erfcinv.__doc__ = "The inverse of `erfc`, for `x` from 0 to 2."
special.gamma.__doc__ = "The gamma function. For a whole number, `gamma(n + 1)` is the factorial of `n`."
special.gammaln.__doc__ = """`log(abs(gamma(x)))`, also where `gamma(x)` overflows.

Examples
--------
>>> T.gammaln([1.0, 1000.0]).eval().round(2)
array([   0.  , 5905.22])
"""
special.psi.__doc__ = "The digamma function: the derivative of `gammaln`."
special.tri_gamma.__doc__ = "The trigamma function: the derivative of `psi`."
special.polygamma.__doc__ = "`polygamma(n, x)` is the derivative of `psi` of the whole order `n`, at `x`."
incomplete.gammal.__doc__ = """`gammal(k, x)` is the lower incomplete gamma function.

That is the integral of `t ** (k - 1) * exp(-t)` from 0 to `x`.
"""
incomplete.gammau.__doc__ = """`gammau(k, x)` is the upper incomplete gamma function.

That is the integral of `t ** (k - 1) * exp(-t)` from `x` to infinity.
"""
incomplete.gammainc.__doc__ = "`gammainc(k, x)` is `gammal(k, x) / gamma(k)`."
incomplete.gammaincc.__doc__ = "`gammaincc(k, x)` is `gammau(k, x) / gamma(k)`."
incomplete.chi2sf.__doc__ = """`chi2sf(x, k)` is the chance that a chi-squared variable exceeds `x`.

`k` is its degrees of freedom.
"""
bessel.iv.__doc__ = """`iv(v, x)` is the modified Bessel function of the first kind, of the order `v`.

Its derivative in `v` is NaN unless `v` is above -1.
"""
bessel.jv.__doc__ = """`jv(v, x)` is the Bessel function of the first kind, of the order `v`.

It has a derivative in `x` only.
"""
bessel.i0.__doc__ = "The modified Bessel function of the first kind and order 0."
bessel.i1.__doc__ = "The modified Bessel function of the first kind and order 1."
bessel.j0.__doc__ = "The Bessel function of the first kind and order 0."
bessel.j1.__doc__ = "The Bessel function of the first kind and order 1."
