"""Reading the catalogues to be matched."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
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
from pzazz.io.catalogs.patterns import Header
from pzazz.io.catalogs.presets import load_preset
from pzazz.io.catalogs.reading import Reading, as_tuple
from pzazz.io.catalogs.recognition import find, position_columns, required, resolve
from pzazz.io.tables.base import Columns, TableSource, mask_column, reading_errors
from pzazz.io.tables.paths import named_paths
from pzazz.workflows.match.footprint import SKY
from pzazz.workflows.match.positions import RADIAN, Positions
from pzazz.workflows.match.repeats import representatives

log = logging.getLogger("pzazz")

_DEGREE = 3600  # in arcseconds, as are the next two
_ARCSECOND = 1
MAX_ERROR = 3600.0

# Radii in units of the sigma on one axis: sqrt(-2 ln(1 - P)) holds the probability P.
ERROR_KINDS = {"sigma": 1.0, "radial": 2**0.5} | {
    f"r{percent}": (-2 * np.log(1 - percent / 100)) ** 0.5 for percent in (68, 90, 95, 99)
}

# The spellings of each angular unit, and its size in arcseconds.
_ANGULAR_UNITS = {
    r"deg(ree)?s?": _DEGREE,
    r"rad(ian)?s?": RADIAN,
    r"h|hours?|hourangle": 15 * _DEGREE,
    r"arcmin(ute)?s?": 60,
    r"arcs(ec(ond)?s?)?": _ARCSECOND,
    r"mas|milliarcsec(ond)?s?": 1e-3,
}
_EVERY_CATALOG = ""  # in place of a catalogue's name


@dataclass(frozen=True)
class Options:
    """How one catalogue is read. `match` describes each option; here they are all text."""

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
        """Share the options out among the catalogues of these names.

        Each is VALUE for all catalogues, NAME=VALUE for one, a list of these, or a dict by name.
        """
        known = [field.name for field in fields(cls)]
        chosen: dict[str, dict[str, Any]] = {name: {} for name in (_EVERY_CATALOG, *names)}
        for key, value in given.items():
            if key not in known:
                raise unknown("option", key, known)
            repeatable = isinstance(getattr(cls, key), tuple)
            for name, text in _split_by_catalog(value):
                if name not in chosen:
                    raise unknown(f"catalogue in {_flag(key)}", name, names)
                if repeatable:
                    chosen[name][key] = (*chosen[name].get(key, ()), text)
                else:
                    require(
                        key not in chosen[name],
                        f"{_flag(key)} is given twice. Write {names[0]}={text} for one.",
                    )
                    chosen[name][key] = text
        common = chosen[_EVERY_CATALOG]
        require(
            "magnitude" not in common | chosen[names[0]],
            f"write --magnitude {names[1]}=COLUMN, for a later catalogue.",
        )
        return [cls(**common | chosen[name]) for name in names]

    def number(self, key: str, most: float = MAX_ERROR) -> float | None:
        """An option as a number up to `most`, or None if not given. Only `systematic` may be 0."""
        text = getattr(self, key)
        if text is None:
            return None
        value = _parse_number(text)
        allowed = value is not None and (0 < value <= most or (value == 0 and key == "systematic"))
        require(allowed, f"{_flag(key)} takes a number between 0 and {most:.0f}, not {text!r}.")
        return value


def _split_by_catalog(value: Any) -> Iterator[tuple[str, str]]:
    """Each of an option's values as text, after the name of the catalogue that it is for."""
    if isinstance(value, Mapping):
        value = [f"{name}={item}" for name, items in value.items() for item in as_tuple(items)]
    for text in map(str, as_tuple(value)):
        if "=" in text:
            name, text = text.split("=", 1)
            yield name, text
        else:
            yield _EVERY_CATALOG, text


def _flag(key: str) -> str:
    return "--" + key.replace("_", "-")


def _parse_number(text: str) -> float | None:
    """None unless it is written in digits, since "nan" or "inf" could name a column."""
    if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", text):
        return float(text)
    return None


def _size_in_arcseconds(unit: str) -> float | None:
    for spellings, size in _ANGULAR_UNITS.items():
        if re.fullmatch(spellings, unit, re.IGNORECASE):
            return size
    return None


def _refuse_rows(bad: Array, problem: str, remedy: str) -> None:
    require(
        not bad.any(),
        f"{bad.sum():,} of its rows have {problem}, first row {bad.argmax() + 1:,}. {remedy}",
    )


