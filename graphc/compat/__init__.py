"""Runs Theano's programs unchanged: after `install()`, `import theano` gives graphc."""

from __future__ import annotations

import os
import sys

from graphc.compat import importer, mending, removed
from graphc.compat.pickles import lookup

#: Tells workers that the program turned the restored names off.
_NAMES_SWITCH = "GRAPHC_RESTORE_NAMES"
_SHIM = os.path.join(os.path.dirname(__file__), "shim")

__all__ = ["install"]


def install(restore_names: bool = True) -> None:
    """Makes `theano` and its submodules resolve to graphc, in this process and its `multiprocessing` workers.

    `THEANO_FLAGS` and `.theanorc` are read at the first `import theano`. Calling it again does no harm.

    Parameters
    ----------
    restore_names
        Whether to also put back names that Python, NumPy and SciPy have removed, such as `np.float`.

    Raises
    ------
    RuntimeError
        If the real Theano has been imported already.
    """
    loaded = sys.modules.get("theano")
    if loaded is not None and not isinstance(loaded, importer.AliasModule):
        raise RuntimeError(f"{loaded} is already imported. Call graphc.compat.install() before importing it.")
    if restore_names:
        removed.restore()
        mending.mend_packages()
    if importer.FINDER not in sys.meta_path:
        sys.meta_path.insert(0, importer.FINDER)
        lookup.watch_unpicklers()
        # A worker that is started afresh inherits the path, but not the finder.
        sys.path.insert(1, _SHIM)
    if not restore_names:
        os.environ[_NAMES_SWITCH] = "0"
