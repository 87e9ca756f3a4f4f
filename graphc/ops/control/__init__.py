"""Ops that choose, check, print, or steer a gradient."""
