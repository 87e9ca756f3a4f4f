"""The `graphc` command.

Each subcommand is a module of this package, named after it. The first line of its docstring is its help,
`add_arguments(parser)` declares what it takes, and `main(arguments)` does the work and returns the status.
"""

import argparse
import importlib
import pkgutil
from collections.abc import Sequence

from graphc import __version__


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="graphc", description="A symbolic tensor compiler.")
    parser.add_argument("--version", action="version", version=f"graphc {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for found in pkgutil.iter_modules(__path__):
        if not found.name.startswith("_"):
            module = importlib.import_module(f"{__name__}.{found.name}")
            summary = (module.__doc__ or "").partition("\n")[0]
            command = commands.add_parser(found.name, help=summary, description=module.__doc__)
            module.add_arguments(command)
            command.set_defaults(main=module.main, parser=command)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the subcommand that `argv`, by default the command line, names. Returns the exit status."""
    arguments = _parser().parse_args(argv)
    return arguments.main(arguments) or 0
