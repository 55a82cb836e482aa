"""Reading the catalogues to be matched."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from pzazz.core.compute.chunks import READ_ROWS, join_chunks
from pzazz.core.errors import InputError, require, unknown
from pzazz.core.stored import Array
from pzazz.io.catalogs.measurements import is_gap_marker
from pzazz.io.catalogs.presets import load_preset
from pzazz.io.catalogs.reading import Reading, as_tuple
from pzazz.io.catalogs.recognition import find, position_columns, required, resolve
from pzazz.io.tables.base import Columns, TableSource, mask_column, reading_errors
from pzazz.io.tables.paths import named_paths
from pzazz.workflows.match.footprint import SKY
from pzazz.workflows.match.positions import RADIAN, Positions
from pzazz.workflows.match.repeats import representatives

# Radii in units of the sigma on one axis: sqrt(-2 ln(1 - P)) holds the probability P.
ERROR_KINDS = {"sigma": 1.0, "radial": 2**0.5} | {
    f"r{p}": (-2 * np.log(1 - p / 100)) ** 0.5 for p in (68, 90, 95, 99)
}
_ARCSECONDS = {r"deg(ree)?s?": 3600, r"rad(ian)?s?": RADIAN, r"h|hours?|hourangle": 54000}
_ARCSECONDS |= {r"arcmin(ute)?s?": 60, r"arcs(ec(ond)?s?)?": 1, r"mas|milliarcsec(ond)?s?": 1e-3}
MAX_ERROR = 3600.0


@dataclass(frozen=True)
class Options:
    """How one catalogue is read."""

    id: str | None = None
    ra: str | None = None
    dec: str | None = None
    error: str = "pos_err"
    error_kind: str = "sigma"
    systematic: str = "0"
    missing_error: str | None = None
    area: str | None = None
    moc: str | None = None
    magnitude: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    preset: tuple[str, ...] = ()
    photometry: tuple[str, ...] = ()
    unit: tuple[str, ...] = ()

    @classmethod
    def for_each(cls, names: Sequence[str], given: Mapping[str, Any]) -> list["Options"]:
        """Each option is VALUE for all catalogues, NAME=VALUE for one, a list of these, or a table by name."""
        chosen: dict[str, dict[str, Any]] = {name: {} for name in ("", *names)}
        for key, value in given.items():
            if key not in (known := [field.name for field in fields(cls)]):
                raise unknown("option", key, known)
            if isinstance(value, Mapping):
                value = [f"{name}={one}" for name, own in value.items() for one in as_tuple(own)]
            for text in map(str, as_tuple(value)):
                name, _, text = text.partition("=") if "=" in text else ("", "", text)
                if name not in chosen:
                    raise unknown(f"catalogue in {_flag(key)}", name, names)
                if isinstance(getattr(cls, key), tuple):
                    chosen[name][key] = (*chosen[name].get(key, ()), text)
                else:
                    require(
                        key not in chosen[name],
                        f"{_flag(key)} is given twice. Write {names[0]}={text} for one.",
                    )
                    chosen[name][key] = text
        require(
            "magnitude" not in chosen[""] | chosen[names[0]],
            f"write --magnitude {names[1]}=COLUMN, for a later catalogue.",
        )
        return [cls(**chosen[""] | chosen[name]) for name in names]

    def number(self, key: str, most: float = MAX_ERROR) -> float | None:
        if (text := getattr(self, key)) is None:
            return None
        value = _number(text)
        allowed = value is not None and (0 < value <= most or (value == 0 and key == "systematic"))
        require(allowed, f"{_flag(key)} takes a number between 0 and {most:.0f}, not {text!r}.")
        return value


def _flag(key: str) -> str:
    return "--" + key.replace("_", "-")


def _number(text: str) -> float | None:
    return float(text) if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", text) else None


def stem(source: Any, place: int) -> str:
    """xray for data/xray.fits.gz, and cat2 for a second catalogue that is no file."""
    path = Path(re.sub(r"(\.gz)?(\[[^][]+\])?$", "", next(iter(named_paths(source)), ""), count=1))
    return re.sub(r"[^\w.+-]+", "_", path.stem).strip("_") or f"cat{place + 1}"


class Input:
    def __init__(self, name: str, table: TableSource, options: Options) -> None:
        self.name, self.table, self.options = name, table, options
        names = table.names
        with reading_errors(table.name):
            named = Reading(
                id=options.id,
                preset=options.preset,
                photometry=options.photometry,
                unit=options.unit,
            )
            self.reading = resolve(
                names, table.units, named, None, need_bands=bool(options.photometry)
            )[0]
            usual = position_columns(names, list(map(load_preset, options.preset)))
            self.position = [
                required(given, names) if given else own
                for given, own in zip((options.ra, options.dec), usual, strict=True)
            ]
            require(
                all(self.position),
                f"found no RA and Dec. Name them, as in --ra {name}=COLUMN --dec {name}=COLUMN.",
            )
            self._errors = self._error_parts()
            self._magnitudes = [required(column, names) for column in options.magnitude]
            for pattern in options.keep:
                require(
                    any(fnmatchcase(column, pattern) for column in names),
                    f"--keep {pattern!r} fits no column.",
                )
        if options.error_kind not in ERROR_KINDS:
            raise unknown("--error-kind", options.error_kind, ERROR_KINDS)
        require(not (options.area and options.moc), f"{name} has both --area and --moc. Give one.")
        self.area = options.number("area", round(SKY))

    def _error_parts(self) -> list[str | float]:
        parts = [part.strip() for part in self.options.error.split(",")]
        require(
            len(parts) <= 3, "--error takes RADIUS, or RA_ERROR,DEC_ERROR, or MAJOR,MINOR,ANGLE."
        )
        require(
            self.options.error != Options.error or find(Options.error, self.table.names),
            f"it has no position errors in a column {Options.error}. Give a column or a number of arcseconds, as in "
            f"--error {self.name}=0.5. Its columns are {', '.join(self.table.names[:40])}.",
        )
        return [
            required(part, self.table.names) if (value := _number(part)) is None else value
            for part in parts
        ]

    @property
    def declares_unit(self) -> bool:
        return bool(self._unit(str(self.position[0])))

    def _unit(self, column: str) -> str:
        return self.table.units.get(column, "").strip().replace("---", "")  # VizieR's mark for none

    @property
    def columns(self) -> list[str]:
        """Those that go to the output."""
        reading, patterns = self.reading, self.options.keep or ("*",)
        needed = {
            reading.id,
            reading.z,
            *self.position,
            *(column for band in reading.bands for column in band.columns),
        }
        masks = set(map(mask_column, self.table.names))
        chosen = (
            name
            for name in self.table.names
            if name in needed or any(fnmatchcase(name, p) for p in patterns)
        )
        return [name for name in chosen if name and name not in masks]

    @cached_property
    def _numbers(self) -> Columns:
        names = [
            name
            for name in (*self.position, *self._errors, *self._magnitudes)
            if isinstance(name, str)
        ]
        try:
            chunks = list(self.table.chunks(names, READ_ROWS, names, self.reading.id))
        except InputError as error:
            first = str(next(self.table.chunks(names[:1], 1))[names[0]][:1].tolist())
            require(
                not re.search(r"\d[:h ]\d", first),
                f"{self.table.name}: its RA is in hours, as in {first[1:-1]}. Give positions in decimal degrees.",
            )
            raise error
        return {
            name: np.concatenate([chunk.pop(name) for chunk in chunks])
            for name in dict.fromkeys(names)
        }

    @property
    def magnitudes(self) -> list[Array]:
        columns = (self._numbers[name][self.source_rows] for name in self._magnitudes)
        return [np.where(is_gap_marker(column), np.nan, column) for column in columns]

    def merge_repeats(self, probes: Positions) -> None:
        """Leave one row for each source in `positions`, if repeats show near the `probes`.

        Sets `source_rows`, the table's row for each source, and `row_sources`, each row's source.
        """
        standing = representatives(self.positions, probes)
        kept = standing == np.arange(len(standing))
        self.source_rows = np.flatnonzero(kept)
        self.row_sources = (np.cumsum(kept) - 1)[standing]
        if not kept.all():
            self.positions = self.positions[kept]
            message = "%s: %s rows repeat a source, and are matched as one with it."
            logging.getLogger("pzazz").info(message, self.name, f"{np.count_nonzero(~kept):,}")

    @cached_property
    def positions(self) -> Positions:
        rows = len(self._numbers[str(self.position[0])])
        with reading_errors(self.table.name):
            require(rows, "it has no rows.")
            ra, dec = (self._angle(str(name), 3600) for name in self.position)
            self._refuse(~np.isfinite(ra + dec), "no position", "Remove them.")
            self._refuse(
                (np.abs(dec) > 90) | (ra < -360) | (ra > 720),  # a field across RA = 0 may run on
                "a position off the sky",
                "Give RA and Dec in degrees, and not swapped.",
            )
            return Positions(ra, dec, *(np.broadcast_to(part, rows) for part in self._ellipses()))

    def _ellipses(self) -> tuple[Array, Array, Array]:
        parts = [self._angle(part, 3600 if at == 2 else 1) for at, part in enumerate(self._errors)]
        one, other = (
            part / ERROR_KINDS[self.options.error_kind] for part in (parts[0], parts[:2][-1])
        )
        angle = parts[2] if len(parts) == 3 else np.array([90.0])  # of the first axis
        systematic, filler = (
            self.options.number("systematic") or 0.0,
            self.options.number("missing_error"),
        )
        smaller, larger = np.minimum(one, other), np.maximum(one, other)
        bad = ~((smaller >= 0) if systematic and not filler else (smaller > 0)) | (
            np.isnan(angle) & (one != other)
        )
        bad |= is_gap_marker(parts[0]) | np.isinf(larger)
        if filler is None:
            remedy = f"Give them one, as in --missing-error {self.name}=1.5."
            self._refuse(
                bad, f"a missing, zero or negative position error ({self.options.error})", remedy
            )
        self._refuse(
            ~bad & (larger > MAX_ERROR),
            "a position error above a degree",
            "Give errors in arcseconds.",
        )
        major, minor = (
            np.hypot(np.where(bad, filler or 0, axis), systematic) for axis in (larger, smaller)
        )
        if len(parts) == 1:
            return major, major, angle
        return major, minor, np.nan_to_num(np.where(one >= other, angle, angle + 90))

    def _angle(self, column: str | float, arcseconds: float) -> Array:
        """In units of so many arcseconds, unless the file declares another."""
        if not isinstance(column, str):
            return np.array([column])
        declared = self._unit(column)
        size = next(
            (size for name, size in _ARCSECONDS.items() if re.fullmatch(name, declared, re.I)), None
        )
        require(
            size or not declared,
            f"column {column!r} is in {declared}, which is no angle that pzazz knows.",
        )
        if size in (None, arcseconds):
            return self._numbers[column]
        logging.getLogger("pzazz").info(
            "%s: converted %s from %s.", self.table.name, column, declared
        )
        return self._numbers[column] * (size / arcseconds)

    @staticmethod
    def _refuse(bad: Array, what: str, remedy: str) -> None:
        require(
            not bad.any(),
            f"{bad.sum():,} of its rows have {what}, first row {bad.argmax() + 1:,}. {remedy}",
        )

    def take(self, rows: Array) -> Columns:
        """These rows of the columns for the output; masked for -1."""
        wanted = np.union1d(rows[rows >= 0], [0])
        pieces, start = [], 0
        for chunk in self.table.chunks(self.columns, READ_ROWS, id=self.reading.id):
            stop = start + len(next(iter(chunk.values())))
            own = wanted[slice(*np.searchsorted(wanted, [start, stop]))] - start
            pieces.append({name: column[own] for name, column in chunk.items()})
            start = stop
        places = np.searchsorted(wanted, rows)
        columns = {
            name: join_chunks([piece[name] for piece in pieces])[places] for name in self.columns
        }
        return {name: np.ma.array(column, mask=rows < 0) for name, column in columns.items()}
