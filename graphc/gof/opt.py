"""Rewrites as Theano's programs write them."""

from graphc.rewrite.optimizers import (
    LocalOptimizer,
    MergeOptimizer,
    OpRemove,
    OpSub,
    Optimizer,
    PatternSub,
    TopoOptimizer,
    copy_stack_trace,
    in2out,
    local_optimizer,
)

# The engine chooses the order of the nodes, and always goes on until nothing fires.
EquilibriumOptimizer = OpKeyOptimizer = TopoOptimizer
out2in = LocalOptGroup = in2out

__all__ = [
    "EquilibriumOptimizer",
    "LocalOptGroup",
    "LocalOptimizer",
    "MergeOptimizer",
    "OpKeyOptimizer",
    "OpRemove",
    "OpSub",
    "Optimizer",
    "PatternSub",
    "TopoOptimizer",
    "copy_stack_trace",
    "in2out",
    "local_optimizer",
    "out2in",
]
