"""A folder of numbered parts, which one job fills over one run or several."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pzazz.core.errors import InputError, require
from pzazz.io.atomic import PathLike, copy_access, replacing

# Parquet readers skip names that start with an underscore.
_JOB = "_job.json"
_RECORDS = "_records"
_NUMBER = "[0-9]" * 6 + "*"
_JOB_TEMPORARY = "._job.*.json"
_RECORD_FILES = f"{_RECORDS}/{_NUMBER}.json"


class PartFolder:
    """The parts gather in OUTPUT.partial, so that nobody takes some of them for all.

    An output folder that this very job finished is mended in place. Any other is refused, and never
    changed.

    Parameters
    ----------
    output : path-like
        The finished folder.
    ending : str
        The ending of each part, such as ".parquet".
    job : mapping
        What must be the same for a later run to carry on.
    """

    def __init__(self, output: PathLike, ending: str, job: Mapping[str, Any]) -> None:
        self._output = Path(output).expanduser().resolve()
        self._ending = ending
        self._job = {**job, "kind of output": ending}
        self.path = self._output if _has_files(self._output) else unfinished(output)
        self._parts: int | None = self._check_job().get("parts")  # known once it is finished
        # What a run that was killed may leave.
        self._temporaries = [
            _JOB_TEMPORARY,
            f".part-{_NUMBER}.*{ending}",
            f"{_RECORDS}/.{_NUMBER}.*.json",
        ]

    def part(self, number: int) -> Path:
        """The path of a part."""
        return self.path / f"part-{number:06d}{self._ending}"

    def _record(self, number: int) -> Path:
        return self.path / _RECORDS / f"{number:06d}.json"

    def finished(self, number: int, fingerprint: str) -> dict[str, Any]:
        """What `add` recorded, if the part is there and whole. `fingerprint` is of its input."""
        record = self._read(self._record(number))
        part = self.part(number)
        expected = self._parts is None or number < self._parts
        self._require(expected and record.get("input", fingerprint) == fingerprint, "input")
        if record and part.is_file() and part.stat().st_size == record["bytes"]:
            return record["tally"]
        return {}

    def claim(self) -> Path:
        """Make the folder this job's, if no other has taken it. Returns the file that says so."""
        if not self._check_job():
            if self._output.is_dir():  # an empty one, which this will replace
                self.path.mkdir(exist_ok=True)
                copy_access(self._output, self.path)
            self._write(self.path / _JOB, json.dumps(self._job, indent=1).encode())
        return self.path / _JOB

    def recorded(self) -> list[int]:
        """The numbers of the parts that an earlier run added, in order."""
        return sorted(int(path.stem) for path in self.path.glob(_RECORD_FILES))

    def add(self, number: int, content: bytes, fingerprint: str, tally: Mapping[str, Any]) -> None:
        """Write a part, and record the fingerprint of its input and its tally."""
        record = {"input": fingerprint, "bytes": len(content), "tally": tally}
        self.claim()  # again, as another command may have taken the folder since
        self._write(self.part(number), content)
        self._write(self._record(number), json.dumps(record).encode())

    def check_count(self, parts: int) -> None:
        """Refuse a folder that holds more parts than this."""
        self._require(all(number < parts for number in self.recorded()), "input")

    def check_whole(self, fingerprints: Sequence[str]) -> None:
        """Refuse a folder that does not hold exactly the parts of these inputs."""
        self.check_count(len(fingerprints))
        for number, fingerprint in enumerate(fingerprints):
            require(
                self.finished(number, fingerprint),
                f"{self.part(number)} was removed or changed meanwhile. "
                "Give the same command again.",
            )

    def publish(self, parts: int) -> None:
        """Record the number of parts, and give the folder its final name."""
        self._unlink(self._temporaries)
        if self._parts is None:
            self._write(
                self.path / _JOB, json.dumps(self._job | {"parts": parts}, indent=1).encode()
            )
        try:
            self.path.replace(self._output)
        except OSError as error:
            raise InputError(
                f"{self._output}: cannot make the folder ({error.strerror}). See {self.path}."
            ) from error

    def remove(self) -> None:
        """Delete the job's files. Files that others put there stay."""
        self._unlink([*self._temporaries, f"part-{_NUMBER}{self._ending}", _RECORD_FILES, _JOB])
        for folder in self.path / _RECORDS, self.path:
            with suppress(OSError):
                folder.rmdir()

    def _unlink(self, patterns: Iterable[str]) -> None:
        for pattern in patterns:
            for path in list(self.path.glob(pattern)):
                path.unlink()

    def _check_job(self) -> dict[str, Any]:
        """What the folder says of its job, which must be this one; nothing if it is new."""
        recorded = self._read(self.path / _JOB)
        require(
            recorded or not _has_files(self.path),
            f"{self.path}: this folder holds other files. Choose a new or empty one.",
        )
        for key, value in self._job.items():
            self._require(not recorded or recorded.get(key) == value, key)
        return recorded

    @staticmethod
    def _write(path: Path, content: bytes) -> None:
        with replacing(path, sweep=False) as temporary:  # `publish` sweeps once for all
            temporary.write_bytes(content)

    def _require(self, same: bool, what: str) -> None:
        require(
            same,
            f"{self.path}: it holds results from another {what}. "
            "Delete it, or choose another output.",
        )

    @staticmethod
    def _read(path: Path) -> dict[str, Any]:
        """Nothing if it is absent or, after a crash, cut short."""
        try:
            return dict(json.loads(path.read_bytes()))
        except (OSError, ValueError):
            return {}


def unfinished(output: PathLike) -> Path:
    """The folder in which the parts of `output` gather."""
    return Path(f"{Path(output).expanduser().resolve()}.partial")


def _has_files(path: Path) -> bool:
    return path.is_dir() and any(not file.match(_JOB_TEMPORARY) for file in path.iterdir())
