"""Solvers for differential and algebraic equations. They are loops of the graph, and have derivatives.

A solver that fails raises RuntimeError at the call. With `return_status=True` it gives a pair instead: the
result, which is then NaN, and `SUCCESS`, `STEP_LIMIT` or `BREAKDOWN`.
"""

from graphc.loops.equations import BREAKDOWN, STEP_LIMIT, SUCCESS
from graphc.solvers.algebraic import cg, fixed_point, root
from graphc.solvers.ode import odeint

__all__ = ["BREAKDOWN", "STEP_LIMIT", "SUCCESS", "cg", "fixed_point", "odeint", "root"]
