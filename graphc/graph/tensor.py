"""Variables that stand for arrays, with NumPy's operators and methods."""

from __future__ import annotations

import contextlib
import hashlib
import sys
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from graphc.graph.basic import Constant, Variable
from graphc.graph.conversions import as_object_array, has_no_value, require_plain
from graphc.graph.dialect import is_theano_code
from graphc.graph.habits import (
    call_either,
    refuse_joining_shapes,
    refuse_matrix_product,
    with_numpys_arguments,
)
from graphc.graph.late import late
from graphc.graph.truth import equals_value, is_search, is_written_comparison, truth_of


def _method(name: str) -> Callable[..., Any]:
    def method(self: Tensor, *arguments: Any, **options: Any) -> Any:
        return getattr(late, name)(self, *arguments, **options)

    method.__name__, method.__doc__ = name, f"The same as `tensor.{name}` of this variable."
    return method


def _array_method(name: str, numpy_name: str | None = None) -> Callable[..., Any]:
    """A method that an ndarray has too. It takes Theano's arguments or NumPy's."""

    def method(self: Tensor, *arguments: Any, **options: Any) -> Any:
        return call_either(getattr(late, name), numpy_name or name, (self, *arguments), options)

    method.__name__ = name
    method.__doc__ = f"The same as `tensor.{name}` of this variable. It takes NumPy's arguments too."
    return method


def _shift(ufunc: np.ufunc, reflected: bool = False) -> Callable[[Tensor, object], Tensor]:
    return lambda self, other: late.array_ufunc(
        ufunc, "__call__", (other, self) if reflected else (self, other), {}
    )


def _guarded(
    name: str, refuse: Callable[[Tensor, object], None], reflected: bool = False
) -> Callable[[Tensor, object], Any]:
    """An operator that first lets `refuse` see its operands."""
    operator = _operator(name, reflected)

    def method(self: Tensor, other: object) -> Any:
        refuse(self, other)
        return operator(self, other)

    return method


def _operator(name: str, reflected: bool = False) -> Callable[[Any, Any], Any]:
    def method(self: Tensor, other: Any) -> Any:
        try:
            other = late.as_tensor_variable(other)
        except TypeError:
            require_plain(other)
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


#: The ufunc behind each operator of an array, and the function behind that operator of a tensor.
_REFLECTED = {
    np.add: "add", np.subtract: "sub", np.multiply: "mul", np.divide: "true_div", np.floor_divide: "int_div",
    np.remainder: "mod", np.power: "pow", np.bitwise_and: "and_", np.bitwise_or: "or_", np.bitwise_xor: "xor",
    np.matmul: "matmul",
}  # fmt: skip
_EQUALITIES = {np.equal: "eq", np.not_equal: "neq"}


class UnknownLengthError(TypeError, ValueError):
    """A tensor cannot be iterated over, because its length is not static."""


