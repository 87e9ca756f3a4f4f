"""The files of the compile cache: each is whole and checked, and together they stay within a limit.

A file enters the cache by a rename, so processes need no lock. It ends with a checksum, since loading a
damaged library would crash the process.
"""

import atexit
import contextlib
import os
import re
import shutil
import tempfile
import time
import zlib
from collections.abc import Iterator
from pathlib import Path

from graphc.backends.c.toolchain.target import HOST

#: Only folders with such names are graphc's. The user may keep anything else beside them.
_OWN_FOLDER = re.compile(r"(sm_\w+_)?[0-9a-f]{28}")
#: Another process may be about to load a file that is younger than this.
GRACE_SECONDS = 60
#: A folder to build in that is older than this was left by a process that was killed.
ABANDONED_SECONDS = 6 * 3600
_SEAL_BYTES = 12


def _seal_of(content: bytes) -> bytes:
    # To Python it is a comment. Linkers, loaders and pickle do not read so far.
    return b"\n# %08x\n" % zlib.crc32(content)


def _is_signed(path: Path) -> bool:
    return HOST.signs_libraries and path.suffix in (HOST.library_suffix, ".o")


def seal(draft: Path) -> Path:
    """Appends its checksum to a new file, and returns it."""
    if not _is_signed(draft):
        with draft.open("r+b") as file:
            file.write(_seal_of(file.read()))
    return draft


def read(path: Path) -> bytes | None:
    """What a file held when it was sealed. None if it is missing or damaged."""
    try:
        data = path.read_bytes()
    except OSError:
        return None
    content = data[:-_SEAL_BYTES]
    return data if _is_signed(path) else content if data[-_SEAL_BYTES:] == _seal_of(content) else None


def is_sound(path: Path) -> bool:
    """Whether a file exists, and is as it was written."""
    return read(path) is not None


def build_folder(folder: Path) -> tempfile.TemporaryDirectory[str]:
    """A private folder to build in, beside the place where its files are to go."""
    return tempfile.TemporaryDirectory(prefix="building-", dir=folder, ignore_cleanup_errors=True)


def enter(sealed: Path, path: Path) -> None:
    """Moves a file into the cache."""
    try:
        sealed.replace(path)
    except PermissionError:
        # Windows does not replace a file that is in use. Then another process has built the same.
        if not is_sound(path):
            raise


def publish(path: Path, content: bytes) -> None:
    """Writes a file in one step."""
    with build_folder(path.parent) as folder:
        (draft := Path(folder, path.name)).write_bytes(content)
        enter(seal(draft), path)


def make_private(folder: Path) -> None:
    """Makes a folder of the cache if it is missing. Raises OSError if another user could put code there."""
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.stat()
    if HOST.has_modes and (status.st_uid not in (os.geteuid(), 0) or status.st_mode & 0o022):
        raise PermissionError(f"another user can write to {folder}")


def temporary_folder() -> Path:
    """A cache for this process alone."""
    folder, maker = tempfile.mkdtemp(prefix="graphc-"), os.getpid()

    @atexit.register
    def remove() -> None:
        if os.getpid() == maker:
            shutil.rmtree(folder, ignore_errors=True)

    return Path(folder)


def own_folders(root: str | Path) -> list[Path]:
    """The folders that graphc has made under `root`: one for each compiler, set of flags and processor."""
    return [
        path for path in Path(root).glob("*") if _OWN_FOLDER.fullmatch(path.name) and not path.is_symlink()
    ]


def _files(root: str | Path) -> Iterator[tuple[float, int, Path]]:
    """The time of last use, the size and the path of each file. The names of one file share its size."""
    for folder in own_folders(root):
        for parent, _, names in os.walk(folder):
            for path in (Path(parent, name) for name in names):
                with contextlib.suppress(OSError):
                    status = path.stat()
                    yield (
                        max(status.st_atime, status.st_mtime),
                        status.st_size // max(status.st_nlink, 1),
                        path,
                    )


def usage(root: str | Path) -> tuple[int, int]:
    """The number of files, and their bytes."""
    sizes = [size for _, size, _ in _files(root)]
    return len(sizes), sum(sizes)


def prune(root: str | Path, limit: int) -> None:
    """Beyond `limit` bytes, removes the files that were used longest ago until a quarter of it is free."""
    for path in [path for folder in own_folders(root) for path in folder.glob("building-*")]:
        with contextlib.suppress(OSError):
            if time.time() - path.stat().st_mtime > ABANDONED_SECONDS:
                shutil.rmtree(path)
    files = sorted(_files(root))
    total = sum(size for _, size, _ in files)
    for used, size, path in files if total > limit else ():
        if total <= limit * 3 // 4 or time.time() - used < GRACE_SECONDS:
            break
        with contextlib.suppress(OSError):
            path.unlink()
        total -= size


def clear(root: str | Path) -> None:
    """Removes all of graphc's files, but for those that Windows keeps because a process has loaded them."""
    for folder in own_folders(root):
        shutil.rmtree(folder, ignore_errors=True)
