"""What a tensor can do: NumPy's operators and methods, and the protocols by which NumPy calls back."""

from __future__ import annotations

import contextlib
import operator
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike

from graphc.graph import tensor as declared
from graphc.graph.basic import Variable
from graphc.graph.conversions import as_object_array, require_plain
from graphc.graph.dialect import is_theano_code, is_traced_caller
from graphc.graph.late import late
from graphc.graph.origin import at_users_line
from graphc.graph.tensor_type import TensorType
from graphc.methods import fills
from graphc.methods.habits import (
    not_in_place,
    numpys_function,
    numpys_ufunc,
    refuse_joining_shapes,
    refuse_matrix_product,
    with_numpys_arguments,
)
from graphc.methods.truth import Equality, is_search, is_written_comparison, number_of, truth_of
from graphc.methods.updates import Indexer
from graphc.ops.base import NotScalarConstantError
from graphc.ops.complex import parts
from graphc.ops.convert import as_tensor_variable
from graphc.ops.elemwise import docstrings, math  # noqa: F401  (the methods share the Ops' docstrings)
from graphc.ops.elemwise.op import Elemwise
from graphc.ops.indexing import gather, subtensor
from graphc.ops.indexing import nonzero as nonzeros
from graphc.ops.linalg import composed, products
from graphc.ops.reductions import cumulative, reduce, sorting
from graphc.ops.shapes import create, diagonals, rearrange
from graphc.ops.shapes import shape as shapes

if TYPE_CHECKING:
    from graphc.graph.annotations import Axes, IntLike, ShapeLike, TensorLike

    _Operator = Callable[["Tensor", TensorLike], "Tensor"]


def _is_operand(value: object) -> bool:
    is_array = isinstance(value, np.ndarray) and not isinstance(value, np.matrix)
    return is_array or isinstance(value, Tensor | int | float | complex | np.number | np.bool | list | tuple)


def _as_numpy(function: object, *operands: object) -> Tensor:
    """What NumPy's operator gives, where `function` is Theano's."""
    return numpys_ufunc(_UFUNCS[function], "__call__", operands, {})


def _unary(op: Elemwise) -> Callable[[Tensor], Tensor]:
    """An Op as a method. Only a function binds `self`."""

    def method(self: Tensor) -> Tensor:
        return _as_numpy(op, self) if op in _UFUNCS and is_traced_caller() else op(self)

    method.__name__, method.__doc__ = op.scalar_op.name, op.__doc__
    return method


def _binary(op: Elemwise) -> _Operator:
    def method(self: Tensor, other: TensorLike) -> Tensor:
        return _as_numpy(op, self, other) if op in _UFUNCS and is_traced_caller() else op(self, other)

    method.__doc__ = op.__doc__
    return method


def _operators(
    function: Callable[[Tensor, Tensor], Tensor], check: Callable[[Tensor, object], None] | None = None
) -> tuple[_Operator, _Operator]:
    """An arithmetic operator and its reflection, such as `__sub__` and `__rsub__`. `check` may raise."""

    def operator(is_reflected: bool) -> _Operator:
        def method(self: Tensor, other: TensorLike) -> Tensor:
            if is_traced_caller() and _is_operand(other):
                return _as_numpy(function, *((other, self) if is_reflected else (self, other)))
            if check is not None:
                check(self, other)
            try:
                other = as_tensor_variable(other)
            except TypeError:
                require_plain(other)
                return NotImplemented
            return function(other, self) if is_reflected else function(self, other)

        return method

    return operator(is_reflected=False), operator(is_reflected=True)


def _shifts(ufunc: np.ufunc) -> tuple[_Operator, _Operator]:
    return (
        lambda self, other: numpys_ufunc(ufunc, "__call__", (self, other), {}),
        lambda self, other: numpys_ufunc(ufunc, "__call__", (other, self), {}),
    )


