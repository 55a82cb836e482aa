"""Catalogues from files and tables, whole or a chunk at a time."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from pzazz.core.catalog import Catalog, is_redshift
from pzazz.core.compute.chunks import READ_ROWS, spans
from pzazz.core.conditions import Condition
from pzazz.core.errors import InputError, option, require
from pzazz.core.stored import Array
from pzazz.io.catalogs.census import Census
from pzazz.io.catalogs.markers import (
    RedshiftCounts,
    find_markers,
    is_marker,
    may_hold_markers,
    report_markers,
    without_markers,
)
from pzazz.io.catalogs.measurements import BandReader, is_gap_marker
from pzazz.io.catalogs.presets import translated
from pzazz.io.catalogs.reading import BY_NAME, Band, Reading
from pzazz.io.catalogs.recognition import find, required, resolve
from pzazz.io.catalogs.units import is_magnitude
from pzazz.io.tables.base import Columns, TableSource, reading_errors, to_floats
from pzazz.io.tables.dispatch import open_table


def read_catalog(source: Any, **reading: Any) -> Catalog:
    """A whole file or table, cleaned. `reading` takes the reading options of `pzazz.fit`."""
    return open_catalog(source, Reading.from_options(**reading)).read()


def open_catalog(
    source: Any,
    reading: Reading = BY_NAME,
    *,
    like: Reading | None = None,
    need_bands: bool = True,
    read_z: bool = True,
) -> "CatalogSource":
    """A path, an Astropy or Arrow table, a pandas frame, a dict of arrays or a Catalog.

    `like` is how a model's training file was read. It supplies what `reading` leaves unsaid.
    Without `read_z`, a table's redshift column is left unread, whatever it holds.
    """
    if isinstance(source, Catalog):
        return _Cleaned(source, reading, like or BY_NAME, read_z)
    return _Tabled(open_table(source), reading, like, need_bands, read_z)


def column_names(source: Any) -> list[str]:
    """Those of a file or table; for a `Catalog`, those of its further columns."""
    return list(source.columns if isinstance(source, Catalog) else open_table(source).names)


class CatalogSource(ABC):
    """A catalogue that has been understood, but not yet read."""

    name: str
    reading: Reading  # with nothing left unsaid
    rows: int | None  # None if only reading it all would tell
    spellings: dict[str, str]  # the table's own name for each of `Catalog.columns`
    units: dict[str, str]  # that the table declares for those
    _unit_origins: dict[str, str]
    _unused: list[str]
    _left_out = 0  # by `reading.where`, known once every row has been read

    @abstractmethod
    def _chunks(self, size: int) -> Iterator[tuple[Catalog, Columns]]:
        """Each chunk, with the raw columns that it was made from."""

    @property
    def bands(self) -> tuple[str, ...]:
        return tuple(band.name for band in self.reading.bands)

    def chunks(self, size: int = READ_ROWS) -> Iterator[Catalog]:
        """`size` rows at a time, in order; one empty chunk if there are none."""
        for catalog, _ in self._chunks(size):
            if may_hold_markers(catalog.z):
                catalog = without_markers(catalog, self._redshift_markers())
            yield catalog

    def read(self) -> Catalog:
        whole = Catalog.concatenate([catalog for catalog, _ in self._chunks(READ_ROWS)])
        return self._selected(self._unmarked(whole))

    def _unmarked(self, whole: Catalog) -> Catalog:
        """Without the redshifts that are markers, which only the whole catalogue shows."""
        markers = find_markers(whole.z)
        report_markers(self.name, markers)
        return without_markers(whole, markers)

    def _redshift_markers(self) -> dict[float, int]:
        """Those that the chunks still hold."""
        return {}

    def _selected(self, catalog: Catalog) -> Catalog:
        """Says what the conditions left out."""
        if self.reading.where:
            conditions, rows = " and ".join(self.reading.where), len(catalog) + self._left_out
            require(
                len(catalog),
                f"{self.name}: none of its {rows:,} rows has {conditions}. Loosen --where.",
            )
            logging.getLogger("pzazz").warning(
                "%s: left out %s of %s rows, which do not have %s.",
                self.name,
                f"{self._left_out:,}",
                f"{rows:,}",
                conditions,
            )
        return catalog

    def sample(self, size: int, rng: np.random.Generator, chunks: int | None = None) -> Catalog:
        """At most `size` rows, left in order: those that draw the smallest random keys.

        Only the first `chunks` are read, if that is given.
        """
        held: list[Catalog] = []
        keys, bar = np.empty(0), 1.0
        for chunk in islice(self.chunks(), chunks):
            drawn = rng.random(len(chunk))
            held, keys = (
                [Catalog.concatenate([*held, chunk[drawn < bar]])],
                np.append(keys, drawn[drawn < bar]),
            )
            if len(keys) > size:
                best = np.sort(np.argpartition(keys, size)[:size])
                held, keys = [held[0][best]], keys[best]
                bar = keys.max(initial=0)
        return held[0]

    def describe(self) -> dict[str, Any]:
        """How the catalogue is understood and what it holds, ready for JSON."""
        census = Census(self.reading)
        for catalog, raw in self._chunks(READ_ROWS):
            census.add(catalog, raw)
        selection = {"where": list(self.reading.where), "left_out": self._left_out}
        return {
            "name": self.name,
            **census.summary(self._unit_origins),
            **selection,
            "unused": self._unused,
        }

    def _other(self, name: str, values: Array) -> Array:
        """Numbers that a method uses become floats, with markers as gaps. Those only copied stay as they are."""
        if values.dtype.kind not in "biuf" or name not in (
            *self.reading.extras,
            *self.reading.columns,
        ):
            return values
        values = to_floats(values, name)
        return np.where(is_gap_marker(values), np.nan, values)


class _Tabled(CatalogSource):
    def __init__(
        self,
        table: TableSource,
        reading: Reading,
        like: Reading | None,
        need_bands: bool,
        read_z: bool,
    ) -> None:
        self._table, self.name, self.rows = table, table.name, None if reading.where else table.rows
        with reading_errors(self.name):
            if not read_z:
                reading = replace(reading, z=find(reading.z, table.names))
            if not (reading.bands or reading.photometry or like):
                reading = replace(reading, bands=translated(self.name, reading.preset, table.names))
            self.reading, self._unit_origins = resolve(
                table.names, table.units, reading, like, need_bands
            )
            self._readers = [BandReader(band) for band in self.reading.bands]
            self._conditions = _conditions(reading, table.names)
        found = self.reading = self.reading if read_z else replace(self.reading, z=None)
        photometry = [column for band in found.bands for column in band.columns]
        self._numbers = list(filter(None, [*photometry, found.z, found.weight]))
        others = filter(None, [*found.extras, *found.columns, *found.keep, found.group_by])
        self.spellings = {name: str(find(name, table.names)) for name in others}
        self.units = {
            name: table.units.get(column, "").strip() for name, column in self.spellings.items()
        }
        self._needed = [*self._numbers, *self.spellings.values(), *filter(None, [found.id])]
        self._needed += [condition.column for condition in self._conditions]
        self._unused = [name for name in table.names if name not in self._needed]
        self._check_magnitudes()

    def _check_magnitudes(self) -> None:
        """Refuse columns that plainly are not in the unit that was assumed."""
        bands, origins = self.reading.bands, self._unit_origins
        assumed = {b.value: str(b.unit) for b in bands if origins[b.name] in ("assumed", "preset")}
        first = next(self._table.chunks(assumed, 2000, list(assumed))) if assumed else {}
        for name, values in first.items():
            values = values[
                np.isfinite(values)
                & (values != 0)
                & ~is_gap_marker(values)
                & (abs(values - 99.5) > 0.5)
            ]
            if assumed[name] == "ujy" and len(values):
                require(
                    np.median(abs(values)) > 1e-9,
                    f"{self.name}: column {name!r} is far too small to be in microjansky. Give its unit, as in {option('unit')} "
                    f"'erg/(s cm2 Hz)' or {option('preset')} lephare; if it is no band, list the bands with {option('band')}.",
                )
            elif is_magnitude(assumed[name]) and len(np.unique(values)) >= 10:
                require(
                    3 < np.median(values) < 40,
                    f"{self.name}: column {name!r} has a median of {np.median(values):.4g}, which is no apparent "
                    f"magnitude. If it holds fluxes, give their {option('unit')}; if it is no band, list the bands with {option('band')}.",
                )

    def _redshift_markers(self) -> dict[float, int]:
        return self._scanned_markers

    @cached_property
    def _scanned_markers(self) -> dict[float, int]:
        """From one pass over the redshift column alone."""
        column, counts = str(self.reading.z), RedshiftCounts()
        for raw in self._table.chunks([column], READ_ROWS, [column]):
            counts.add(raw[column])
        markers = counts.markers()
        report_markers(self.name, markers)
        return markers

    def _chunks(self, size: int) -> Iterator[tuple[Catalog, Columns]]:
        start = left_out = 0
        for raw in self._table.chunks(self._needed, size, self._numbers, self.reading.id):
            with reading_errors(self.name):
                wanted = _meeting(self._conditions, raw)
            catalog = self._clean(raw, start, wanted)
            start += len(catalog)
            if self._conditions:
                left_out += int(np.count_nonzero(~wanted))
                catalog, raw = (
                    catalog[wanted],
                    {name: column[wanted] for name, column in raw.items()},
                )
            yield catalog, raw
        self._left_out = left_out

    def _clean(self, raw: Columns, start: int, wanted: Array) -> Catalog:
        reading, rows = self.reading, len(next(iter(raw.values()), ()))
        flux, error, state = (
            np.empty((rows, len(reading.bands)), kind) for kind in (float, float, np.uint8)
        )
        for at, reader in enumerate(self._readers):
            flux[:, at], error[:, at], state[:, at] = reader(raw)
        z = raw[reading.z] if reading.z else None
        return Catalog.from_fluxes(
            self.bands,
            flux,
            error,
            state=state,
            id=raw[reading.id] if reading.id else np.arange(start, start + rows),
            z=z,
            weight=_weights(np.where(wanted, raw[reading.weight], 0), z, self, start)
            if reading.weight
            else None,
            columns={
                name: self._other(name, raw[column]) for name, column in self.spellings.items()
            },
            extras=reading.extras,
            keep=reading.keep,
            group_by=reading.group_by,
        )


class _Cleaned(CatalogSource):
    def __init__(self, catalog: Catalog, reading: Reading, like: Reading, read_z: bool) -> None:
        self.name = "the catalogue"
        if read_z:
            catalog = self._unmarked(catalog)
        # Described as the table of fluxes that would be read into it.
        bands = tuple(
            Band(name, f"flux_{name}", f"fluxerr_{name}", "ujy") for name in catalog.bands
        )
        with reading_errors(self.name):
            require(
                not (reading.z or reading.id or reading.bands or reading.unit)
                and not (
                    reading.preset or reading.photometry or reading.fill or reading.extinction
                ),
                "a Catalog already has its redshifts, ids, bands and units. Leave those options out.",
            )
            if reading.where:
                columns = {"z_spec": catalog.z, "id": catalog.id, **catalog.columns}
                wanted = _meeting(_conditions(reading, list(columns)), columns)
                catalog, self._left_out = catalog[wanted], int(np.count_nonzero(~wanted))
            self.rows = len(catalog)
            own = replace(
                reading,
                extras=catalog.extras + reading.extras,
                keep=catalog.keep + reading.keep,
                group_by=reading.group_by or catalog.group_by,
            )
            found, _ = resolve(
                list(catalog.columns), {}, own, replace(like, z=None, bands=()), need_bands=False
            )
            for name in *found.extras, *found.columns:
                catalog.column(name)
        self.reading = replace(found, z="z_spec", id="id", bands=bands)
        weight = _weights(
            catalog.column(found.weight) if found.weight else catalog.weight, catalog.z, self, 0
        )
        catalog = replace(
            catalog,
            columns={name: self._other(name, values) for name, values in catalog.columns.items()},
        )
        self.spellings, self.units = {name: name for name in catalog.columns}, {}
        self._catalog = replace(
            catalog, weight=weight, extras=found.extras, keep=found.keep, group_by=found.group_by
        )
        self._unit_origins, self._unused = dict.fromkeys(catalog.bands, "file"), []

    def _chunks(self, size: int) -> Iterator[tuple[Catalog, Columns]]:
        return ((self._catalog[rows], {}) for rows in spans(len(self._catalog), size))

    def read(self) -> Catalog:
        return self._selected(self._catalog)


def _conditions(reading: Reading, names: list[str]) -> list[Condition]:
    return [
        replace(one, column=required(one.column, names))
        for one in map(Condition.parse, reading.where)
    ]


def _meeting(conditions: list[Condition], columns: Columns) -> Array:
    """The rows that meet every condition. A marker such as -99 is neither less nor more than anything."""
    wanted = np.array(True)
    for condition in conditions:
        values = columns[condition.column]
        wanted = wanted & condition.holds(values)
        if condition.test[0] in "<>":
            wanted &= ~is_gap_marker(to_floats(values, condition.column))
    return wanted


def _weights(values: Array, z: Array | None, source: CatalogSource, start: int) -> Array:
    """A row without a redshift trains nothing, so it needs no weight."""
    weights = to_floats(values, str(source.reading.weight))
    bad = ~np.isfinite(weights) | (weights < 0)
    refused = bad if z is None else bad & is_redshift(z)
    if z is not None and refused.any():
        refused &= ~is_marker(z, source._redshift_markers())
    if refused.any():
        row = refused.argmax()
        raise InputError(
            f"{source.name}: the weight in row {start + row + 1} is {weights[row]}. "
            "Weights must be finite and not negative; give 0 to leave a row out."
        )
    return np.where(bad, 0, weights)
