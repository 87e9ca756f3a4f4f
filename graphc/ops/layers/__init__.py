"""Layers of networks that are neither windows nor activations."""
