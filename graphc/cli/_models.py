"""What the subcommands for model files share."""

import argparse
import functools
import sys
from collections.abc import Callable


def reporting_errors(main: Callable[[argparse.Namespace], None]) -> Callable[[argparse.Namespace], int]:
    """A decorator. A missing, damaged or unsupported model gives a message and status 1, not a traceback."""

    @functools.wraps(main)
    def run(arguments: argparse.Namespace) -> int:
        try:
            main(arguments)
        except (OSError, ValueError, NotImplementedError, ImportError, MemoryError) as error:
            # The message can quote a file, so control characters are masked.
            text = "".join(c if c.isprintable() or c == "\n" else "?" for c in str(error) or "Out of memory.")
            print(f"{arguments.parser.prog}: {text}", file=sys.stderr)
            return 1
        return 0

    return run
