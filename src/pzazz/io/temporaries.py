"""The hidden file in which an output grows. A lock tells a live one from what a killed run left."""

import os
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from glob import escape
from pathlib import Path
from typing import IO
from uuid import uuid4

_NAME = re.compile(r"\..*\.pzazz-[0-9a-f]{16}(\.[^.]*)?", re.DOTALL)
_LOCK = "-lock"


def is_temporary(path: Path) -> bool:
    """Tell whether `temporary_for` named this file.

    Parameters
    ----------
    path : Path
        Any file.
    """
    return bool(_NAME.fullmatch(path.name))


@contextmanager
def temporary_for(target: Path, ending: str, sweep: bool) -> Iterator[Path]:
    """Name a hidden file beside `target`, and remove it when the block ends.

    Parameters
    ----------
    target : Path
        The output.
    ending : str
        The hidden file's ending.
    sweep : bool
        Whether to remove what killed runs left for this output, and let later runs do likewise.
    """
    # The checksum tells apart long names that start alike.
    start = f".{target.stem[:40]}.pzazz-{zlib.crc32(os.fsencode(target.name)):08x}"
    stem = start + uuid4().hex[:8]
    temporary = target.with_name(stem + ending)
    lock = target.with_name(stem + _LOCK)
    with ExitStack() as held:
        if sweep:
            _sweep(target.parent, start)
            held.callback(_remove, lock)
            _try_lock(held.enter_context(lock.open("xb")))
        held.callback(_remove, temporary)
        yield temporary


def _sweep(folder: Path, start: str) -> None:
    for lock in list(folder.glob(f"{escape(start)}*{_LOCK}")):
        with suppress(OSError):  # it may be another user's
            with lock.open("r+b") as file:
                abandoned = _try_lock(file)
            if abandoned:
                for path in list(folder.glob(f"{escape(lock.name.removesuffix(_LOCK))}*")):
                    path.unlink()


def _try_lock(file: IO[bytes]) -> bool:
    """False if a live process holds the lock, or the file system has no locks."""
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