def stem(source: Any, place: int) -> str:
    """A catalogue's default name: xray for data/xray.fits.gz, and cat2 for a second table."""
    path = next(iter(named_paths(source)), "")
    path = re.sub(r"(\.(gz|bz2|xz))?(\[[^][]+\])?$", "", path, count=1)
    name = re.sub(r"[^\w.+-]+", "_", Path(path).stem).strip("_")
    return name or f"cat{place + 1}"


class Input:
    """One catalogue to be matched. Its options are checked at once, and its rows read when needed.

    Attributes
    ----------
    name : str
        The prefix of its columns in the output.
    table : TableSource
        Its rows.
    options : Options
        How it is read.
    reading : Reading
        Its id, redshift and bands.
    position_columns : list of str
        The columns of RA and Dec.
    area : float or None
        Its area in square degrees, if that was given.
    """

    def __init__(self, name: str, table: TableSource, options: Options) -> None:
        self.name = name
        self.table = table
        self.options = options
        names = table.names
        with reading_errors(table.name):
            requested = Reading(
                id=options.id,
                preset=options.preset,
                photometry=options.photometry,
                unit=options.unit,
            )
            need_bands = bool(options.photometry)
            self.reading = resolve(
                Header(names, table.units), requested, None, need_bands=need_bands
            )[0]
            self.position_columns = self._find_position_columns()
            self._errors = self._parse_errors()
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

    def _find_position_columns(self) -> list[str]:
        names = self.table.names
        ra, dec = position_columns(names, [load_preset(name) for name in self.options.preset])
        if self.options.ra:
            ra = required(self.options.ra, names)
        if self.options.dec:
            dec = required(self.options.dec, names)
        if not (ra and dec):
            raise InputError(
                "found no RA and Dec. "
                f"Name them, as in --ra {self.name}=COLUMN --dec {self.name}=COLUMN."
            )
        return [ra, dec]

    def _parse_errors(self) -> list[str | float]:
        """The one to three parts of the option `error`, each a column or a number."""
        parts = [part.strip() for part in self.options.error.split(",")]
        require(
            len(parts) <= 3, "--error takes RADIUS, or RA_ERROR,DEC_ERROR, or MAJOR,MINOR,ANGLE."
        )
        require(
            self.options.error != Options.error or find(Options.error, self.table.names),
            f"it has no position errors in a column {Options.error}. "
            f"Give a column or a number of arcseconds, as in --error {self.name}=0.5. "
            f"Its columns are {', '.join(self.table.names[:40])}.",
        )
        errors: list[str | float] = []
        for part in parts:
            number = _parse_number(part)
            errors.append(required(part, self.table.names) if number is None else number)
        return errors

    @property
    def declares_unit(self) -> bool:
        """Whether the file gives the unit of RA."""
        return bool(self._unit(self.position_columns[0]))

    def _unit(self, column: str) -> str:
        return self.table.units.get(column, "").strip().replace("---", "")  # VizieR's mark for none

    @property
    def output_columns(self) -> list[str]:
        """The columns that are copied to the matched table."""
        needed = {self.reading.id, self.reading.z, *self.position_columns}
        for band in self.reading.bands:
            needed.update(band.columns)
        patterns = self.options.keep or ("*",)
        masks = set(map(mask_column, self.table.names))
        wanted = [
            name
            for name in self.table.names
            if name in needed or any(fnmatchcase(name, pattern) for pattern in patterns)
        ]
        return [name for name in wanted if name and name not in masks]

    @cached_property
    def _numbers(self) -> Columns:
        """The columns of positions, errors and magnitudes, in full."""
        parts = (*self.position_columns, *self._errors, *self._magnitudes)
        names = [part for part in parts if isinstance(part, str)]
        try:
            chunks = list(self.table.chunks(names, READ_ROWS, names, self.reading.id))
        except InputError:
            self._refuse_sexagesimal()
            raise
        return {
            name: np.concatenate([chunk.pop(name) for chunk in chunks])
            for name in dict.fromkeys(names)
        }

    def _refuse_sexagesimal(self) -> None:
        ra = self.position_columns[0]
        first_row = next(self.table.chunks([ra], 1))
        example = ", ".join(map(repr, first_row[ra][:1].tolist()))
        require(
            not re.search(r"\d[:h ]\d", example),
            f"{self.table.name}: its RA is in hours, as in {example}. "
            "Give positions in decimal degrees.",
        )

    @property
    def magnitudes(self) -> list[Array]:
        """The columns of the option `magnitude`, for each source, with NaN for gaps."""
        columns = (self._numbers[name][self.source_rows] for name in self._magnitudes)
        return [np.where(is_gap_marker(column), np.nan, column) for column in columns]

    def merge_repeats(self, probes: Positions) -> None:
        """Leave one row for each source in `positions`, if repeats show near the `probes`.

        Sets `source_rows`, the table's row for each source, and `row_sources`, each row's source.
        """
        representative = representatives(self.positions, probes)
        kept = representative == np.arange(len(representative))
        self.source_rows = np.flatnonzero(kept)
        self.row_sources = (np.cumsum(kept) - 1)[representative]
        if not kept.all():
            self.positions = self.positions[kept]
            message = "%s: %s rows repeat a source, and are matched as one with it."
            log.info(message, self.name, f"{np.count_nonzero(~kept):,}")

    @cached_property
    def positions(self) -> Positions:
        """The position of each row or, after `merge_repeats`, of each source."""
        n_rows = len(self._numbers[self.position_columns[0]])
        with reading_errors(self.table.name):
            require(n_rows, "it has no rows.")
            ra, dec = (self._read_angle(name, _DEGREE) for name in self.position_columns)
            _refuse_rows(~np.isfinite(ra + dec), "no position", "Remove them.")
            _refuse_rows(
                (np.abs(dec) > 90) | (ra < -360) | (ra > 720),  # a field across RA = 0 may run on
                "a position off the sky",
                "Give RA and Dec in degrees, and not swapped.",
            )
            major, minor, angle = (np.broadcast_to(part, n_rows) for part in self._read_ellipses())
            return Positions(ra, dec, major, minor, angle)

    def _read_ellipses(self) -> tuple[Array, Array, Array]:
        """The one-sigma major and minor semi-axes in arcseconds, and the angle in degrees."""
        radii = [self._read_angle(part, _ARCSECOND) for part in self._errors[:2]]
        if len(self._errors) == 3:
            angle = self._read_angle(self._errors[2], _DEGREE)
        else:
            angle = np.array([90.0])  # the first axis is that of RA, which points east
        first = radii[0] / ERROR_KINDS[self.options.error_kind]
        second = radii[-1] / ERROR_KINDS[self.options.error_kind]
        smaller = np.minimum(first, second)
        larger = np.maximum(first, second)
        systematic = self.options.number("systematic") or 0.0
        fallback = self.options.number("missing_error")

        zero_is_usable = systematic > 0 and fallback is None
        usable = smaller >= 0 if zero_is_usable else smaller > 0
        lacks_angle = np.isnan(angle) & (first != second)
        missing = ~usable | lacks_angle | is_gap_marker(radii[0]) | np.isinf(larger)
        if fallback is None:
            _refuse_rows(
                missing,
                f"a missing, zero or negative position error ({self.options.error})",
                f"Give them one, as in --missing-error {self.name}=1.5.",
            )
        too_large = ~missing & (larger > MAX_ERROR)
        _refuse_rows(too_large, "a position error above a degree", "Give errors in arcseconds.")

        major = np.hypot(np.where(missing, fallback or 0, larger), systematic)
        if len(radii) == 1:
            return major, major, angle
        minor = np.hypot(np.where(missing, fallback or 0, smaller), systematic)
        return major, minor, np.nan_to_num(np.where(first >= second, angle, angle + 90))

    def _read_angle(self, column: str | float, arcseconds: float) -> Array:
        """A column or a number, in units of so many `arcseconds`. A declared unit is converted."""
        if not isinstance(column, str):
            return np.array([column])
        declared = self._unit(column)
        size = _size_in_arcseconds(declared)
        require(
            size or not declared,
            f"column {column!r} is in {declared}, which is no angle that pzazz knows.",
        )
        if size is None or size == arcseconds:
            return self._numbers[column]
        log.info("%s: converted %s from %s.", self.table.name, column, declared)
        return self._numbers[column] * (size / arcseconds)

    def take(self, rows: Array) -> Columns:
        """Read these rows of the output columns, chunk by chunk. Row -1 is masked."""
        names = self.output_columns
        wanted = np.union1d(rows[rows >= 0], [0])  # row 0 gives the values under the mask
        pieces = []
        start = 0
        for chunk in self.table.chunks(names, READ_ROWS, id=self.reading.id):
            stop = start + len(next(iter(chunk.values())))
            low, high = np.searchsorted(wanted, [start, stop])
            in_chunk = wanted[low:high] - start
            pieces.append({name: column[in_chunk] for name, column in chunk.items()})
            start = stop
        places = np.searchsorted(wanted, rows)
        columns = {name: join_chunks([piece[name] for piece in pieces])[places] for name in names}
        return {name: np.ma.array(column, mask=rows < 0) for name, column in columns.items()}
