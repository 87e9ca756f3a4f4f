"""Ops that hold a graph: loops, lazy branches and `OpFromGraph`; and Jacobians, which need loops."""
