"""Run a Theano program unchanged, with `theano` resolving to graphc.

Give it what you would give to python: `graphc run script.py ARGS`, or `graphc run -m module ARGS`.
"""

import argparse
import builtins
import importlib.util
import os
import pkgutil
import sys
import types
from importlib.machinery import ModuleSpec, SourceFileLoader

from graphc import compat
from graphc.compat import python2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the options. All that follows the program's name is the program's."""
    parser.usage = "graphc run [-h] [--no-restore-names] (SCRIPT | -m MODULE) [ARGS ...]"
    parser.add_argument("-m", dest="is_module", action="store_true", help="the program is a module")
    parser.add_argument(
        "--no-restore-names",
        dest="restore_names",
        action="store_false",
        help="do not put back np.float, collections.Iterable and the like",
    )
    parser.add_argument("argv", nargs=argparse.REMAINDER, metavar="SCRIPT ARGS", help="what to run")


def _first_on_path(folder: str) -> None:
    if not sys.flags.safe_path:
        sys.path[0] = folder


def _find_module(name: str, parser: argparse.ArgumentParser) -> ModuleSpec:
    """The module that `python -m name` would run."""
    _first_on_path(os.getcwd())
    try:
        spec = importlib.util.find_spec(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        spec = None
    if spec is None:
        parser.exit(1, f"graphc run: there is no module named {name}\n")
    return spec if spec.submodule_search_locations is None else _find_module(f"{name}.__main__", parser)


def _find_script(path: str, parser: argparse.ArgumentParser) -> ModuleSpec | None:
    """The `__main__` of a folder or a zip, or None for a plain script."""
    if folder := pkgutil.get_importer(path):
        _first_on_path(os.path.abspath(path))
        return folder.find_spec("__main__") or parser.exit(1, f"graphc run: {path} has no __main__.py\n")
    if not os.access(path, os.R_OK):
        parser.exit(2, f"graphc run: cannot open the file {path}\n")
    _first_on_path(os.path.dirname(os.path.realpath(path)))
    return None


def _run(arguments: argparse.Namespace) -> None:
    program, *rest = arguments.argv
    spec = (_find_module if arguments.is_module else _find_script)(program, arguments.parser)
    # Unlike runpy's, this module stays `__main__` for the program's threads and exit handlers.
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    if spec is None:
        path = os.path.abspath(program)
        loader = SourceFileLoader("__main__", path)
        vars(main).update(__file__=path, __loader__=loader)
        code = compile(loader.get_data(path), path, "exec")
    else:
        vars(main).update(
            __file__=spec.origin, __loader__=spec.loader, __spec__=spec, __package__=spec.parent
        )
        code = spec.loader.get_code(spec.name)  # type: ignore[union-attr]
    sys.argv = [str(main.__file__) if arguments.is_module else program, *rest]
    vars(main).update(__builtins__=builtins, __cached__=spec and spec.cached)
    if sys.version_info < (3, 14):
        main.__annotations__ = {}
    exec(code, vars(main))


def main(arguments: argparse.Namespace) -> int:
    """Runs the program as `__main__`. Its exit status and its tracebacks are its own."""
    arguments.argv = arguments.argv[1:] if arguments.argv[:1] == ["--"] else arguments.argv
    if not arguments.argv:
        arguments.parser.error("name a script, or a module after -m")
    compat.install(arguments.restore_names)
    try:
        _run(arguments)
    except SystemExit:
        raise
    except BaseException as error:
        # The traceback starts in the program, without the frames of this file.
        frames = error.__traceback__
        while frames is not None and frames.tb_frame.f_globals is globals():
            frames = frames.tb_next
        if python2.is_from_python2(error):
            error.add_note(python2.ADVICE)
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        # Python then ends the process as it would have, by the signal for a Ctrl-C, but prints nothing more.
        sys.excepthook = lambda *_: None
        raise
    return 0
