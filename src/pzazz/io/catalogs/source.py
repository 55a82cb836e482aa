"""Catalogues from files and tables, whole or a chunk at a time."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from functools import cached_property, reduce
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from pzazz.core.catalog import Catalog, is_redshift
from pzazz.core.compute.chunks import READ_ROWS, spans
from pzazz.core.conditions import Condition
from pzazz.core.errors import InputError, option, require
from pzazz.core.stored import Array
from pzazz.io.catalogs.census import Census
from pzazz.io.catalogs.eazy import follow_eazy
from pzazz.io.catalogs.extinction import describe_correction
from pzazz.io.catalogs.markers import (
    RedshiftCounts,
    find_markers,
    is_marker,
    may_hold_markers,
    report_markers,
    without_markers,
)
from pzazz.io.catalogs.measurements import BandReader, is_gap_marker
from pzazz.io.catalogs.patterns import Header
from pzazz.io.catalogs.reading import BY_NAME, Band, Reading
from pzazz.io.catalogs.recognition import find, id_columns, required, resolve
from pzazz.io.catalogs.surveys import likely_presets, plain_presets, survey_notes
from pzazz.io.catalogs.units import is_magnitude, parse_unit
from pzazz.io.tables.base import Columns, TableSource, reading_errors, to_floats
from pzazz.io.tables.dispatch import open_table
from pzazz.sed.filters import load_filter

log = logging.getLogger("pzazz")

# A unit that was assumed is checked against the median of a column's first rows.
_CHECKED_ROWS = 2000
_LEAST_MARKER = -1e6  # lower still lie some archives' own, such as -9.999995e8
_MIN_MEDIAN_MICROJANSKY = 1e-9
_MIN_MEDIAN_MAGNITUDE, _MAX_MEDIAN_MAGNITUDE = 3, 40
_MIN_DISTINCT_MAGNITUDES = 10


def read_catalog(
    source: Any,
    *,
    z: str | None = None,
    id: str | None = None,
    bands: str | Band | Sequence[str | Band] | Mapping[str, Any] = (),
    unit: str | Sequence[str] | Mapping[str, str] | None = None,
    preset: str | Sequence[str] = (),
    photometry: str | Sequence[str] = (),
    fill: str | Band | Sequence[str | Band] | Mapping[str, Any] = (),
    extinction: str | Sequence[str] = (),
    where: str | Sequence[str] = (),
    extras: str | Sequence[str] = (),
    weight: str | None = None,
    keep: str | Sequence[str] = (),
    group_by: str | None = None,
    columns: str | Sequence[str] = (),
    **misspelt: Any,
) -> Catalog:
    """Read a whole file or table, and turn its photometry into fluxes.

    Whatever the options leave unsaid is recognised from the names of the columns.

    Parameters
    ----------
    source : path, table or Catalog
        A file, an Astropy or Arrow table, a pandas frame or a dict of arrays.
    z : str, optional
        The column of spectroscopic redshifts. By default, one with a name such as z_spec.
    id : str, optional
        The column of identifiers. By default, one with a name such as id or, without one, the
        row number from 0.
    bands : str, list of str or dict, optional
        Every band, each as "NAME=VALUE_COLUMN[,ERROR_COLUMN][,KEY=VALUE ...]", or as a dict
        such as ``{"g": ("GMAG", "GERR")}``.
    unit : str, list of str or dict, optional
        The unit of the photometry: "ab", "vega", "jy", "mjy", "ujy", "njy", "nanomaggy", "zp:25"
        or an Astropy unit. "W1,W2=vega" or ``{"W1": "vega"}`` gives that of single bands. By
        default it is the file's or the preset's or, failing those, AB magnitudes, or microjansky
        for a column that is named as a flux.
    preset : str or list of str, optional
        The surveys or codes whose conventions the table follows, such as "sdss" or "eazy".
    photometry : str or list of str, optional
        The kinds of photometry to read, as patterns such as "modelMag_*", where * is the band.
    fill : str, list of str or dict, optional
        Further columns for a band, written as in `bands`. They are read where it has no
        measurement.
    extinction : str or list of str, optional
        How to correct for Galactic extinction: "A_*" for a column of magnitudes in each band,
        "transmission:T_*", "EBV:g=3.2,r=2.2" for one column and each band's coefficient, "done"
        if the file is corrected, or "none". By default, as the preset does.
    where : str or list of str, optional
        Conditions that a row must meet, such as "flag>=3".
    extras : str or list of str, optional
        Columns that are further features, beside the photometry.
    weight : str, optional
        The column of training weights, which must be finite and not negative.
    keep : str or list of str, optional
        Columns to copy to the output, beside RA and Dec.
    group_by : str, optional
        A column whose equal values keep rows in one fold of the validation.
    columns : str or list of str, optional
        Other columns that a method needs, such as those that it splits by.
    **misspelt
        Any other keyword raises an `InputError` that names the nearest option.

    Returns
    -------
    Catalog
        The rows, in order, with fluxes and errors in microjansky, and any filter curves that the
        bands, a preset or EAZY's filter numbers give.

    Examples
    --------
    >>> import pzazz
    >>> table = {"z_spec": [0.3, 0.8], "mag_g": [23.9, 21.4], "mag_r": [21.4, 18.9]}
    >>> catalog = pzazz.read_catalog(table)
    >>> catalog.bands
    ('g', 'r')
    >>> catalog.flux.round().tolist()
    [[1.0, 10.0], [10.0, 100.0]]
    """
    reading = Reading.from_options(
        z=z,
        id=id,
        bands=bands,
        unit=unit,
        preset=preset,
        photometry=photometry,
        fill=fill,
        extinction=extinction,
        where=where,
        extras=extras,
        weight=weight,
        keep=keep,
        group_by=group_by,
        columns=columns,
        **misspelt,
    )
    opened = open_catalog(source, reading)
    curves = {band.name: band.filter for band in opened.reading.bands if band.filter}
    return replace(opened.read(), filters=curves)


def open_catalog(
    source: Any,
    reading: Reading = BY_NAME,
    *,
    like: Reading | None = None,
    need_bands: bool = True,
    read_z: bool = True,
    is_broad: bool = True,
) -> "CatalogSource":
    """Work out how a catalogue is to be read, without reading it all.

    Parameters
    ----------
    source : path, table or Catalog
        A file, an Astropy or Arrow table, a pandas frame or a dict of arrays.
    reading : Reading
        The user's options.
    like : Reading, optional
        How a model's training file was read. It supplies what `reading` leaves unsaid.
    need_bands : bool, default True
        Whether to refuse a table whose bands are missing or ambiguous.
    read_z : bool, default True
        If False, a table's redshift column is left unread, whatever it holds.
    is_broad : bool, default True
        As in `Header`.
    """
    if isinstance(source, Catalog):
        return _FromCatalog(source, reading, like or BY_NAME, read_z)
    return _FromTable(open_table(source), reading, like, need_bands, read_z, is_broad)


def column_names(source: Any) -> list[str]:
    """The names of a file's or table's columns; for a `Catalog`, those of its further columns."""
    if isinstance(source, Catalog):
        return list(source.columns)
    return list(open_table(source).names)


class CatalogSource(ABC):
    """A catalogue that has been understood, but not yet read.

    Attributes
    ----------
    name : str
        What messages call it.
    reading : Reading
        How it is read, with nothing left unsaid.
    rows : int or None
        The number of rows, or None until it has been read through, if only that would tell.
    spellings : dict of str to str
        The table's own name for each of `Catalog.columns`.
    units : dict of str to str
        The units that the table declares for those.
    recognised, likely : list of str
        The presets that its columns called for, and those that they only suggest.
    files : sequence of Path
        Its files, if `starting_at` can be used; or else none.
    """

    name: str
    reading: Reading
    rows: int | None
    spellings: dict[str, str]
    units: dict[str, str]
    recognised: Sequence[str] = ()
    likely: Sequence[str] = ()
    files: Sequence[Path] = ()
    _unit_origins: dict[str, str]
    _unused_columns: list[str]
    _rows_left_out = 0  # by `reading.where`, known once every row has been read

    @abstractmethod
    def _chunks(self, size: int) -> Iterator[tuple[Catalog, Columns]]:
        """Each chunk, with the raw columns that it was made from."""

    def starting_at(self, row: int) -> "CatalogSource":
        """A copy whose chunks begin at this row. It needs `files`."""
        raise NotImplementedError

    @property
    def bands(self) -> tuple[str, ...]:
        """The names of the bands."""
        return tuple(band.name for band in self.reading.bands)

    @property
    def assumed_bands(self) -> list[str]:
        """Those whose unit nothing stated."""
        return [band for band, origin in self._unit_origins.items() if origin == "assumed"]

    def summary(self) -> list[str]:
        """The bands, errors and units that are taken, in a few lines."""
        groups: dict[str, list[str]] = {}
        for band in self.reading.bands:
            unit = str(band.unit) if len(self.bands) < 2 else str(band.unit).partition(":")[0]
            unit = str(band.unit) if unit == "zp" else unit
            how = f"In {unit} ({self._unit_origins[band.name]})"
            if describe_correction(band):
                how += ", free of extinction"
            columns = f"{band.value} \N{PLUS-MINUS SIGN} {band.error or 'no error'}"
            groups.setdefault(how, []).append(f"{band.name} = {columns}")
        lines = [f"{how}: {', '.join(bands)}." for how, bands in groups.items()]
        return [*survey_notes(self.recognised, self.likely), *lines]

    def chunks(self, size: int = READ_ROWS) -> Iterator[Catalog]:
        """`size` rows at a time, in order; one empty chunk if there are none."""
        for catalog, _ in self._chunks(size):
            if may_hold_markers(catalog.z):
                catalog = without_markers(catalog, self._redshift_markers())
            yield catalog

    def read(self) -> Catalog:
        """Every row that meets the conditions."""
        catalog = Catalog.concatenate([chunk for chunk, _ in self._chunks(READ_ROWS)])
        catalog = self._remove_redshift_markers(catalog)
        self._report_selection(len(catalog))
        return catalog

    def sample(self, size: int, rng: np.random.Generator, chunks: int | None = None) -> Catalog:
        """At most `size` rows, left in order: those that draw the smallest random keys.

        Only the first `chunks` are read, if that is given.
        """
        reservoir: list[Catalog] = []  # one catalogue, once a chunk has been read
        keys = np.empty(0)
        threshold = 1.0  # a row with a larger key can no longer be among the smallest
        for chunk in islice(self.chunks(), chunks):
            chunk_keys = rng.random(len(chunk))
            admitted = chunk_keys < threshold
            reservoir = [Catalog.concatenate([*reservoir, chunk[admitted]])]
            keys = np.append(keys, chunk_keys[admitted])
            if len(keys) > size:
                smallest = np.sort(np.argpartition(keys, size)[:size])
                reservoir = [reservoir[0][smallest]]
                keys = keys[smallest]
                threshold = keys.max(initial=0)
        return reservoir[0]

    def describe(self) -> dict[str, Any]:
        """How the catalogue is understood and what it holds, ready for JSON."""
        census = Census(self.reading)
        for catalog, raw in self._chunks(READ_ROWS):
            census.add(catalog, raw)
        return {
            "name": self.name,
            "recognised": list(self.recognised),
            "likely": list(self.likely),
            **census.summary(self._unit_origins),
            "where": list(self.reading.where),
            "left_out": self._rows_left_out,
            "unused": self._unused_columns,
        }

    def _remove_redshift_markers(self, catalog: Catalog) -> Catalog:
        """`catalog` must hold every row, since a chunk alone does not show what is a marker."""
        markers = find_markers(catalog.z)
        report_markers(self.name, markers)
        return without_markers(catalog, markers)

    def _redshift_markers(self) -> dict[float, int]:
        """The markers that `_chunks` has not removed."""
        return {}

    def _report_selection(self, rows_kept: int) -> None:
        """Say how many rows the conditions left out, and refuse if that is all of them."""
        if not self.reading.where:
            return
        conditions = " and ".join(self.reading.where)
        rows = rows_kept + self._rows_left_out
        require(
            rows_kept, f"{self.name}: none of its {rows:,} rows has {conditions}. Loosen --where."
        )
        log.warning(
            "%s: left out %s of %s rows, which do not have %s.",
            self.name,
            f"{self._rows_left_out:,}",
            f"{rows:,}",
            conditions,
        )

    def _clean_column(self, name: str, values: Array) -> Array:
        """Numbers that a method uses become floats, with NaN for markers. Others are unchanged."""
        is_numeric = values.dtype.kind in "biuf"
        is_used = name in self.reading.extras or name in self.reading.columns
        if not (is_numeric and is_used):
            return values
        values = to_floats(values, name)
        return np.where(is_gap_marker(values), np.nan, values)

    def _clean_weights(self, values: Array, z: Array | None, first_row: int) -> Array:
        """Refuse a bad weight, except in a row without a redshift, where it becomes 0."""
        weights = to_floats(values, str(self.reading.weight))
        invalid = ~np.isfinite(weights) | (weights < 0)
        refused = invalid
        if z is not None:
            refused = invalid & is_redshift(z)
            if refused.any():
                refused &= ~is_marker(z, self._redshift_markers())
        if refused.any():
            row = refused.argmax()
            raise InputError(
                f"{self.name}: the weight in row {first_row + row + 1} is {weights[row]}. "
                "Weights must be finite and not negative; give 0 to leave a row out."
            )
        return np.where(invalid, 0, weights)


class _FromTable(CatalogSource):
    """A file or a table, which is cleaned a chunk at a time."""

    def __init__(
        self,
        table: TableSource,
        reading: Reading,
        like: Reading | None,
        need_bands: bool,
        read_z: bool,
        is_broad: bool,
    ) -> None:
        self._table = table
        self.name = table.name
        self.rows = None if reading.where else table.rows
        self.files = () if reading.where else table.files
        self._first_row = 0
        with reading_errors(self.name):
            if not read_z:
                reading = replace(reading, z=find(reading.z, table.names))
            reading = replace(reading, preset=reading.preset or table.presets)
            reading, presets = follow_eazy(self.name, table.names, reading, bool(like))
            header = Header(table.names, table.units, self._first_rows, is_broad)
            with self._naming_likely_surveys(reading):
                self.reading, self.recognised, self._unit_origins = resolve(
                    header, reading, like, need_bands, presets
                )
            if table.curves:
                self.reading = _with_curves(self.reading, table.curves, bool(like or reading.bands))
            self._readers = [BandReader(band) for band in self.reading.bands]
            self._conditions = _parse_conditions(reading, table.names)
        if not read_z:
            self.reading = replace(self.reading, z=None)
        self._list_columns()
        with self._naming_likely_surveys(reading):
            self._check_assumed_units()
        if not (reading.preset or like) and self.assumed_bands:
            self.likely = [preset.name for preset in likely_presets(table.names)]

    def starting_at(self, row: int) -> CatalogSource:
        if self.reading.z:
            self._redshift_markers()  # found once, for every copy
        later = copy(self)
        later._first_row = row
        return later

    def _first_rows(self, names: Sequence[str], numbers: Sequence[str]) -> Columns:
        return next(self._table.chunks(names, _CHECKED_ROWS, numbers))

    @contextmanager
    def _naming_likely_surveys(self, reading: Reading) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            names = self._table.names
            likely = [] if reading.preset or plain_presets(names) else likely_presets(names)
            if not likely:
                raise
            options = " or ".join(f"{option('preset')} {preset.name}" for preset in likely)
            raise InputError(
                f"{error}\nThese columns may be a known survey's: {options}."
            ) from error

    def _list_columns(self) -> None:
        """Note which of the table's columns are read, and which of those must be numbers."""
        reading = self.reading
        table = self._table
        further = filter(None, [*reading.extras, *reading.columns, *reading.keep, reading.group_by])
        self.spellings = {name: str(find(name, table.names)) for name in further}
        self.units = {
            name: table.units.get(column, "").strip() for name, column in self.spellings.items()
        }

        photometry = [column for band in reading.bands for column in band.columns]
        self._numeric_columns = list(filter(None, [*photometry, reading.z, reading.weight]))
        self._needed_columns = [*self._numeric_columns, *self.spellings.values()]
        self._id_columns = id_columns(reading.id, table.names)
        self._needed_columns += self._id_columns
        self._needed_columns += [condition.column for condition in self._conditions]
        self._unused_columns = [name for name in table.names if name not in self._needed_columns]

    def _check_assumed_units(self) -> None:
        """Refuse columns that plainly are not in the unit that was assumed."""
        assumed_units = {
            band.value: str(band.unit)
            for band in self.reading.bands
            if self._unit_origins[band.name] in ("assumed", "preset")
        }
        if not assumed_units:
            return
        first_rows = self._first_rows(list(assumed_units), list(assumed_units))
        for column, values in first_rows.items():
            band = next(band for band in self.reading.bands if band.value == column)
            unit = assumed_units[column]
            self._check_unit(column, values, unit, parse_unit(unit, band.name).offset)

    def _check_unit(self, column: str, values: Array, unit: str, offset: float) -> None:
        is_nondetection = (values >= 99) & (values <= 100)
        is_blank = ~np.isfinite(values) | (values == 0) | is_gap_marker(values)
        is_blank |= is_magnitude(unit) & (values < _LEAST_MARKER)
        values = values[~is_blank & ~is_nondetection]
        if unit == "ujy" and len(values):
            require(
                np.median(abs(values)) > _MIN_MEDIAN_MICROJANSKY,
                f"{self.name}: column {column!r} is far too small to be in microjansky. "
                f"Give its unit, as in {option('unit')} 'erg/(s cm2 Hz)' or {option('preset')} "
                f"lephare; if it is no band, list the bands with {option('band')}.",
            )
        elif is_magnitude(unit) and len(np.unique(values)) >= _MIN_DISTINCT_MAGNITUDES:
            median = np.median(values)
            require(
                _MIN_MEDIAN_MAGNITUDE < median + offset < _MAX_MEDIAN_MAGNITUDE,
                f"{self.name}: column {column!r} has a median of {median:.4g}, which is no "
                f"apparent magnitude. If it holds fluxes, give their {option('unit')}; "
                f"if it is no band, list the bands with {option('band')}.",
            )

    def _redshift_markers(self) -> dict[float, int]:
        return self._scanned_markers

    @cached_property
    def _scanned_markers(self) -> dict[float, int]:
        """The redshift markers, from one pass over the redshift column alone."""
        column = str(self.reading.z)
        counts = RedshiftCounts()
        for raw in self._table.chunks([column], READ_ROWS, [column]):
            counts.add(raw[column])
        markers = counts.markers()
        report_markers(self.name, markers)
        return markers

    def _chunks(self, size: int) -> Iterator[tuple[Catalog, Columns]]:
        first_row = self._first_row
        left_out = 0
        raw_chunks = self._table.starting_at(first_row).chunks(
            self._needed_columns, size, self._numeric_columns, next(iter(self._id_columns), None)
        )
        for raw in raw_chunks:
            with reading_errors(self.name):
                selected = _select_rows(self._conditions, raw)
            catalog = self._clean_chunk(raw, first_row, selected)
            first_row += len(catalog)
            if self._conditions:
                left_out += int(np.count_nonzero(~selected))
                catalog = catalog[selected]
                raw = {name: column[selected] for name, column in raw.items()}
            yield catalog, raw
        self._rows_left_out = left_out
        self.rows = first_row - left_out

    def _clean_chunk(self, raw: Columns, first_row: int, selected: Array) -> Catalog:
        """Every row of `raw`. Only those that are `selected` need a valid weight."""
        reading = self.reading
        rows = len(next(iter(raw.values()), ()))
        shape = rows, len(reading.bands)
        flux = np.empty(shape)
        error = np.empty(shape)
        state = np.empty(shape, np.uint8)
        for band, reader in enumerate(self._readers):
            flux[:, band], error[:, band], state[:, band] = reader(raw)

        ids = _joined_ids([raw[name] for name in self._id_columns], first_row, rows)
        z = raw[reading.z] if reading.z else None
        weight = None
        if reading.weight:
            weight = self._clean_weights(np.where(selected, raw[reading.weight], 0), z, first_row)
        columns = {
            name: self._clean_column(name, raw[column]) for name, column in self.spellings.items()
        }
        return Catalog.from_fluxes(
            self.bands,
            flux,
            error,
            state=state,
            id=ids,
            z=z,
            weight=weight,
            columns=columns,
            extras=reading.extras,
            keep=reading.keep,
            group_by=reading.group_by,
        )


