"""Outputs that appear whole or not at all, and never over an input."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from pzazz.errors import InputError, require
from pzazz.io.formats.paths import locate, named_paths, parquet_files

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A temporary path beside `path`, with the same ending, that takes its place if the block succeeds."""
    target = _real(path)
    temporary = target.with_name(f".{target.stem[:40]}.{uuid4().hex[:8]}{Path(path).suffix}")
    try:
        _check_writable(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        yield temporary
        temporary.replace(target)
    except OSError as error:
        raise _unwritable(path, os.strerror(error.errno) if error.errno else str(error)) from error
    finally:
        with suppress(OSError):
            temporary.unlink()


@contextmanager
def replacing_own(paths: Sequence[Path], record: Path) -> Iterator[list[Path]]:
    """As `replacing`, but only for files that are still as this wrote them. `record` holds their checksums."""
    check_outputs([*paths, record])
    lines = _real(record).read_text(encoding="utf-8", errors="replace").splitlines() if _real(record).exists() else []
    for path in paths:
        if _real(path).exists():
            require(
                (line := _checksum(path, path.name)) in lines,
                f"{path}: pzazz did not write this file, or it has changed since. Move it, or choose another folder.",
            )
            lines.remove(line)
    with ExitStack() as outputs:
        temporaries = [outputs.enter_context(replacing(path)) for path in paths]
        yield temporaries
        lines += [_checksum(temporary, path.name) for temporary, path in zip(temporaries, paths, strict=True)]
        outputs.enter_context(replacing(record)).write_text("\n".join([*lines, ""]), encoding="utf-8")


def _checksum(path: Path, name: str) -> str:
    """A line as sha256sum writes it."""
    with _real(path).open("rb") as file:
        return f"{hashlib.file_digest(file, 'sha256').hexdigest()}  {name}"


def check_outputs(outputs: Iterable[PathLike | None], inputs: Iterable[object] = (), *, folders: bool = False) -> None:
    """Refuse, before any work, outputs that clash or cannot be written. What is not a path is ignored."""
    places = [place for source in inputs for name in named_paths(source) for place in locate(name)]
    found = [place.path for place in places]
    read = [path for path in found if path.is_dir()]
    found += [file for folder in read for file in parquet_files(folder)]  # they may be links to elsewhere
    taken = {_identity(path): f"the input {path}" for path in found}
    patterns = {place.pattern for place in places if place.pattern}
    earlier: list[PathLike] = []
    for path in filter(None, outputs):
        file = _identity(path)
        require(file not in taken, f"{path}: this output would overwrite {taken.get(file)}. Choose another name.")
        for folder in read:
            inside = _real(path).is_relative_to(_real(folder))
            require(not inside, f"{path}: this output would land inside the input {folder}. Choose another place.")
        for pattern in patterns:
            joins = _real(path).match(str(_real(pattern)))
            require(not joins, f"{path}: this output would become part of the input {pattern}. Choose another name.")
        taken[file] = f"the output {path}"
        if folders:
            for other in earlier:
                nested = _real(path).is_relative_to(_real(other)) or _real(other).is_relative_to(_real(path))
                require(not nested, f"{path} and {other}: one folder lies in the other. Put them side by side.")
            earlier.append(path)
            require(not _real(path).is_file(), f"{path}: this is a file, where a folder is needed. Move it.")
        try:
            _check_writable(Path(path, "part") if folders else path)
        except OSError as error:
            raise _unwritable(path, str(error.strerror)) from error


def _real(path: PathLike) -> Path:
    return Path(os.path.realpath(Path(path).expanduser()))


def _identity(path: PathLike) -> object:
    """Equal for all the names of one file, hard links included."""
    try:
        status = _real(path).stat()
    except OSError:
        return _real(path)
    return status.st_dev, status.st_ino


def _check_writable(path: PathLike) -> None:
    target = _real(path)
    if target.exists() and not target.is_file():
        raise _unwritable(path, "it is a folder or a device")
    if target.exists() and not os.access(target, os.W_OK):
        raise _unwritable(path, "it is read-only")
    folder = next(parent for parent in target.parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        raise _unwritable(path, f"{folder} is not a writable folder")


def _unwritable(path: PathLike, cause: str) -> InputError:
    return InputError(f"{path}: cannot write the file ({cause}). Choose another place.")
