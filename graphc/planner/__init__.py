"""Turns a rewritten graph into a program: loop nests that are fused, ordered and given memory."""
