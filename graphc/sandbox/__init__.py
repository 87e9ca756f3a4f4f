"""Modules that Theano kept under this name. Here they are as stable as the rest."""

from graphc.sandbox import rng_mrg

__all__ = ["rng_mrg"]
