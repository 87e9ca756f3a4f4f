"""What the subcommands for model files share."""

import argparse
import functools
import sys
from collections.abc import Callable


def reporting_errors(main: Callable[[argparse.Namespace], None]) -> Callable[[argparse.Namespace], int]:
    """Makes a missing, damaged or unsupported model a message and the status 1, not a traceback."""

    @functools.wraps(main)
    def run(arguments: argparse.Namespace) -> int:
        try:
            main(arguments)
        except (OSError, ValueError, NotImplementedError, ImportError, MemoryError) as error:
            # The message can quote a file, which must not drive the terminal.
            text = "".join(c if c.isprintable() or c == "\n" else "?" for c in str(error) or "Out of memory.")
            print(f"{arguments.parser.prog}: {text}", file=sys.stderr)
            return 1
        return 0

    return run
