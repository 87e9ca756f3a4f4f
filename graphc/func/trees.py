"""Trees: nested tuples, lists, dicts, named tuples and dataclasses. `None` is a tree without leaves."""

import dataclasses
import itertools
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import optree
from optree import PyTreeSpec as Structure

from graphc.graph.origin import at_users_line

#: Any nesting of arrays. Only the user's code knows which.
Tree: TypeAlias = Any
#: It keeps graphc's dataclasses apart from what other users of optree register.
NAMESPACE = "graphc"
_registering = threading.Lock()


def tree_flatten(tree: Tree, is_leaf: Callable[[Tree], bool] | None = None) -> tuple[list[Tree], Structure]:
    """The leaves of a tree, and its structure. A dict's leaves come in the order of its sorted keys.

    Examples
    --------
    >>> graphc.func.tree_flatten({"b": (1, None), "a": [2]})[0]
    [2, 1]
    """
    leaves, structure = _flattened(tree, is_leaf)
    # A function must see the same dict, whichever order of the keys the call that traces it has.
    return leaves, optree.tree_structure(structure.traverse([0] * len(leaves), _sorted), namespace=NAMESPACE)


def _flattened(tree: Tree, is_leaf: Callable[[Tree], bool] | None = None) -> tuple[list[Tree], Structure]:
    """What optree gives, once it knows the tree's dataclasses."""
    leaves, structure = optree.tree_flatten(tree, is_leaf, namespace=NAMESPACE)
    kinds = set(map(type, leaves if is_leaf is None else itertools.filterfalse(is_leaf, leaves)))
    if not (new := list(filter(dataclasses.is_dataclass, kinds))):
        return leaves, structure
    for cls in new:
        _register(cls)
    return _flattened(tree, is_leaf)


def _sorted(node: Tree) -> Tree:
    if type(node) is not dict:
        return node
    return {key: node[key] for key in optree.tree_flatten_one_level(node).entries}  # type: ignore[arg-type]


def _register(cls: type) -> None:
    """Makes a dataclass a node. As in JAX, a field whose metadata says "static" belongs to the structure."""
    static = [field.name for field in dataclasses.fields(cls) if field.metadata.get("static")]
    data = [field.name for field in dataclasses.fields(cls) if field.name not in static]

    def split(node: object) -> tuple[list[object], tuple[object, ...]]:
        return [getattr(node, name) for name in data], tuple(getattr(node, name) for name in static)

    def join(settings: Iterable[object], children: Iterable[object]) -> object:
        # Its constructor might check or convert the fields, which need not be arrays here.
        node: object = object.__new__(cls)
        for name, value in zip(static + data, [*settings, *children]):
            object.__setattr__(node, name, value)
        return node

    with _registering:
        if optree.register_pytree_node.get(cls, namespace=NAMESPACE) is None:
            optree.register_pytree_node(cls, split, join, namespace=NAMESPACE)  # type: ignore[arg-type]


def tree_unflatten(structure: Structure, leaves: Iterable[Tree]) -> Tree:
    """Undoes `tree_flatten`."""
    return structure.unflatten(leaves)


def tree_leaves(tree: Tree, is_leaf: Callable[[Tree], bool] | None = None) -> list[Tree]:
    """The leaves that `tree_flatten` gives."""
    return _flattened(tree, is_leaf)[0]


def tree_map(
    f: Callable[..., Tree], tree: Tree, *rest: Tree, is_leaf: Callable[[Tree], bool] | None = None
) -> Tree:
    """`tree`, with each leaf replaced by `f` of it and of what stands at its place in the other trees.

    Examples
    --------
    >>> graphc.func.tree_map(lambda w, g: w - g, {"w": 3, "b": [2]}, {"w": 1, "b": [2]})
    {'w': 2, 'b': [0]}
    """
    _flattened(tree, is_leaf)
    return optree.tree_map(f, tree, *rest, is_leaf=is_leaf, namespace=NAMESPACE)


def leaves_like(structure: Structure, tree: Tree, what: str) -> list[Tree]:
    """The leaves of `tree`, which must have this structure. An error calls it `what`."""
    leaves, own = tree_flatten(tree)
    if own != structure:
        wanted, found = (each.unflatten([...] * each.num_leaves) for each in (structure, own))
        message = f"{what} must have the structure {wanted}, but has {found}."
        raise TypeError(message.replace("Ellipsis", "*") + at_users_line())
    return leaves


def spread(prefix: Tree, tree: Tree, what: str) -> list[Tree]:
    """For each leaf of `tree`, the entry above it in `prefix`. There, None is an entry too."""
    entries, structure = tree_flatten(prefix, lambda entry: entry is None)
    _flattened(tree)
    try:
        branches: Sequence[Tree] = structure.flatten_up_to(tree)
    except ValueError:
        shape = tree_map(lambda _: ..., tree)
        message = f"{what}={prefix!r} does not fit the structure {shape}.".replace("Ellipsis", "*")
        raise ValueError(message + at_users_line()) from None
    return [entry for entry, branch in zip(entries, branches) for _ in tree_leaves(branch)]