def _equality(op: Elemwise) -> Callable[[Tensor, object], Tensor]:
    def method(self: Tensor, other: object) -> Tensor:
        if is_traced_caller():
            return _as_numpy(op, self, other) if _is_operand(other) else NotImplemented
        if isinstance(other, Tensor):
            return Equality(op, self, other, must_know=False)
        is_sequence = isinstance(other, tuple) or (isinstance(other, list) and len(other) > 0)
        if is_sequence or isinstance(other, int | float | complex | np.number | np.bool | np.ndarray):
            return Equality(op, self, other, is_written_comparison(sys._getframe(1)))
        return NotImplemented

    return method


def _unpack(arguments: tuple[Any, ...]) -> Any:
    """Lets a method take `(a, b)` or `a, b` alike."""
    is_packed = len(arguments) == 1 and isinstance(arguments[0], list | tuple | np.ndarray)
    return arguments[0] if is_packed else arguments


#: The ufunc behind each operator of an array, and the function behind that operator of a tensor.
_REFLECTED: dict[np.ufunc, Callable[[TensorLike, Tensor], Tensor]] = {
    np.add: math.add, np.subtract: math.sub, np.multiply: math.mul, np.divide: math.true_div,
    np.floor_divide: math.int_div, np.remainder: math.mod, np.power: math.pow, np.bitwise_and: math.and_,
    np.bitwise_or: math.or_, np.bitwise_xor: math.xor, np.matmul: products.matmul,
}  # fmt: skip
_EQUALITIES = {np.equal: math.eq, np.not_equal: math.neq}
#: For the function behind an operator: the ufunc that takes its place in a traced function.
_UFUNCS: dict[object, np.ufunc] = {function: ufunc for ufunc, function in (_REFLECTED | _EQUALITIES).items()}
_UFUNCS |= {math.lt: np.less, math.le: np.less_equal, math.gt: np.greater, math.ge: np.greater_equal}
_UFUNCS |= {math.neg: np.negative, math.abs_: np.absolute, math.invert: np.invert}


class UnknownLengthError(TypeError, ValueError):
    """A tensor cannot be iterated over, because its length is not static."""


class NoLengthError(TypeError, AttributeError):
    """`len` of a tensor whose length is not static. Such a tensor does not even have a `__len__`."""