class _FromCatalog(CatalogSource):
    """A `Catalog`, whose photometry is already clean. Options apply to its further columns."""

    def __init__(self, catalog: Catalog, reading: Reading, like: Reading, read_z: bool) -> None:
        self.name = "the catalogue"
        if read_z:
            catalog = self._remove_redshift_markers(catalog)
        with reading_errors(self.name):
            _refuse_table_options(reading)
            if reading.where:
                columns = {"z_spec": catalog.z, "id": catalog.id, **catalog.columns}
                selected = _select_rows(_parse_conditions(reading, list(columns)), columns)
                catalog = catalog[selected]
                self._rows_left_out = int(np.count_nonzero(~selected))
            self.reading = reading = _resolve_for_catalog(catalog, reading, like)

        weight = catalog.column(reading.weight) if reading.weight else catalog.weight
        self._catalog = replace(
            catalog,
            weight=self._clean_weights(weight, catalog.z, first_row=0),
            columns={
                name: self._clean_column(name, values) for name, values in catalog.columns.items()
            },
            extras=reading.extras,
            keep=reading.keep,
            group_by=reading.group_by,
        )
        self.rows = len(catalog)
        self.spellings = {name: name for name in catalog.columns}
        self.units = {}
        self._unit_origins = dict.fromkeys(catalog.bands, "file")
        self._unused_columns = []

    def _chunks(self, size: int) -> Iterator[tuple[Catalog, Columns]]:
        return ((self._catalog[rows], {}) for rows in spans(len(self._catalog), size))

    def read(self) -> Catalog:
        self._report_selection(len(self._catalog))
        return self._catalog


