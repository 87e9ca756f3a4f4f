"""Random streams with the arguments of Theano's MRG generator."""

from graphc.ops.random.mrg import MRG_RandomStreams

__all__ = ["MRG_RandomStreams"]
