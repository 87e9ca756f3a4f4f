"""Transformations of Python functions on arrays, with JAX's names: compile, differentiate, batch and loop."""

# fmt: off
from graphc.func.control import cond, fori_loop, map, scan, switch, vmap, while_loop
from graphc.func.custom import checkpoint, custom_jvp, custom_vjp, stop_gradient
from graphc.func.derivatives import grad, hessian, jacfwd, jacobian, jacrev, jvp, value_and_grad, vjp
from graphc.func.jit import Jitted, jit
from graphc.func.trees import tree_flatten, tree_leaves, tree_map, tree_unflatten

__all__ = [
    "Jitted", "checkpoint", "cond", "custom_jvp", "custom_vjp", "fori_loop", "grad", "hessian", "jacfwd",
    "jacobian", "jacrev", "jit", "jvp", "map", "scan", "stop_gradient", "switch", "tree_flatten",
    "tree_leaves", "tree_map", "tree_unflatten", "value_and_grad", "vjp", "vmap", "while_loop",
]
# fmt: on
