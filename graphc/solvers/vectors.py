"""Lays the unknowns of a solver, which may be any tree, out as one vector of reals."""

import itertools
from collections.abc import Sequence

import numpy as np

from graphc.config import config
from graphc.func.tracing import is_array, traced, traced_leaves
from graphc.func.trees import Tree, leaves_like, tree_map
from graphc.graph.annotations import IntLike
from graphc.graph.dtypes import arithmetic_dtype, continuous_dtypes, part_dtype
from graphc.graph.origin import at_users_line
from graphc.graph.tensor import Tensor
from graphc.ops.complex.parts import complex
from graphc.ops.convert import as_tensor_variable, is_complex
from graphc.ops.elemwise.math import cast
from graphc.ops.shapes.join import join
from graphc.ops.shapes.shape import extents, lengths_of, product_of, specify_shape


def as_arrays(tree: Tree) -> Tree:
    """`tree`, with each list or tuple of numbers as one array, as SciPy reads it."""
    is_numbers = type(tree) in (list, tuple) and len(tree) > 0 and all(map(np.isscalar, tree))
    return np.asarray(tree) if is_numbers else tree


def traced_arguments(arguments: Sequence[Tree]) -> Tree:
    """The further arguments of a function, with their arrays as variables. Other leaves stay as they are."""
    return tree_map(
        lambda leaf: traced(leaf) if is_array(leaf) and hasattr(leaf, "dtype") else leaf, arguments
    )


class Layout:
    """Where each leaf of a tree lies in the vector. `start` is the vector of the tree itself."""

    def __init__(self, tree: Tree, name: str) -> None:
        self._leaves, self._structure = traced_leaves(as_arrays(tree))
        self._name = name
        if not self._leaves:
            raise ValueError(f"{name} must hold at least one array.{at_users_line()}")
        given = [part_dtype(x.dtype) for x in self._leaves if x.dtype in continuous_dtypes and x.weak is None]
        self.dtype = arithmetic_dtype(np.result_type(*given or [config.floatX]).name)
        self.start = self._joined(self._leaves)

    def _joined(self, leaves: Sequence[Tensor]) -> Tensor:
        parts = [
            part
            for x, y in zip(self._leaves, leaves)
            for part in ((y.real, y.imag) if is_complex(x) else (y,))
        ]
        vectors = [cast(part, self.dtype).flatten() for part in parts]
        return vectors[0] if len(vectors) == 1 else join(0, *vectors)

    def vector(self, tree: Tree) -> Tensor:
        """The vector of a tree that a user's function has returned. It must be like the first one."""
        what = f"The function's result, which must be like {self._name},"
        if self._structure.is_leaf() and isinstance(tree, list | tuple):
            tree = as_tensor_variable(tree)
        elif isinstance(tree, list | tuple) and self._structure.type in (list, tuple):
            tree = self._structure.type(tree)
        leaves = list(map(traced, leaves_like(self._structure, tree, what)))
        for x, y in zip(self._leaves, leaves):
            if not x.type.admits(y.type.shape) or (is_complex(y) and not is_complex(x)):
                raise TypeError(
                    f"{what} is {y.dtype}{list(y.type.shape)} where that is {x.dtype}{list(x.type.shape)}."
                    + at_users_line()
                )
        return self.start.type.filter_variable(
            self._joined(list(map(specify_shape, leaves, map(extents, self._leaves))))
        )

    def tree(self, vectors: Tensor) -> Tree:
        """The tree of a vector. For a stack of vectors, each leaf has the axes of the stack first."""
        sizes = [product_of(extents(x)) for x in self._leaves for _ in range(1 + is_complex(x))]
        ends: list[IntLike] = [0, *itertools.accumulate(sizes)]
        parts = iter(
            [vectors] if len(sizes) == 1 else [vectors[..., a:b] for a, b in itertools.pairwise(ends)]
        )

        def leaf(x: Tensor) -> Tensor:
            numbers = complex(next(parts), next(parts)) if is_complex(x) else next(parts)
            return numbers.reshape([*lengths_of(vectors)[:-1], *lengths_of(x)])

        return self._structure.unflatten(list(map(leaf, self._leaves)))