@fills(declared.Tensor)
class Tensor(Variable):
    """A symbolic array: an input of a graph, a result, a constant or a shared variable.

    It has the operators and most methods of a NumPy array. They build a graph, and compute nothing yet.

    Examples
    --------
    >>> x = T.dmatrix("x")
    >>> total = (2 * x).sum(axis=0)
    >>> total.eval({x: [[1, 2], [3, 4]]})
    array([ 8., 12.])
    """

    type: TensorType
    # The operators of masked arrays, sparse matrices and pandas then give way to these.
    __array_priority__ = __pandas_priority__ = 10_000

    # The tables of Ops use these before a type checker has inferred them.
    __add__: ClassVar[_Operator]
    __radd__: ClassVar[_Operator]
    __sub__: ClassVar[_Operator]
    __rsub__: ClassVar[_Operator]
    __mul__: ClassVar[_Operator]
    __truediv__: ClassVar[_Operator]
    __neg__: ClassVar[Callable[[Tensor], Tensor]]
    __getitem__: ClassVar[Callable[[Tensor, object], Tensor]]

    __add__, __radd__ = _operators(math.add, refuse_joining_shapes)
    __sub__, __rsub__ = _operators(math.sub)
    __mul__, __rmul__ = _operators(math.mul, refuse_matrix_product)
    __truediv__, __rtruediv__ = _operators(math.true_div)
    __floordiv__, __rfloordiv__ = _operators(math.int_div)
    __mod__, __rmod__ = _operators(math.mod)
    __pow__, __rpow__ = _operators(math.pow)
    __and__, __rand__ = _operators(math.and_)
    __or__, __ror__ = _operators(math.or_)
    __xor__, __rxor__ = _operators(math.xor)
    __matmul__, __rmatmul__ = _operators(products.matmul)
    __lshift__, __rlshift__ = _shifts(np.left_shift)
    __rshift__, __rrshift__ = _shifts(np.right_shift)
    __lt__, __le__, __gt__, __ge__ = _binary(math.lt), _binary(math.le), _binary(math.gt), _binary(math.ge)
    __eq__, __ne__ = _equality(math.eq), _equality(math.neq)  # type: ignore[assignment]
    __hash__ = Variable.__hash__
    __neg__, __abs__, __invert__ = _unary(math.neg), _unary(math.abs_), _unary(math.invert)
    __floor__, __ceil__, __trunc__ = _unary(math.floor), _unary(math.ceil), _unary(math.trunc)
    __divmod__, __getitem__ = math.divmod, subtensor.getitem

    all, any = with_numpys_arguments(reduce.all), with_numpys_arguments(reduce.any)
    sum, prod = with_numpys_arguments(reduce.sum), with_numpys_arguments(reduce.prod)
    var, std = with_numpys_arguments(reduce.var), with_numpys_arguments(reduce.std)
    max, min = with_numpys_arguments(reduce.max), with_numpys_arguments(reduce.min)
    argmax, argmin = with_numpys_arguments(reduce.argmax), with_numpys_arguments(reduce.argmin)
    cumsum, cumprod = with_numpys_arguments(cumulative.cumsum), with_numpys_arguments(cumulative.cumprod)
    sort, argsort = (
        not_in_place(with_numpys_arguments(sorting.sort), "np.sort(x)"),
        with_numpys_arguments(sorting.argsort),
    )
    take, choose = with_numpys_arguments(subtensor.take), with_numpys_arguments(gather.choose)
    dot, trace = with_numpys_arguments(products.dot), with_numpys_arguments(diagonals.trace)
    ptp, round = with_numpys_arguments(reduce.ptp), with_numpys_arguments(math.round)
    repeat = with_numpys_arguments(rearrange.repeat)
    astype = with_numpys_arguments(math.cast, "astype")
    flatten = with_numpys_arguments(shapes.flatten, "ravel")
    squeeze, swapaxes, diagonal = shapes.squeeze, shapes.swapaxes, diagonals.diagonal
    nonzero, nonzero_values, searchsorted = nonzeros.nonzero, nonzeros.nonzero_values, sorting.searchsorted
    zeros_like, ones_like, fill = (
        create.zeros_like,
        create.ones_like,
        not_in_place(_binary(math.fill), "np.full_like(x, value)"),
    )
    norm, with_static_shape = composed.vector_norm, shapes.with_static_shape
    get_scalar_constant_value = create.get_scalar_constant_value

    # NumPy's ufuncs call these on the elements of an array of objects, as Theano's programs make them.
    exp, exp2, expm1, sqrt = _unary(math.exp), _unary(math.exp2), _unary(math.expm1), _unary(math.sqrt)
    log, log2, log10, log1p = _unary(math.log), _unary(math.log2), _unary(math.log10), _unary(math.log1p)
    sin, cos, tan = _unary(math.sin), _unary(math.cos), _unary(math.tan)
    sinh, cosh, tanh = _unary(math.sinh), _unary(math.cosh), _unary(math.tanh)
    arcsin, arccos, arctan = _unary(math.arcsin), _unary(math.arccos), _unary(math.arctan)
    arcsinh, arccosh, arctanh = _unary(math.arcsinh), _unary(math.arccosh), _unary(math.arctanh)
    floor, ceil, trunc = _unary(math.floor), _unary(math.ceil), _unary(math.trunc)
    deg2rad, rad2deg = _unary(math.deg2rad), _unary(math.rad2deg)

    @property
    def dtype(self) -> str:
        """The name of the elements' type, such as "float32". In a traced function it is NumPy's dtype."""
        return np.dtype(self.type.dtype) if is_traced_caller() else self.type.dtype  # type: ignore[return-value]

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self.type.ndim

    @property
    def broadcastable(self) -> tuple[bool, ...]:
        """For each axis, whether its type says that its length is 1."""
        return self.type.broadcastable

    @property
    def shape(self) -> Tensor:
        """The lengths of the axes, as a symbolic int64 vector. `type.shape` has those that are known now.

        In a traced function it is a tuple of ints.
        """
        return shapes.lengths_of(self) if is_traced_caller() else shapes.shape(self)  # type: ignore[return-value]

    @property
    def size(self) -> Tensor:
        """The number of elements, as a symbolic int64. In a traced function it is an int."""
        return numpys_function(np.size, (self,), {}) if is_traced_caller() else shapes.size(self)

    @property
    def at(self) -> Indexer:
        """Changed copies: `x.at[key].set(y)`, and so `add`, `subtract`, `mul`, `divide`, `min` and `max`.

        If `key` names an element several times, each of its values counts. For `set`, the last one wins.

        Examples
        --------
        >>> T.zeros(3).at[[0, 0, 2]].add(1).eval()
        array([2., 0., 1.])
        """
        return Indexer(self)

    @property
    def device(self) -> str:
        """Always "cpu". The array API asks for it, and the setting `device` decides where a function runs."""
        return "cpu"

    @property
    def T(self) -> Tensor:
        """This tensor with its axes reversed."""
        return shapes.transpose(self)

    @property
    def mT(self) -> Tensor:
        """The transpose of each matrix in the last two axes."""
        return shapes.swapaxes(self, -1, -2)

    real, imag = property(parts.real), property(parts.imag)
    conj = conjugate = parts.conj

    def __pos__(self) -> Tensor:
        return self

    def transpose(self, *axes: int | Sequence[int] | None) -> Tensor:
        """This tensor with its axes in the given order, or reversed."""
        order = _unpack(axes)
        return shapes.transpose(self, order if len(order) and order[0] is not None else None)

    def dimshuffle(self, *pattern: int | str | Sequence[int | str]) -> Tensor:
        """Reorders the axes. "x" adds an axis of length 1, and such an axis may be left out.

        Examples
        --------
        >>> T.zeros((2, 3)).dimshuffle(1, "x", 0).eval().shape
        (3, 1, 2)
        """
        return shapes.dimshuffle(self, _unpack(pattern))

    def reshape(self, shape: ShapeLike, *more: IntLike, ndim: int | None = None, order: str = "C") -> Tensor:
        """The same elements in another shape: `reshape(2, -1)` or `reshape((2, -1))`. One length may be -1.

        `ndim` is the length of a symbolic shape, and may follow that as the second argument.
        """
        is_sequence = isinstance(shape, Sequence) or np.ndim(shape) > 0
        if len(more) == 1 and ndim is None and (is_sequence or more[0] is None):
            ndim, more = more[0], ()  # type: ignore[assignment]
        wanted = shape if is_sequence and not more else _unpack(([shape, *more],))
        if order == "C":
            return shapes.reshape(self, wanted, ndim)
        return numpys_function(np.reshape, (self, wanted, order), {})

    @with_numpys_arguments
    def mean(
        self,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        keepdims: bool = False,
        acc_dtype: DTypeLike | None = None,
    ) -> Tensor:
        """The mean over `axis`: see `tensor.mean`."""
        return reduce.mean(self, axis, dtype, keepdims=keepdims, acc_dtype=acc_dtype)

    @with_numpys_arguments
    def clip(self, a_min: TensorLike, a_max: TensorLike) -> Tensor:
        """This tensor, kept between the bounds. One may be None or left out, as in NumPy."""
        return math.clip(self, a_min, a_max)

    def compress(self, condition: TensorLike, axis: int | None = None) -> Tensor:
        """The slices of this tensor for which `condition` holds. In Theano's programs the two swap roles."""
        if is_theano_code():
            return nonzeros.compress(self, condition, axis)
        return nonzeros.compress(condition, self, axis)

    @with_numpys_arguments
    def ravel(self) -> Tensor:
        """All elements as a vector. It takes NumPy's `order` too."""
        return shapes.flatten(self)

    @with_numpys_arguments
    def copy(self, name: str | None = None) -> Tensor:
        """A new variable that equals this one."""
        result = math.identity(self)
        result.name = name
        return result

    def __rdivmod__(self, other: TensorLike) -> tuple[Tensor, Tensor]:
        return math.divmod(other, self)

    def __round__(self, ndigits: int = 0) -> Tensor:
        return numpys_function(np.round, (self, ndigits), {})

    def __bool__(self) -> bool:
        return truth_of(self, sys._getframe(1))

    def __float__(self) -> float:
        return float(number_of(self, sys._getframe(1)))

    def __int__(self) -> int:
        return int(number_of(self, sys._getframe(1)))

    def __index__(self) -> int:
        return operator.index(number_of(self, sys._getframe(1)))  # type: ignore[arg-type]

    @property
    def __len__(self) -> Callable[[], int]:
        # Theano's programs tell a variable from a list by this method.
        if self.ndim == 0 or (length := self.type.shape[0]) is None or is_theano_code():
            raise NoLengthError(
                f"{self} has no len(): its length is not known before the call. Use its shape."
            )
        return lambda: length

    def __array_namespace__(self, *, api_version: str | None = None) -> ModuleType:
        np.empty(0).__array_namespace__(api_version=api_version)  # type: ignore[arg-type]
        return late.array_namespace()

    def __contains__(self, item: object) -> bool:
        if item is None:
            return False
        raise TypeError(f"Whether {self} holds {item} is not known before the call. Write (x == item).any().")

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        # A helper that NumPy has written in C has no frame, but the function that calls it names it.
        caller = sys._getframe(1).f_code
        helpers = {caller.co_name, *caller.co_names}
        if not is_theano_code():
            # `np.sum([cost, penalty])` and `np.prod([rows, 2])` end in the variables' own arithmetic.
            return as_object_array(self, dtype, is_expected=self.ndim == 0 and "_wrapreduction" in helpers)
        # Theano's programs take np.ones_like(x) for a number, which is what it was to them.
        if None in self.type.shape:
            with contextlib.suppress(NotScalarConstantError):
                return np.asarray(self.get_scalar_constant_value(), dtype)
        # They compute with arrays of scalar variables, and rearrange lists, as in np.repeat([x, y], 2).
        rearranges = not helpers.isdisjoint(["_wrapit", "_wrapfunc"])
        return as_object_array(self, dtype, is_expected=all(self.broadcastable) or rearranges)

    def __array_function__(
        self,
        function: Callable[..., object],
        types: object,
        arguments: Sequence[object],
        options: Mapping[str, object],
    ) -> object:
        return numpys_function(function, arguments, options)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: object, **options: Any) -> object:
        # NumPy also sends `array * x` here, which must mean what `x * array` does.
        left: Any = inputs[0]
        is_array = type(left) is np.ndarray or isinstance(left, np.generic)
        if method == "__call__" and is_array and not is_traced_caller():
            # In Theano's programs, `array += x` binds the name to a variable.
            is_augmented = options.keys() == {"out"} and options["out"][0] is left and is_theano_code()
            if ufunc in _REFLECTED and inputs[1] is self and (is_augmented or not options):
                return _REFLECTED[ufunc](left, self)
            if ufunc in _EQUALITIES and not options:
                return Equality(_EQUALITIES[ufunc], self, left, not is_search(sys._getframe(1)))
        return numpys_ufunc(ufunc, method, inputs, options)

    def __iter__(self) -> Iterator[Tensor]:
        if self.ndim == 0:
            raise TypeError(f"{self} is a scalar, so one cannot iterate over it.")
        return self._rows()

    def _rows(self) -> Iterator[Tensor]:
        # It fails at the first row, since NumPy replaces the message of a TypeError from `iter` itself.
        if (length := self.type.shape[0]) is None:
            raise UnknownLengthError(
                f"The length of {self} is not known before the call. Use scan, index it, "
                "or state the length with specify_shape."
            )
        yield from [self[position] for position in range(length)]

    def __setitem__(self, key: object, value: object) -> None:
        raise TypeError(
            "A variable cannot be changed. x = x.at[key].set(value) gives a changed copy, and so does "
            f"set_subtensor(x[key], value).{at_users_line()}"
        )
