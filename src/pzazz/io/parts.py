"""A folder of numbered parts, which one job fills over one run or several."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pzazz.errors import InputError, require
from pzazz.io.outputs import PathLike, replacing

_JOB, _RECORDS = "_job.json", "_records"  # Parquet readers skip names that start with an underscore


class PartFolder:
    """The parts gather in OUTPUT.partial, so that nobody takes some of them for all.

    An output folder that this very job finished is mended in place. Any other is refused, and never changed.
    """

    def __init__(self, output: PathLike, ending: str, job: Mapping[str, Any]) -> None:
        self._output, self._ending, self._job = Path(output).expanduser().resolve(), ending, dict(job)
        self.path = self._output if _has_files(self._output) else unfinished(output)
        require(not self.path.is_file(), f"{self.path}: this is a file, where a folder is needed. Move it.")
        if _has_files(self.path):
            found = self._read(self.path / _JOB)
            require(found, f"{self.path}: this folder holds other files. Choose a new or empty one.")
            for key, value in job.items():
                self._require(found.get(key) == value, key)

    def part(self, number: int) -> Path:
        return self.path / f"part-{number:06d}{self._ending}"

    def _record(self, number: int) -> Path:
        return self.path / _RECORDS / f"{number:06d}.json"

    def finished(self, number: int, fingerprint: str) -> dict[str, Any]:
        """What `add` recorded, if the part is there and whole. `fingerprint` is of its input."""
        record, part = self._read(self._record(number)), self.part(number)
        self._require(record.get("input", fingerprint) == fingerprint, "input")
        return record["tally"] if record and part.is_file() and part.stat().st_size == record["bytes"] else {}

    def add(self, number: int, content: bytes, fingerprint: str, tally: Mapping[str, Any]) -> None:
        record = {"input": fingerprint, "bytes": len(content), "tally": tally}
        files = {} if (self.path / _JOB).exists() else {self.path / _JOB: json.dumps(self._job, indent=1).encode()}
        for path, data in (
            files | {self.part(number): content, self._record(number): json.dumps(record).encode()}
        ).items():
            with replacing(path) as temporary:
                temporary.write_bytes(data)

    def check_count(self, parts: int) -> None:
        self._require(all(int(path.stem) < parts for path in (self.path / _RECORDS).glob("[0-9]*.json")), "input")

    def publish(self) -> None:
        for leftover in self.path.glob(".part-*"):  # of a run that was killed
            leftover.unlink()
        try:
            self.path.replace(self._output)
        except OSError as error:
            raise InputError(f"{self._output}: cannot make the folder ({error.strerror}). See {self.path}.") from error

    def remove(self) -> None:
        shutil.rmtree(self.path)

    def _require(self, same: bool, what: str) -> None:
        require(same, f"{self.path}: it holds results from another {what}. Delete it, or choose another output.")

    @staticmethod
    def _read(path: Path) -> dict[str, Any]:
        """Nothing if it is absent or, after a crash, cut short."""
        try:
            return dict(json.loads(path.read_bytes()))
        except (OSError, ValueError):
            return {}


def unfinished(output: PathLike) -> Path:
    return Path(f"{Path(output).expanduser().resolve()}.partial")


def _has_files(path: Path) -> bool:
    return path.is_dir() and any(not file.name.startswith(".") for file in path.iterdir())
