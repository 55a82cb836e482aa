"""The model that users hold: a method's fit, with what it takes to read a catalogue and to flag its sources."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import pzazz.recipes  # noqa: F401  (defines every class that a model file may name)
from pzazz.catalog import Catalog, State
from pzazz.columns import DESCRIPTIONS, Flag
from pzazz.coverage import Coverage
from pzazz.dense import bucket
from pzazz.device import current_device, using_device
from pzazz.errors import InputError, require
from pzazz.estimators.base import Model
from pzazz.features import FeatureMap
from pzazz.folds import KnownSources
from pzazz.grid import Grid
from pzazz.io.catalogs import CatalogSource, column_names, open_catalog
from pzazz.io.models import read_model, write_model
from pzazz.io.outputs import PathLike
from pzazz.io.reading import BY_NAME, Reading
from pzazz.io.recognition import find
from pzazz.labels import UnseenLabels
from pzazz.luminosity import XrayLuminosity
from pzazz.notebook import summary
from pzazz.parallel import parallel_map, read_ahead, using_threads
from pzazz.pdfs import PDFs
from pzazz.progress import track
from pzazz.stars import StarClassifier
from pzazz.stellar import class_columns
from pzazz.stored import Array, Stored, walk
from pzazz.strategies.partitions import ColumnPartition
from pzazz.unit_check import TypicalPhotometry
from pzazz.zero_points import corrected

log = logging.getLogger("pzazz")

Derived = Callable[[Catalog, PDFs], dict[str, Array]]  # further columns that follow from the PDFs

CHUNK_ROWS = 4096
_EDGE_BINS, _EDGE_MASS = 0.05, 0.02  # a PDF is piled at the edge with this much in that share of the bins


class Layout(Stored):
    """What a model expects of a catalogue."""

    reading: Reading  # of the training file
    typical: TypicalPhotometry
    offsets: dict[str, float] | None = None  # zero points, to add to the magnitudes of all but training sources
    known: KnownSources | None = None

    @property
    def bands(self) -> tuple[str, ...]:
        return self.typical.bands

    def open(
        self,
        source: Any,
        reading: Reading = BY_NAME,
        *,
        allow_missing_bands: bool = False,
        check_units: bool = True,
        read_z: bool = True,
    ) -> CatalogSource:
        """A catalogue, read as the training file was, unless it lacks a band or is plainly in other units."""
        require(not reading.where, "`where` selects training rows. A target keeps every row.")
        opened = open_catalog(source, reading, like=replace(self.reading, weight=None), read_z=read_z)
        absent = [band for band in self.bands if band not in opened.bands]
        require(
            not absent or (allow_missing_bands and len(absent) < len(self.bands)),
            f"{opened.name}: the model needs the band{'s' * (len(absent) > 1)} {', '.join(absent)}, but found only "
            f"{', '.join(opened.bands)}. Name the columns with --band, or accept wider PDFs: --allow-missing-bands.",
        )
        # The first rows settle it unless they look wrong, as they may in a sorted file.
        if check_units and self._mismatch(next(opened.chunks(CHUNK_ROWS))):
            found = self._mismatch(opened.sample(20_000, np.random.default_rng(0)))
            require(
                found is None,
                f"{opened.name}: {found}, so its units or zero points differ. "
                "State them with --unit or, if the difference is real, pass --no-unit-check.",
            )
        return opened

    def _mismatch(self, catalog: Catalog) -> str | None:
        return self.typical.mismatch(self.corrected(self.conformed(catalog)))

    def corrected(self, catalog: Catalog) -> Catalog:
        """A conformed catalogue on the training set's zero points."""
        if not self.offsets:
            return catalog
        return corrected(catalog, self.offsets, ~self.known.holds(catalog) if self.known else np.ones(len(catalog)))

    def spectra(self, source: CatalogSource) -> Catalog:
        """Every row of `source` that has a redshift, conformed."""
        return Catalog.concatenate([self.conformed(chunk[chunk.has_redshift]) for chunk in source.chunks()])

    def conformed(self, catalog: Catalog) -> Catalog:
        """With the model's bands, in its order; those that the catalogue lacks are unobserved."""
        if absent := tuple(band for band in self.bands if band not in catalog.bands):
            pad = ((0, 0), (0, len(absent)))
            catalog = replace(
                catalog,
                bands=catalog.bands + absent,
                flux=np.pad(catalog.flux, pad, constant_values=np.nan),
                error=np.pad(catalog.error, pad, constant_values=np.nan),
                state=np.pad(catalog.state, pad, constant_values=State.UNOBSERVED),
            )
        return catalog.with_bands(self.bands)


