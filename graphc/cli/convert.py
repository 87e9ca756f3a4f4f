"""Converts a model file. A name that ends in .onnx means ONNX, and any other graphc's own format."""

import argparse

import graphc
from graphc.cli._models import reporting_errors


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the arguments."""
    parser.add_argument("source", metavar="A", help="the file to read")
    parser.add_argument(
        "target", metavar="B", help="the file to write. If converting fails, it stays as it was"
    )


@reporting_errors
def main(arguments: argparse.Namespace) -> None:
    """Converts the file."""
    graphc.load(arguments.source).save(arguments.target)