class Tensor(Variable):
    """What every array-valued variable can do, be it an input, a result, a constant or shared."""

    # The operators of masked arrays, sparse matrices and pandas then give way to these.
    __array_priority__ = __pandas_priority__ = 10_000

    __add__ = _guarded("add", refuse_joining_shapes)
    __radd__ = _guarded("add", refuse_joining_shapes, reflected=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", reflected=True)
    __mul__ = _guarded("mul", refuse_matrix_product)
    __rmul__ = _guarded("mul", refuse_matrix_product, reflected=True)
    __truediv__, __rtruediv__ = _operator("true_div"), _operator("true_div", reflected=True)
    __floordiv__, __rfloordiv__ = _operator("int_div"), _operator("int_div", reflected=True)
    __mod__, __rmod__ = _operator("mod"), _operator("mod", reflected=True)
    __divmod__, __rdivmod__ = _operator("divmod"), _operator("divmod", reflected=True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", reflected=True)
    __and__, __rand__ = _operator("and_"), _operator("and_", reflected=True)
    __or__, __ror__ = _operator("or_"), _operator("or_", reflected=True)
    __xor__, __rxor__ = _operator("xor"), _operator("xor", reflected=True)
    __matmul__, __rmatmul__ = _operator("matmul"), _operator("matmul", reflected=True)
    __lshift__, __rlshift__ = _shift(np.left_shift), _shift(np.left_shift, reflected=True)
    __rshift__, __rrshift__ = _shift(np.right_shift), _shift(np.right_shift, reflected=True)
    __lt__, __le__, __gt__, __ge__ = _method("lt"), _method("le"), _method("gt"), _method("ge")
    __eq__, __ne__ = _equality("eq"), _equality("neq")
    __hash__ = Variable.__hash__
    __neg__, __abs__, __invert__ = _method("neg"), _method("abs_"), _method("invert")
    __floor__, __ceil__, __trunc__ = _method("floor"), _method("ceil"), _method("trunc")
    __getitem__ = _method("getitem")

    all, any = _array_method("all"), _array_method("any")
    sum, prod = _array_method("sum"), _array_method("prod")
    var, std, ptp = _array_method("var"), _array_method("std"), _array_method("ptp")
    max, min = _array_method("max"), _array_method("min")
    argmax, argmin = _array_method("argmax"), _array_method("argmin")
    cumsum, cumprod = _array_method("cumsum"), _array_method("cumprod")
    astype, flatten = _array_method("cast", "astype"), _array_method("flatten", "ravel")
    round, dot, trace = _array_method("round"), _array_method("dot"), _array_method("trace")
    take, choose, repeat = _array_method("take"), _array_method("choose"), _array_method("repeat")
    sort, argsort = _array_method("sort"), _array_method("argsort")
    squeeze, swapaxes, diagonal = _method("squeeze"), _method("swapaxes"), _method("diagonal")
    nonzero, nonzero_values = _method("nonzero"), _method("nonzero_values")
    fill, zeros_like, ones_like = _method("fill"), _method("zeros_like"), _method("ones_like")
    searchsorted, get_scalar_constant_value = _method("searchsorted"), _method("get_scalar_constant_value")

    # NumPy's ufuncs call these on the elements of an array of objects, as Theano's programs make them.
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

    @property
    def mT(self) -> Tensor:
        """The transpose of each matrix in the last two axes."""
        return late.swapaxes(self, -1, -2)

    def conj(self) -> Tensor:
        """This tensor, since all numbers are real."""
        return self

    conjugate, real, imag = conj, property(conj), property(zeros_like, doc="Zeros.")

    def transpose(self, *axes: Any) -> Any:
        """This tensor with its axes in the given order, or reversed."""
        order = _unpack(axes)
        return late.transpose(self, order if len(order) and order[0] is not None else None)

    def dimshuffle(self, *pattern: Any) -> Any:
        """Reorders axes. "x" adds a broadcastable axis, and a broadcastable axis may be left out."""
        return late.dimshuffle(self, _unpack(pattern))

    def reshape(self, shape: Any, *more: Any, ndim: int | None = None, order: str = "C") -> Any:
        """The same elements in another shape: `reshape(2, -1)` or `reshape((2, -1))`. One extent may be -1.

        `ndim` is the length of a symbolic shape, and may follow that as the second argument.
        """
        is_sequence = isinstance(shape, list | tuple) or np.ndim(shape) > 0
        if len(more) == 1 and ndim is None and (is_sequence or more[0] is None):
            ndim, more = more[0], ()
        wanted = shape if is_sequence and not more else [shape, *more]
        if order == "C":
            return late.reshape(self, wanted, ndim)
        return np.reshape(self, wanted, order)  # type: ignore[call-overload]

    @with_numpys_arguments
    def mean(self, axis: Any = None, dtype: Any = None, keepdims: bool = False, acc_dtype: Any = None) -> Any:
        """The mean over `axis`. It takes NumPy's arguments too."""
        return late.mean(self, axis, dtype, keepdims=keepdims, acc_dtype=acc_dtype)

    @with_numpys_arguments
    def clip(self, a_min: Any, a_max: Any) -> Any:
        """This tensor, kept between the bounds. One may be None or left out, as in NumPy."""
        return late.clip(self, a_min, a_max)

    def compress(self, condition: Any, axis: Any = None) -> Any:
        """The slices of this tensor for which `condition` holds. In Theano's programs the two swap roles."""
        return late.compress(*((self, condition) if is_theano_code() else (condition, self)), axis)

    def norm(self, L: Any, axis: Any = None, keepdims: bool = False) -> Any:
        """`sum(abs(x) ** L) ** (1 / L)` over `axis`. `nlinalg.norm` has the norms of a matrix."""
        return late.vector_norm(self, L, axis, keepdims)

    @with_numpys_arguments
    def ravel(self) -> Any:
        """All elements as a vector. It takes NumPy's `order` too."""
        return late.flatten(self)

    @with_numpys_arguments
    def copy(self, name: str | None = None) -> Any:
        """A new variable that equals this one."""
        result = late.tensor_copy(self)
        result.name = name
        return result

    def __pos__(self) -> Tensor:
        return self

    def __round__(self, ndigits: int = 0) -> Tensor:
        return late.array_function(np.round, (self, ndigits), {})

    def __bool__(self) -> bool:
        return truth_of(self, sys._getframe(1))

    def __float__(self) -> float:
        raise has_no_value(self, "a Python number")

    __int__ = __index__ = __float__

    def __contains__(self, item: object) -> bool:
        if item is None:
            return False
        raise TypeError(f"Whether {self} holds {item} is not known before the call. Write (x == item).any().")

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        if not is_theano_code():
            # `np.sum([cost, penalty])` and `np.prod([rows, 2])` end in the variables' own arithmetic.
            is_reduced = self.ndim == 0 and sys._getframe(1).f_code.co_name == "_wrapreduction"
            return as_object_array(self, dtype, is_expected=is_reduced)
        # Theano's programs take np.ones_like(x) for a number, which is what it was to them.
        if None in self.type.shape:
            with contextlib.suppress(late.NotScalarConstantError):
                return np.asarray(self.get_scalar_constant_value(), dtype)
        # And they compute with arrays of scalar variables, as in np.sum([cost, penalty]).
        return as_object_array(self, dtype, is_expected=self.ndim == 0)

    def __array_function__(
        self,
        function: Callable[..., object],
        types: object,
        arguments: Sequence[object],
        options: Mapping[str, object],
    ) -> object:
        return late.array_function(function, arguments, options)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: object, **options: Any) -> object:
        # NumPy also sends `array * x` here, which must mean what `x * array` does.
        left = inputs[0]
        if method == "__call__" and (type(left) is np.ndarray or isinstance(left, np.generic)):
            # In Theano's programs, `array += x` binds the name to a variable.
            is_augmented = options.keys() == {"out"} and options["out"][0] is left and is_theano_code()
            if ufunc in _REFLECTED and inputs[1] is self and (is_augmented or not options):
                return getattr(late, _REFLECTED[ufunc])(left, self)
            if ufunc in _EQUALITIES and not options:
                return _Equality(_EQUALITIES[ufunc], self, left, not is_search(sys._getframe(1)))
        return late.array_ufunc(ufunc, method, inputs, options)

    def __iter__(self) -> Iterator[Any]:
        if self.ndim == 0:
            raise TypeError(f"{self} is a scalar, so one cannot iterate over it.")
        return self._rows()

    def _rows(self) -> Iterator[Any]:
        # It fails at the first row, since NumPy replaces the message of a TypeError from `iter` itself.
        if self.type.shape[0] is None:
            raise UnknownLengthError(
                f"The length of {self} is not known before the call. Use scan, index it, "
                "or state the length with specify_shape."
            )
        yield from [self[position] for position in range(self.type.shape[0])]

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
