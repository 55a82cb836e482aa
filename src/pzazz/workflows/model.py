"""The model that users hold: a method's fit, with what it takes to read a catalogue and to flag its sources."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import pzazz.methods.recipes  # noqa: F401  (defines every class that a model file may name)
from pzazz.core.catalog import Catalog
from pzazz.core.compute.arrays import bucket
from pzazz.core.compute.chunks import PREDICT_ROWS
from pzazz.core.compute.device import current_device, using_device
from pzazz.core.compute.parallel import parallel_map, read_ahead, using_threads
from pzazz.core.compute.progress import track
from pzazz.core.errors import InputError, require
from pzazz.core.flags import DESCRIPTIONS, Flag
from pzazz.core.grid import Grid
from pzazz.core.labels import UnseenLabels
from pzazz.core.notebook import summary
from pzazz.core.pdfs import PDFs
from pzazz.core.stellar import class_columns
from pzazz.core.stored import Array, walk
from pzazz.io.atomic import PathLike
from pzazz.io.catalogs.reading import Reading
from pzazz.io.catalogs.recognition import find
from pzazz.io.catalogs.source import CatalogSource, column_names
from pzazz.io.model_file import read_model, write_model
from pzazz.methods.base import Model
from pzazz.methods.photometry.coverage import Coverage
from pzazz.methods.photometry.features import FeatureMap
from pzazz.methods.photometry.zero_points import ZeroPoints, parse_offsets
from pzazz.methods.stars import StarClassifier
from pzazz.methods.strategies.rules import ColumnPartition
from pzazz.workflows.layout import Layout
from pzazz.workflows.luminosity import XrayLuminosity

log = logging.getLogger("pzazz")

Derived = Callable[[Catalog, PDFs], dict[str, Array]]  # further columns that follow from the PDFs

_EDGE_BINS, _EDGE_MASS = (
    0.05,
    0.02,
)  # a PDF is piled at the edge with this much in that share of the bins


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
        zero_points: ZeroPoints = None,
        threads: int | None = None,
        device: str | None = None,
        **options: Any,
    ) -> PDFs:
        """The PDFs of a file, table or `Catalog`, in memory. `options` are those of `open`.

        `zero_points` is as in `with_zero_points`.
        """
        model = self.with_zero_points(zero_points, catalog, **options)
        source, derived = model.open(catalog, **options)
        with using_threads(threads), using_device(device):
            return PDFs.concatenate([pdfs for _, pdfs in model.stream(source, derived)])

    def with_zero_points(self, zero_points: ZeroPoints, catalog: Any, **options: Any) -> "PhotoZ":
        """A copy that adds other zero points to the magnitudes, and takes them on trust.

        They are "off", "auto" to measure those of `catalog`, or magnitudes by band. None keeps the
        model's own. `options` are those of `open`.
        """
        if zero_points is None:
            return self
        require(
            zero_points != "fit",
            "--zero-points fit is for fit and run. Use auto, off or BAND=MAG,...",
        )
        if zero_points == "auto":
            require(
                self.layout.locus is not None,
                "this model cannot measure zero points. Give BAND=MAG,..., or fit again with --target.",
            )
            options["check_units"] = False
            source, _ = self.open(catalog, **options)
            offsets = self.layout.find_offsets(self.layout.sample(source))
        else:
            offsets = {} if zero_points == "off" else parse_offsets(zero_points, self.layout.bands)
        return replace(self, layout=replace(self.layout, offsets=offsets, locus=None))

    def open(
        self,
        catalog: Any,
        *,
        allow_missing_bands: bool = False,
        check_units: bool | None = None,
        xray_flux: str | None = None,
        xray_unit: str | None = None,
        photon_index: float | None = None,
        **reading: Any,
    ) -> tuple[CatalogSource, Derived | None]:
        """What `stream` takes. `xray_flux` adds luminosities, and `reading` is the reading options of `pzazz.fit`.

        By default zero points are always checked, and overall units only in a file.
        """
        chosen = Reading.from_options(**reading, columns=xray_flux)
        if xray_flux:  # luminosities use any spectra; the PDFs never see them
            names = column_names(catalog)
            columns = (xray_flux, *class_columns(names))
            chosen = replace(chosen, z=find(chosen.z, names), columns=columns)
        source = self.layout.open(
            catalog,
            chosen,
            allow_missing_bands=allow_missing_bands,
            read_z=bool(xray_flux),
        )
        if check_units is None or check_units:
            self.layout.check(source, units=bool(check_units) or isinstance(catalog, str | Path))
        return source, XrayLuminosity.of(xray_flux, xray_unit, photon_index, source.units)

    def stream(
        self, source: CatalogSource, derived: Derived | None = None
    ) -> Iterator[tuple[Catalog, PDFs]]:
        """Each chunk of an opened catalogue with its PDFs, in order."""

        def work(chunk: Catalog) -> tuple[Catalog, PDFs]:
            chunk = self.layout.conformed(chunk)
            photometry = self.layout.corrected(chunk).without_redshifts()
            pdfs = self._marked(chunk, self.finished(photometry, self.core.predict(photometry)))
            _ = pdfs.estimates  # computed here, on the worker's thread
            return chunk, pdfs if derived is None else pdfs.with_diagnostics(**derived(chunk, pdfs))

        if self.layout.offsets:
            added = ", ".join(
                f"{band} {offset:+.3f}" for band, offset in self.layout.offsets.items()
            )
            log.info(
                "%s: adding the model's zero points to the magnitudes (%s).", source.name, added
            )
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
        return (
            min(bucket(device.block // self.grid.bins) // 2, 2**16) if device.jax else PREDICT_ROWS
        )

    def _labels(self) -> Iterator[tuple[str, tuple[str, ...]]]:
        """The values that training showed, in each column that names a class."""
        for features in walk(self.core, FeatureMap):
            yield from (
                (name, levels) for name, levels in features.extras.items() if levels is not None
            )
        yield from (
            (split.column, split.values)
            for split in walk(self.core, ColumnPartition)
            if split.values
        )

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
                name: np.where(
                    empty, np.nan if column.dtype.kind == "f" else column.dtype.type(), column
                )
                for name, column in pdfs.diagnostics.items()
            }
            flags = np.where(empty, np.int32(Flag.NO_PHOTOMETRY), pdfs.flags)
            pdfs = replace(
                pdfs,
                mass=np.where(empty[:, None], np.nan, pdfs.mass),
                flags=flags,
                diagnostics=blanked,
            )
        taken = {name.lower() for name in (*DESCRIPTIONS, *pdfs.diagnostics)}
        kept = {
            f"input_{name}" if name.lower() in taken else name: catalog.columns[name]
            for name in catalog.keep
        }
        return replace(pdfs, source={"id": catalog.id, "n_bands": n_bands, **kept})

    def _marked(self, catalog: Catalog, pdfs: PDFs) -> PDFs:
        """A training source's own estimate is too good to be true, so give one from fits that never saw it."""
        if self.out_of_fold is None or self.layout.known is None:
            return pdfs
        at = self.layout.known.find(catalog)
        return pdfs.with_diagnostics(
            in_training=at >= 0, z_phot_oof=np.where(at >= 0, self.out_of_fold[at], np.nan)
        )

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
        raise InputError(
            f"{path}: this holds a {type(model).__name__}, not a model. Make one with `pzazz fit`."
        )
    return model
