"""The base of all Ops."""

from graphc.graph.op import MethodNotDefined, Op
from graphc.graph.test_values import TestValueError, get_test_value

__all__ = ["MethodNotDefined", "Op", "TestValueError", "get_test_value"]
