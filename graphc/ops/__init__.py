"""The built-in Ops, one family to a file: meaning, shape, derivative and lowering."""