def _with_curves(reading: Reading, curves: Mapping[str, str], keep_order: bool) -> Reading:
    """With the curves that the table names for its columns, which also order the bands."""
    bands = [replace(band, filter=curves.get(band.value, band.filter)) for band in reading.bands]
    if not keep_order and all(band.filter for band in bands):
        bands.sort(key=lambda band: load_filter(str(band.filter)).pivot)
    return replace(reading, bands=tuple(bands))


def _joined_ids(columns: Sequence[Array], first_row: int, rows: int) -> Array:
    """One column as it is; several as text, such as 9010_330368_12; or else the row numbers."""
    if len(columns) < 2:
        return columns[0] if columns else np.arange(first_row, first_row + rows)
    return reduce(lambda left, right: left + "_" + right, (np.asarray(c, str) for c in columns))


def _refuse_table_options(reading: Reading) -> None:
    column_options = reading.z, reading.id, reading.bands, reading.photometry, reading.fill
    convention_options = reading.unit, reading.preset, reading.extinction
    require(
        not any(column_options) and not any(convention_options),
        "a Catalog already has its redshifts, ids, bands and units. Leave those options out.",
    )


def _resolve_for_catalog(catalog: Catalog, reading: Reading, like: Reading) -> Reading:
    """The reading of a table of fluxes that would give this catalogue."""
    options = replace(
        reading,
        extras=catalog.extras + reading.extras,
        keep=catalog.keep + reading.keep,
        group_by=reading.group_by or catalog.group_by,
    )
    like = replace(like, z=None, bands=())
    header = Header(list(catalog.columns), {}, is_broad=False)
    resolved = resolve(header, options, like, need_bands=False)[0]
    for name in *resolved.extras, *resolved.columns:
        catalog.column(name)  # raises if the catalogue lacks it
    bands = tuple(
        Band(name, f"flux_{name}", f"fluxerr_{name}", "ujy", catalog.filters.get(name))
        for name in catalog.bands
    )
    return replace(resolved, z="z_spec", id="id", bands=bands)


def _parse_conditions(reading: Reading, names: list[str]) -> list[Condition]:
    """The conditions of `reading.where`, with their columns as the table spells them."""
    return [
        replace(condition, column=required(condition.column, names))
        for condition in map(Condition.parse, reading.where)
    ]


def _select_rows(conditions: list[Condition], columns: Columns) -> Array:
    """The rows that meet every condition. A marker such as -99 meets no inequality."""
    selected = np.array(True)
    for condition in conditions:
        values = columns[condition.column]
        selected = selected & condition.holds(values)
        if condition.test.startswith(("<", ">")):
            selected &= ~is_gap_marker(to_floats(values, condition.column))
    return selected
