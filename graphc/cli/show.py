"""Prints the inputs, outputs, parameters and operators of a model file."""

import argparse

import graphc
from graphc.cli._models import reporting_errors
from graphc.formats.summary import summary


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the arguments."""
    parser.add_argument("model", metavar="MODEL", help="a file in graphc's own format, or an .onnx file")


@reporting_errors
def main(arguments: argparse.Namespace) -> None:
    """Prints the summary."""
    print(summary(graphc.load(arguments.model)))
