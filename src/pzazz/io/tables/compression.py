"""Files that are packed with gzip, bzip2 or xz, as the last ending of their name says."""

import bz2
import gzip
import lzma
from collections.abc import Callable
from io import BufferedIOBase, BufferedReader
from pathlib import Path
from typing import Any


def _strict(file: Any) -> BufferedIOBase:
    """Python would take a damaged later stream, as in pbzip2's files, for the end of the file."""
    file._buffer.raw._trailing_error = ()
    return file


UNPACKERS: dict[str, Callable[[Path], BufferedIOBase]] = {
    ".gz": gzip.GzipFile,
    ".bz2": lambda path: _strict(bz2.BZ2File(path)),
    ".xz": lambda path: _strict(lzma.LZMAFile(path)),  # noqa: SIM115
}


def open_bytes(path: Path) -> BufferedIOBase:
    """Open a file for reading, and unpack it on the way if its name ends in .gz, .bz2 or .xz."""
    unpack = UNPACKERS.get(path.suffix.lower())
    return unpack(path) if unpack else path.open("rb")


def unpacked_name(path: Path) -> Path:
    """The path without its .gz, .bz2 or .xz."""
    return path.with_suffix("") if path.suffix.lower() in UNPACKERS else path


def verify_rest(file: BufferedIOBase) -> None:
    """Read a compressed file to its end, where the checksum of all that it gave is tested.

    Parameters
    ----------
    file : BufferedIOBase
        From `open_bytes`.
    """
    if not isinstance(file, BufferedReader):
        while file.read(2**20):
            pass
