"""Mathematical functions written out in primitives: they vectorise, and give the same bits in every lane.

docs/accuracy.md states the error of each.
"""

import functools
from collections.abc import Callable

from graphc.ir.elementary.circular import cos, sin, tan
from graphc.ir.elementary.exponential import cosh, erf, exp, exp2, expm1, sinh, tanh
from graphc.ir.elementary.inverse import acos, acosh, asin, asinh, atan, atan2, atanh
from graphc.ir.elementary.logarithm import log, log1p, log2, log10
from graphc.ir.elementary.philox import philox_word
from graphc.ir.elementary.power import pow
from graphc.ir.elementary.special import erfc, erfcinv, erfcx, erfinv, gammaln, polygamma, psi
from graphc.ir.expr import Expr

#: For the name of a call: its value from its operands, or None to leave it to the library. Some look at
#: the form of an operand for a shorter way to the same bits, so pass operands that are not yet expanded.
EXPANSIONS: dict[str, Callable[..., Expr | None]] = {
    function.__name__: function
    for function in (
        *(exp, exp2, expm1, log, log2, log10, log1p, pow),
        *(sin, cos, tan, asin, acos, atan, atan2),
        *(sinh, cosh, tanh, asinh, acosh, atanh),
        *(erf, erfc, erfcx, erfinv, erfcinv, gammaln, psi, polygamma),
    )
}
EXPANSIONS.update({f"philox{which}": functools.partial(philox_word, which) for which in range(4)})
