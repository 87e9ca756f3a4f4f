"""Fails if `Any` stands in too many of the package's annotations. With paths, it counts in those alone."""

import ast
import re
import sys
from collections.abc import Iterator
from pathlib import Path

MAX_SHARE = 0.10


def annotations(path: Path) -> Iterator[str]:
    """The text of the annotation of each argument, result and variable."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if annotation := getattr(node, "annotation", None) or getattr(node, "returns", None):
            yield ast.unparse(annotation)


def main() -> int:
    """Prints the share, and gives the exit status."""
    roots = [Path(root) for root in sys.argv[1:] or ["graphc"]]
    files = [file for root in roots for file in ([root] if root.is_file() else root.rglob("*.py"))]
    texts = [text for file in files for text in annotations(file)]
    count = sum(bool(re.search(r"\bAny\b", text)) for text in texts)
    print(f"{count} of {len(texts)} annotations hold Any, {count / len(texts):.1%}. Limit: {MAX_SHARE:.0%}.")
    return int(count >= MAX_SHARE * len(texts))


if __name__ == "__main__":
    sys.exit(main())
