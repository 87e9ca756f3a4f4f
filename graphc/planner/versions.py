"""A function may have several programs: one for each set of short lengths that its calls bring."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

#: An input's position, and one of its axes.
Place = tuple[int, int]
#: A longer axis is never specialised.
MAX_SHORT_LENGTH = 16


class UnusualData(Exception):
    """Inline code has met a matrix that only its routine handles. The call starts again, with routines."""


class Version(NamedTuple):
    """What one program takes for granted."""

    #: The inputs' axes that have a constant length.
    lengths: tuple[tuple[Place, int], ...] = ()
    #: Whether a call may raise `UnusualData`, and then start again with a version that may not.
    may_retry: bool = False


#: The version that suits every call.
GENERAL = Version()


class ShortAxis(NamedTuple):
    """Axes of the inputs that must have the same length, and that gain if it is a constant up to `limit`."""

    places: tuple[Place, ...]
    limit: int
    #: The axes after those. If one of them is long, this is rather a batch of long rows.
    later: tuple[Place, ...]


def version_for(axes: Sequence[ShortAxis], lengths: Mapping[Place, int]) -> Version:
    """The version for a call. It depends on the `lengths` alone, so that equal calls give equal bits."""
    fixed = []
    for axis in axes:
        length, *others = {lengths[place] for place in axis.places}
        if (
            not others
            and 0 < length <= axis.limit
            and all(lengths[p] <= MAX_SHORT_LENGTH for p in axis.later)
        ):
            fixed += [(place, length) for place in axis.places]
    return Version(tuple(sorted(fixed)), may_retry=True)


def describe(version: Version, inputs: Sequence[object]) -> str:
    """A version in words, for a profile."""
    lengths = ", ".join(f"axis {axis} of {inputs[p]} is {length}" for (p, axis), length in version.lengths)
    return lengths or ("any shapes" if version.may_retry else "any shapes and any matrices")