class PhotoZ(Model):
    """Made by `pzazz.fit` or `pzazz.load`."""

    core: Model
    grid: Grid
    layout: Layout
    coverage: Coverage | None  # None without a training set
    facts: dict[str, str]  # how it was made
    findings: tuple[str, ...] = ()  # of zero points and stars
    stars: StarClassifier | None = None
    out_of_fold: Array | None = None  # z_phot for each of the layout's known sources, or NaN

    def predict(
        self,
        catalog: Any,
        *,
        check_units: bool | None = None,
        threads: int | None = None,
        device: str | None = None,
        **options: Any,
    ) -> PDFs:
        """The PDFs of a file, table or `Catalog`, in memory. `options` are those of `open`.

        By default the units of a file are checked, and those of a table in memory are not.
        """
        check = isinstance(catalog, str | Path) if check_units is None else check_units
        source, derived = self.open(catalog, check_units=check, **options)
        with using_threads(threads), using_device(device):
            return PDFs.concatenate([pdfs for _, pdfs in self.stream(source, derived)])

    def open(
        self,
        catalog: Any,
        *,
        allow_missing_bands: bool = False,
        check_units: bool = True,
        xray_flux: str | None = None,
        xray_unit: str | None = None,
        photon_index: float | None = None,
        **reading: Any,
    ) -> tuple[CatalogSource, Derived | None]:
        """What `stream` takes. `xray_flux` adds luminosities, and `reading` is the reading options of `pzazz.fit`."""
        chosen = Reading.from_options(**reading, columns=xray_flux)
        if xray_flux:  # luminosities use any spectra; the PDFs never see them
            names = column_names(catalog)
            columns = (xray_flux, *class_columns(names))
            chosen = replace(chosen, z=find(chosen.z, names), columns=columns)
        source = self.layout.open(
            catalog,
            chosen,
            allow_missing_bands=allow_missing_bands,
            check_units=check_units,
            read_z=bool(xray_flux),
        )
        return source, XrayLuminosity.of(xray_flux, xray_unit, photon_index, source.units)

    def stream(self, source: CatalogSource, derived: Derived | None = None) -> Iterator[tuple[Catalog, PDFs]]:
        """Each chunk of an opened catalogue with its PDFs, in order."""

        def work(chunk: Catalog) -> tuple[Catalog, PDFs]:
            chunk = self.layout.conformed(chunk)
            photometry = self.layout.corrected(chunk).without_redshifts()
            pdfs = self._marked(chunk, self.finished(photometry, self.core.predict(photometry)))
            _ = pdfs.estimates  # computed here, on the worker's thread
            return chunk, pdfs if derived is None else pdfs.with_diagnostics(**derived(chunk, pdfs))

        if self.layout.offsets:
            added = ", ".join(f"{band} {offset:+.3f}" for band, offset in self.layout.offsets.items())
            log.info("%s: adding the model's zero points to the magnitudes (%s).", source.name, added)
        results = parallel_map(work, read_ahead(source.chunks(self.chunk_rows)))
        unseen = UnseenLabels(self._labels())
        for chunk, pdfs in track(results, "Predicting", source.rows, lambda result: len(result[0])):
            unseen.add(chunk.columns)
            yield chunk, pdfs
        unseen.warn(source.name)

    @property
    def chunk_rows(self) -> int:
        """On a GPU, about enough for their PDFs to fill a block: 65,536 for a grid of up to 511 bins."""
        device = current_device()
        return min(bucket(device.block // self.grid.bins) // 2, 2**16) if device.jax else CHUNK_ROWS

    def _labels(self) -> Iterator[tuple[str, tuple[str, ...]]]:
        """The values that training showed, in each column that names a class."""
        for features in walk(self.core, FeatureMap):
            yield from ((name, levels) for name, levels in features.extras.items() if levels is not None)
        yield from ((split.column, split.values) for split in walk(self.core, ColumnPartition) if split.values)

    def finished(self, catalog: Catalog, pdfs: PDFs) -> PDFs:
        """A method's PDFs with the flags and columns that all methods share."""
        n_bands = catalog.measured.sum(1, dtype=np.int16)
        edge = pdfs.mass[:, -max(1, round(_EDGE_BINS * self.grid.bins)) :].sum(1) > _EDGE_MASS
        pdfs = pdfs.flagged(Flag.AT_GRID_EDGE, edge)
        if self.coverage is not None:
            pdfs = pdfs.flagged(Flag.OUTSIDE_COVERAGE, self.coverage.outside(catalog))
        if self.stars is not None:
            p_star = self.stars(catalog)
            pdfs = pdfs.flagged(Flag.STAR, p_star > 0.5).with_diagnostics(p_star=p_star)
        if (empty := n_bands == 0).any():
            blanked = {
                name: np.where(empty, np.nan if column.dtype.kind == "f" else column.dtype.type(), column)
                for name, column in pdfs.diagnostics.items()
            }
            flags = np.where(empty, np.int32(Flag.NO_PHOTOMETRY), pdfs.flags)
            pdfs = replace(pdfs, mass=np.where(empty[:, None], np.nan, pdfs.mass), flags=flags, diagnostics=blanked)
        taken = {name.lower() for name in (*DESCRIPTIONS, *pdfs.diagnostics)}
        kept = {f"input_{name}" if name.lower() in taken else name: catalog.columns[name] for name in catalog.keep}
        return replace(pdfs, source={"id": catalog.id, "n_bands": n_bands, **kept})

    def _marked(self, catalog: Catalog, pdfs: PDFs) -> PDFs:
        """A training source's own estimate is too good to be true, so give one from fits that never saw it."""
        if self.out_of_fold is None or self.layout.known is None:
            return pdfs
        at = self.layout.known.find(catalog)
        return pdfs.with_diagnostics(in_training=at >= 0, z_phot_oof=np.where(at >= 0, self.out_of_fold[at], np.nan))

    def notes(self) -> list[str]:
        found = (note for model in walk(self.core, Model) for note in model.notes())
        return list(dict.fromkeys([*found, *self.findings]))

    def save(self, path: PathLike) -> None:
        write_model(path, self)

    def _repr_html_(self) -> str:
        facts = [*self.facts.items(), *(("Note", note) for note in self.notes())]
        return summary(repr(self), [{"Item": name, "Value": value} for name, value in facts])

    def __repr__(self) -> str:
        method = self.facts["Method"].partition(" = ")[0]
        return f"PhotoZ({method}; {', '.join(self.layout.bands)}; to z = {self.grid.zmax:.2f})"


def load(path: PathLike) -> PhotoZ:
    """The model that `save` or `pzazz fit` wrote."""
    model = read_model(path)
    if not isinstance(model, PhotoZ):
        raise InputError(f"{path}: this holds a {type(model).__name__}, not a model. Make one with `pzazz fit`.")
    return model
