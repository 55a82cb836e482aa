"""Outputs that appear whole or not at all, and never over an input."""

import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from pzazz.core.errors import InputError, require
from pzazz.io.tables.paths import locate, named_paths, parquet_files
from pzazz.io.temporaries import is_temporary, temporary_for

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike, *, sweep: bool = True) -> Iterator[Path]:
    """Give a temporary path beside `path` that takes its place if the block succeeds.

    Parameters
    ----------
    path : path-like
        The output. The temporary has its ending and, if it exists, its permissions.
    sweep : bool
        Whether to remove the temporaries that killed runs left for this output.
    """
    target = _real(path)
    if is_temporary(target):  # an outer block sees to it
        yield target
        return
    try:
        _check_writable(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        with temporary_for(target, Path(path).suffix, sweep) as temporary:
            if target.exists():
                temporary.touch(0o600)
                copy_access(target, temporary)
            yield temporary
            temporary.replace(target)
    except OSError as error:
        raise _unwritable(path, os.strerror(error.errno) if error.errno else str(error)) from error


def copy_access(old: Path, new: Path) -> None:
    """Give a file or folder the group and mode of the one that it is to replace.

    Parameters
    ----------
    old, new : Path
        Both exist.
    """
    group = old.stat().st_gid
    if group != new.stat().st_gid:
        with suppress(PermissionError):  # the user is not in that group
            os.chown(new, -1, group)
    with suppress(PermissionError):  # the file system has no modes
        shutil.copymode(old, new)


@contextmanager
def replacing_own(paths: Sequence[Path], record: Path) -> Iterator[list[Path]]:
    """As `replacing`, but only for files that are still as this function wrote them.

    Parameters
    ----------
    paths : sequence of Path
        The outputs.
    record : Path
        The file that holds their checksums.
    """
    check_outputs([*paths, record])
    checksums = read_record(record)
    check_own(paths, checksums)
    with ExitStack() as outputs:
        temporaries = [outputs.enter_context(replacing(path)) for path in paths]
        yield temporaries
        for temporary, path in zip(temporaries, paths, strict=True):
            checksums[path.name] = checksum(temporary)
        write_record(outputs.enter_context(replacing(record)), checksums)


def check_own(paths: Iterable[Path], checksums: Mapping[str, str]) -> None:
    """Refuse to replace files that hold anything but what was recorded.

    Parameters
    ----------
    paths : iterable of Path
        The files, which need not exist.
    checksums : mapping
        As `read_record` gives them.
    """
    for path in paths:
        require(
            not has_content(path) or checksum(path) == checksums.get(path.name),
            f"{path}: pzazz did not write this file, or it has changed since. "
            "Move it, or choose another folder.",
        )


def check_folder(paths: Iterable[Path], summary: Path, key: str) -> None:
    """Refuse to replace files of a command's usual names, unless that command wrote the folder.

    Parameters
    ----------
    paths : iterable of Path
        The files that it will write.
    summary : Path
        The JSON file among them.
    key : str
        A key that the command always writes there.
    """
    if f'"{key}":' in read_text(summary):
        return
    for path in paths:
        require(
            not has_content(path),
            f"{path}: this command did not write the file. Move it, or choose another folder.",
        )


def has_content(path: Path) -> bool:
    """Tell whether `path` is a file that is not empty."""
    return _real(path).is_file() and _real(path).stat().st_size > 0


def read_text(path: Path) -> str:
    """Read what an output holds now: nothing, if it is absent or cannot be read."""
    with suppress(OSError):
        if has_content(path):
            return _real(path).read_text(encoding="utf-8", errors="replace")
    return ""


def checksum(path: Path) -> str:
    """Compute a file's SHA-256, in hexadecimal."""
    with _real(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_record(record: Path) -> dict[str, str]:
    """Read each file's checksum, by name, from lines as sha256sum writes them."""
    lines = (line.partition("  ") for line in read_text(record).splitlines())
    return {name: digest for digest, _, name in lines if name and Path(name).name == name}


def write_record(record: Path, checksums: Mapping[str, str]) -> None:
    """Write what `read_record` reads."""
    lines = [f"{digest}  {name}\n" for name, digest in checksums.items()]
    record.write_text("".join(lines), encoding="utf-8")


def check_outputs(
    outputs: Iterable[PathLike | None], inputs: Iterable[object] = (), *, folders: bool = False
) -> None:
    """Refuse, before any work, outputs that clash or cannot be written.

    Parameters
    ----------
    outputs : iterable of path-like or None
        What will be written. None is ignored.
    inputs : iterable
        What will be read. Anything that is not a path is ignored.
    folders : bool
        Whether the outputs are folders.
    """
    places = [place for source in inputs for name in named_paths(source) for place in locate(name)]
    input_paths = [place.path for place in places]
    input_folders = [path for path in input_paths if path.is_dir()]
    for folder in input_folders:
        input_paths += parquet_files(folder)  # they may be links to elsewhere
    taken = {_identity(path): f"the input {path}" for path in input_paths}
    patterns = {place.pattern for place in places if place.pattern}

    earlier: list[PathLike] = []
    for path in filter(None, outputs):
        file = _identity(path)
        require(
            file not in taken,
            f"{path}: this output would overwrite {taken.get(file)}. Choose another name.",
        )
        taken[file] = f"the output {path}"
        _check_outside_inputs(path, input_folders, patterns)
        if folders:
            _check_output_folder(path, earlier)
            earlier.append(path)
        try:
            _check_writable(Path(path, "part") if folders else path)
        except OSError as error:
            raise _unwritable(path, str(error.strerror)) from error


def _check_outside_inputs(path: PathLike, folders: Iterable[Path], patterns: Iterable[str]) -> None:
    for folder in folders:
        require(
            not _lies_in(path, folder),
            f"{path}: this output would land inside the input {folder}. Choose another place.",
        )
    for pattern in patterns:
        require(
            not _real(path).match(str(_real(pattern))),
            f"{path}: this output would become part of the input {pattern}. Choose another name.",
        )


def _check_output_folder(path: PathLike, others: Iterable[PathLike]) -> None:
    for other in others:
        require(
            not (_lies_in(path, other) or _lies_in(other, path)),
            f"{path} and {other}: one folder lies in the other. Put them side by side.",
        )
    require(
        not _real(path).is_file(), f"{path}: this is a file, where a folder is needed. Move it."
    )


def _lies_in(path: PathLike, folder: PathLike) -> bool:
    return _real(path).is_relative_to(_real(folder))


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
