"""The releases of PyTensor and PyMC that graphc supports."""

import importlib.metadata

#: For each package: its newest series, the one that pymc-marketing needs, and the last one for Python 3.11.
SERIES = {"pytensor": ("3.4", "3.3", "2.38"), "pymc": ("6.5", "6.3", "5.28"), "nutpie": ("0.16",)}


def check(package: str = "pytensor") -> None:
    """Raises ImportError unless a supported release is installed. Others give their Ops other operands."""
    supported = f"graphc supports {package} {', '.join(SERIES[package])}"
    try:
        installed = importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        raise ImportError(f"{supported}, but none is installed. Install graphc's extra 'pymc'.") from None
    if ".".join(installed.split(".")[:2]) not in SERIES[package]:
        raise ImportError(f"{supported}, but {installed} is installed. Install graphc's extra 'pymc'.")
