"""Variables that stand for arrays, with NumPy's operators and methods."""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np

from graphc.graph.basic import Constant, Variable
from graphc.graph.late import late
from graphc.graph.truth import equals_value, is_written_comparison, truth_of


def _method(name: str) -> Callable[..., Any]:
    def method(self: Tensor, *arguments: Any, **options: Any) -> Any:
        # NumPy's functions, such as np.sum(x), call the method of the same name with these as None.
        for unset in ("out", "dtype", "stable"):
            if options.get(unset, self) is None:
                del options[unset]
        return getattr(late, name)(self, *arguments, **options)

    method.__name__, method.__doc__ = name, f"The same as `tensor.{name}` of this variable."
    return method


def _operator(name: str, reflected: bool = False) -> Callable[[Any, Any], Any]:
    def method(self: Tensor, other: Any) -> Any:
        try:
            other = late.as_tensor_variable(other)
        except TypeError:
            return NotImplemented
        return getattr(late, name)(*((other, self) if reflected else (self, other)))

    return method


def _equality(name: str) -> Callable[[Tensor, object], Any]:
    def method(self: Tensor, other: object) -> Any:
        if isinstance(other, Tensor):
            return _Equality(name, self, other, must_know=False)
        is_sequence = isinstance(other, tuple) or (isinstance(other, list) and len(other) > 0)
        if is_sequence or isinstance(other, int | float | np.number | np.bool | np.ndarray):
            return _Equality(name, self, other, is_written_comparison(sys._getframe(1)))
        return NotImplemented

    return method


def _unpack(arguments: tuple[Any, ...]) -> Any:
    """Lets a method take `(a, b)` or `a, b` alike."""
    is_packed = len(arguments) == 1 and isinstance(arguments[0], list | tuple | np.ndarray)
    return arguments[0] if is_packed else arguments


