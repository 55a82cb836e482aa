"""What a model expects of a catalogue: its bands, units and zero points."""

from dataclasses import replace
from typing import Any

import numpy as np

from pzazz.core.catalog import Catalog, State
from pzazz.core.duplicates import KnownSources
from pzazz.core.errors import InputError, option, require
from pzazz.core.stored import Array, Stored
from pzazz.io.catalogs.reading import BY_NAME, Reading
from pzazz.io.catalogs.source import CatalogSource, open_catalog
from pzazz.methods.photometry.locus import Locus
from pzazz.methods.photometry.unit_check import TypicalPhotometry, unstated_limits
from pzazz.methods.photometry.zero_points import Offsets, corrected, format_offsets, measure_offsets

_SAMPLE_ROWS = 20_000
_FIRST_CHUNKS = 16  # about a million rows
_MAX_TOLERATED_OFFSET = 0.03  # mag; a survey's zero points vary nearly this much over the sky


class Layout(Stored):
    """What a model expects of a catalogue.

    Attributes
    ----------
    reading : Reading
        How the training file was read.
    typical : TypicalPhotometry
        The training set's bands, and the scale of each.
    offsets : dict or None
        Zero points by band, in mag, to add to the magnitudes of all but training sources.
    known : KnownSources or None
        Recognises the training sources.
    locus : Locus or None
        The training set's colours, to measure zero points against. None if they are not checked.
    reads_broadly : bool
        Whether surveys, errors and families of bands are recognised in other files, as in `Header`.
    """

    reading: Reading
    typical: TypicalPhotometry
    offsets: dict[str, float] | None = None
    known: KnownSources | None = None
    locus: Locus | None = None
    reads_broadly: bool = False

    @property
    def bands(self) -> tuple[str, ...]:
        """The model's bands, in its order."""
        return self.typical.bands

    def open(
        self,
        source: Any,
        reading: Reading = BY_NAME,
        *,
        allow_missing_bands: bool = False,
        read_z: bool = True,
    ) -> CatalogSource:
        """Open a catalogue as the training file was, except where `reading` says otherwise."""
        require(not reading.where, "`where` selects training rows. A target keeps every row.")
        opened = open_catalog(
            source,
            reading,
            like=replace(self.reading, weight=None),
            read_z=read_z,
            is_broad=self.reads_broadly,
        )
        absent = [band for band in self.bands if band not in opened.bands]
        noun = "bands" if len(absent) > 1 else "band"
        require(
            not absent or (allow_missing_bands and len(absent) < len(self.bands)),
            f"{opened.name}: the model needs the {noun} {', '.join(absent)}, but found only "
            f"{', '.join(opened.bands)}. Name the columns with {option('band')}, "
            "or accept wider PDFs: --allow-missing-bands.",
        )
        return opened

    def check(self, source: CatalogSource, *, units: bool = True, zero_points: bool = True) -> None:
        """Refuse a catalogue whose corrected photometry is not on the training set's scale."""
        # The start of a long file settles it, unless it looks wrong, as a sorted file's may.
        if not self._find_fault(self.sample(source, _FIRST_CHUNKS), units, zero_points):
            return
        fault = self._find_fault(self.sample(source), units, zero_points)
        if fault:
            raise InputError(f"{source.name}: {fault}")

    def _find_fault(self, catalog: Catalog, units: bool, zero_points: bool) -> str | None:
        if zero_points and self.is_offset(catalog):
            needed = self.find_offsets(catalog)
            if needed:
                return (
                    "its colours are offset from the training set's, as no selection could make "
                    f"them. Correct them with --zero-points {format_offsets(needed)}, or with "
                    f"{option('unit')} if a band is in other units. To accept them as they are, "
                    "pass --no-unit-check."
                )
            return (
                f"the model adds zero points ({format_offsets(self.offsets or {})}) that this "
                "catalogue does not need. Pass --zero-points off."
            )
        mismatch = self.typical.mismatch(self.corrected(catalog)) if units else None
        if mismatch:
            return (
                f"{mismatch}, so its units or zero points differ. State them with "
                f"{option('unit')} or, if the difference is real, pass --no-unit-check."
            )
        if self.locus is not None:
            return unstated_limits(self.corrected(catalog), self.locus.excess.features)
        return None

    def sample(self, source: CatalogSource, chunks: int | None = None) -> Catalog:
        """Enough random rows of an opened catalogue to judge it by, conformed."""
        return self.conformed(source.sample(_SAMPLE_ROWS, np.random.default_rng(0), chunks))

    def measure_offsets(self, catalog: Catalog, calibrated: bool = False) -> Offsets | None:
        """The offsets of a conformed catalogue, or None if they cannot be measured."""
        if self.locus is None:
            return None
        if self.known is not None and not calibrated:
            catalog = catalog[~self.known.holds(catalog)]
        return measure_offsets(self.locus, catalog, calibrated)

    def find_offsets(self, catalog: Catalog) -> dict[str, float]:
        """The magnitudes to add to a conformed catalogue; none unless the evidence is clear."""
        measured = self.measure_offsets(catalog)
        if measured is None or measured.doubt:
            return {}
        return measured.magnitudes

    def is_offset(self, catalog: Catalog) -> bool:
        """Whether a conformed catalogue is still offset after the model's own zero points."""
        remaining = self.find_offsets(self.corrected(catalog))
        return any(abs(offset) >= _MAX_TOLERATED_OFFSET for offset in remaining.values())

    def corrected(self, catalog: Catalog) -> Catalog:
        """A conformed catalogue on the training set's zero points."""
        if not self.offsets:
            return catalog
        return corrected(catalog, self.offsets, self.is_corrected(catalog))

    def is_corrected(self, catalog: Catalog) -> Array:
        """Which sources of a conformed catalogue get the zero points: all but training sources."""
        return ~self.known.holds(catalog) if self.known else np.ones(len(catalog), bool)

    def spectra(self, source: CatalogSource) -> Catalog:
        """Every row of `source` that has a redshift, conformed."""
        return Catalog.concatenate(
            [self.conformed(chunk[chunk.has_redshift]) for chunk in source.chunks()]
        )

    def conformed(self, catalog: Catalog) -> Catalog:
        """With the model's bands, in its order; those that the catalogue lacks are unobserved."""
        absent = tuple(band for band in self.bands if band not in catalog.bands)
        if absent:
            pad = ((0, 0), (0, len(absent)))
            catalog = replace(
                catalog,
                bands=catalog.bands + absent,
                flux=np.pad(catalog.flux, pad, constant_values=np.nan),
                error=np.pad(catalog.error, pad, constant_values=np.nan),
                state=np.pad(catalog.state, pad, constant_values=State.UNOBSERVED),
            )
        return catalog.with_bands(self.bands)
