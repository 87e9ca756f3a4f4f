"""The parts that graphs are made of."""

from graphc.gof import fg, graph, op, opt
from graphc.gof.fg import FunctionGraph, MissingInputError
from graphc.gof.graph import Apply, Constant, Variable
from graphc.gof.op import MethodNotDefined, Op
from graphc.gof.opt import local_optimizer
from graphc.graph.basic import Generic, Type
from graphc.graph.shared import Container

__all__ = [
    "Apply",
    "Constant",
    "Container",
    "FunctionGraph",
    "Generic",
    "MethodNotDefined",
    "MissingInputError",
    "Op",
    "Type",
    "Variable",
    "fg",
    "graph",
    "local_optimizer",
    "op",
    "opt",
]