class Tensor(Variable):
    """What every array-valued variable can do, be it an input, a result, a constant or shared."""

    __array_priority__ = 1000

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", reflected=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", reflected=True)
    __truediv__, __rtruediv__ = _operator("true_div"), _operator("true_div", reflected=True)
    __floordiv__, __rfloordiv__ = _operator("int_div"), _operator("int_div", reflected=True)
    __mod__, __rmod__ = _operator("mod"), _operator("mod", reflected=True)
    __divmod__, __rdivmod__ = _operator("divmod"), _operator("divmod", reflected=True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", reflected=True)
    __and__, __rand__ = _operator("and_"), _operator("and_", reflected=True)
    __or__, __ror__ = _operator("or_"), _operator("or_", reflected=True)
    __xor__, __rxor__ = _operator("xor"), _operator("xor", reflected=True)
    __matmul__, __rmatmul__ = _operator("matmul"), _operator("matmul", reflected=True)
    __lt__, __le__, __gt__, __ge__ = _method("lt"), _method("le"), _method("gt"), _method("ge")
    __eq__, __ne__ = _equality("eq"), _equality("neq")
    __hash__ = Variable.__hash__
    __neg__, __abs__, __invert__ = _method("neg"), _method("abs_"), _method("invert")
    __floor__, __ceil__, __trunc__ = _method("floor"), _method("ceil"), _method("trunc")
    __getitem__ = _method("getitem")

    all, any, sum, prod = _method("all"), _method("any"), _method("sum"), _method("prod")
    var, std, ptp = _method("var"), _method("std"), _method("ptp")
    max, min, argmax, argmin = _method("max"), _method("min"), _method("argmax"), _method("argmin")
    astype, fill, round, dot = _method("cast"), _method("fill"), _method("round"), _method("dot")
    get_scalar_constant_value = _method("get_scalar_constant_value")
    flatten, squeeze, swapaxes = _method("flatten"), _method("squeeze"), _method("swapaxes")
    take, zeros_like, ones_like = _method("take"), _method("zeros_like"), _method("ones_like")
    sort, argsort, searchsorted = _method("sort"), _method("argsort"), _method("searchsorted")
    cumsum, cumprod, repeat, fill = _method("cumsum"), _method("cumprod"), _method("repeat"), _method("fill")
    nonzero, nonzero_values, compress = _method("nonzero"), _method("nonzero_values"), _method("compress")
    diagonal, trace, choose = _method("diagonal"), _method("trace"), _method("choose")

    # NumPy's ufuncs call these on an object that they do not know: np.exp(x) is x.exp().
    exp, exp2, expm1, sqrt = _method("exp"), _method("exp2"), _method("expm1"), _method("sqrt")
    log, log2, log10, log1p = _method("log"), _method("log2"), _method("log10"), _method("log1p")
    sin, cos, tan = _method("sin"), _method("cos"), _method("tan")
    sinh, cosh, tanh = _method("sinh"), _method("cosh"), _method("tanh")
    arcsin, arccos, arctan = _method("arcsin"), _method("arccos"), _method("arctan")
    arcsinh, arccosh, arctanh = _method("arcsinh"), _method("arccosh"), _method("arctanh")
    floor, ceil, trunc = _method("floor"), _method("ceil"), _method("trunc")
    deg2rad, rad2deg = _method("deg2rad"), _method("rad2deg")

    @property
    def dtype(self) -> str:
        """The name of the elements' type."""
        return self.type.dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self.type.ndim

    @property
    def broadcastable(self) -> tuple[bool, ...]:
        """For each axis, whether its extent is statically 1."""
        return self.type.broadcastable

    @property
    def shape(self) -> Any:
        """The extents, as a symbolic int64 vector. `type.shape` has the static ones."""
        return late.shape(self)

    @property
    def size(self) -> Any:
        """The number of elements, as a symbolic int64."""
        return late.size(self)

    @property
    def T(self) -> Any:
        """This tensor with its axes reversed."""
        return late.transpose(self)

    def transpose(self, *axes: Any) -> Any:
        """This tensor with its axes in the given order, or reversed."""
        order = _unpack(axes)
        return late.transpose(self, order if len(order) and order[0] is not None else None)

    def dimshuffle(self, *pattern: Any) -> Any:
        """Reorders axes. "x" adds a broadcastable axis, and a broadcastable axis may be left out."""
        return late.dimshuffle(self, _unpack(pattern))

    def reshape(self, shape: Any, ndim: int | None = None) -> Any:
        """The same elements in another shape. One extent may be -1."""
        return late.reshape(self, shape, ndim)

    def mean(
        self,
        axis: Any = None,
        dtype: Any = None,
        keepdims: bool = False,
        acc_dtype: Any = None,
        out: None = None,
    ) -> Any:
        """The mean over `axis`. `out` is there for `np.mean`."""
        return late.mean(self, axis, dtype, keepdims=keepdims, acc_dtype=acc_dtype)

    def clip(self, a_min: Any, a_max: Any, out: None = None) -> Any:
        """This tensor, kept between the bounds. `out` is there for `np.clip`."""
        return late.clip(self, a_min, a_max)

    def norm(self, L: Any, axis: Any = None, keepdims: bool = False) -> Any:
        """`sum(abs(x) ** L) ** (1 / L)` over `axis`. `nlinalg.norm` has the norms of a matrix."""
        return late.vector_norm(self, L, axis, keepdims)

    def ravel(self) -> Any:
        """All elements as a vector."""
        return late.flatten(self)

    def copy(self, name: str | None = None) -> Any:
        """A new variable that equals this one."""
        result = late.identity(self)
        result.name = name
        return result

    def __pos__(self) -> Tensor:
        return self

    def __bool__(self) -> bool:
        return truth_of(self, sys._getframe(1))

    def __iter__(self) -> Iterator[Any]:
        if self.ndim == 0:
            raise TypeError(f"{self} is a scalar, so one cannot iterate over it.")
        if self.type.shape[0] is None:
            raise ValueError(f"The length of {self} is not known before the call. Use scan, or index it.")
        return iter([self[position] for position in range(self.type.shape[0])])

    def __setitem__(self, key: Any, value: Any) -> None:
        raise TypeError("A variable cannot be changed. set_subtensor(x[key], value) gives a changed copy.")


class TensorVariable(Tensor):
    """A tensor that is an input of a graph, or is computed in it."""


class _Equality(TensorVariable):
    """What `==` and `!=` give. As an operand it compares elements, and becomes an ordinary variable.

    Lists and dicts find a variable by `==` too. So the truth of two variables' equality is their identity,
    and no node is made until one is needed.
    """

    def __init__(self, name: str, left: Tensor, right: object, must_know: bool) -> None:
        self._comparison = name, left, right, must_know

    def __bool__(self) -> bool:
        name, left, right, must_know = self._comparison
        is_equal = left is right if isinstance(right, Tensor) else equals_value(left, right, must_know)
        return is_equal == (name == "eq")

    def __getattr__(self, attribute: str) -> object:
        name, left, right, _ = self._comparison
        result = getattr(late, name)(left, right)
        del self._comparison
        vars(self).update(vars(result) | vars(self))
        self.__class__ = TensorVariable  # type: ignore[assignment]
        result.owner.outputs[0] = self
        return getattr(self, attribute)


class TensorConstant(Tensor, Constant):
    """A tensor whose value is fixed. It holds its own read-only copy."""

    def __init__(self, type: Any, data: Any, name: str | None = None) -> None:
        super().__init__(type, data, name)
        self.data = np.array(self.data, order="C")
        self.data.flags.writeable = False

    def signature(self) -> Hashable:
        content = self.data.tobytes() if self.data.nbytes <= 256 else hashlib.blake2b(self.data).digest()
        return self.type, self.data.shape, content
