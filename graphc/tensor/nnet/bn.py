"""Batch normalisation, with Theano's arguments."""

from graphc.ops.layers.theano_batch_norm import (
    batch_normalization,
    batch_normalization_test,
    batch_normalization_train,
)

__all__ = ["batch_normalization", "batch_normalization_test", "batch_normalization_train"]
