"""Shows or clears the cache of compiled code."""

import argparse

from graphc.backends.c.toolchain import cache
from graphc.config import config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the arguments."""
    parser.add_argument("action", choices=["info", "clear"])


def describe() -> str:
    """The cache's place and size."""
    count, size = cache.usage(config.cache_dir)
    return f"{config.cache_dir}: {count:,} files, {size / 1e6:,.1f} of {config.cache_megabytes:,} MB"


def main(arguments: argparse.Namespace) -> None:
    """Prints the place and the size, after clearing if that is asked for."""
    try:
        if arguments.action == "clear":
            cache.clear(config.cache_dir)
    except OSError as error:
        raise SystemExit(f"Cannot clear the cache: {error}") from None
    print(describe())
