"""Where compiled code is kept, even if the installation and the home folder are read-only."""

import atexit
import os
import stat
import sys
from functools import cache
from pathlib import Path


def place_numba_cache() -> None:
    """Give Numba a folder if it would find none, as it then refuses to define a cached function."""
    usual = [Path(__file__).with_name("__pycache__"), _home_cache() / "numba"]
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        usual.append(Path(chosen).absolute())
    if any(map(_can_write, usual)):
        return
    os.environ["NUMBA_CACHE_DIR"] = str(cache_folder() / "numba")
    if numba := sys.modules.get("numba"):
        numba.config.reload_config()


@cache
def cache_folder() -> Path:
    """Find a writable folder for this user's compiled code.

    Returns
    -------
    Path
        In the user's cache folder or, if that is read-only, among the temporary files.
    """
    folder = _home_cache() / "pzazz"
    if _can_write(folder):
        return folder
    import shutil
    import tempfile

    if sys.platform == "win32":  # each user has a temporary folder of their own
        return Path(tempfile.gettempdir(), "pzazz-cache")
    folder = Path(tempfile.gettempdir(), f"pzazz-cache-{os.getuid()}")
    if not os.path.lexists(folder):
        folder.mkdir(0o700, exist_ok=True)
    status = folder.lstat()
    # What a cache holds is run, so nobody else may have had the chance to write there.
    is_private = status.st_uid == os.getuid() and not status.st_mode & 0o077
    if is_private and stat.S_ISDIR(status.st_mode):
        return folder
    folder = Path(tempfile.mkdtemp(prefix="pzazz-cache-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def _home_cache() -> Path:
    # Path.expanduser raises for a user without a home, as containers have.
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111


def _can_write(folder: Path) -> bool:
    """Whether the folder takes files, or could be made."""
    if not folder.is_absolute():
        return False
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    return os.access(nearest, os.W_OK | os.X_OK) and nearest.is_dir()
