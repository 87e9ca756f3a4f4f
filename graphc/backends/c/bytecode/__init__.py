"""Encodes a program as the instructions that the runtime interprets."""
